"""Parquet, read by column."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import Outcome, Rejected, UnreadableError
from dat_spark.corpus.reading.streams import damage_named, seekable
from dat_spark.corpus.schema import BATCH_SENTENCES
from dat_spark.corpus.tabular.tables import TableColumns

MAGIC = b"PAR1"

_BATCH_BYTES = 8 << 20
_SETTINGS = {"coerce_int96_timestamp_unit": "us", "buffer_size": 1 << 20, "pre_buffer": False}


def records(
    stream: BinaryIO, options: ReadOptions, part: int = 0, parts: int = 1
) -> Iterator[Outcome]:
    """Of one of several equal runs of row groups. A damaged group costs only its own rows."""
    with damage_named("not a whole Parquet file", pa.ArrowException):
        file = pq.ParquetFile(seekable(stream), **_SETTINGS)
    columns = TableColumns.of(file.schema_arrow, options)
    yield columns.layout
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    start, stop = len(groups) * part // parts, len(groups) * (part + 1) // parts
    place = 1 + sum(group.num_rows for group in groups[:start])
    for index, group in enumerate(groups[start:stop], start):
        end = place + group.num_rows
        fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        rows = min(max(fitting, 1), BATCH_SENTENCES)
        try:
            with damage_named("its row group is damaged", pa.ArrowException):
                for batch in file.iter_batches(rows, [index], use_threads=False):
                    yield from columns.outcomes(pa.table(batch), place)
                    place += batch.num_rows
        except UnreadableError as error:
            yield from (Rejected(row, str(error)) for row in range(place, end))
        place = end
