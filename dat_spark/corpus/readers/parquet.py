"""Parquet, read by column. Folders named `key=value` become columns, as in Spark."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark.corpus.files import File
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import UnreadableError
from dat_spark.corpus.schema import BATCH_SENTENCES, extended, with_columns
from dat_spark.corpus.streams import open_bytes, seekable

MAGIC = b"PAR1"

_BATCH_BYTES = 8 << 20


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    with open_bytes(file.path, ReadOptions(), file.member) as stream:
        try:
            yield pq.ParquetFile(
                seekable(stream),
                coerce_int96_timestamp_unit="us",
                buffer_size=1 << 20,
                pre_buffer=False,
            )
        except (OSError, pa.ArrowException) as error:
            raise UnreadableError(f"not a whole Parquet file ({error})") from error


def _partitions(file: File) -> dict[str, str]:
    below = file.path.removeprefix(file.root) if file.root else ""
    pairs = (folder.partition("=") for folder in PurePosixPath(below).parts[:-1])
    return {name: unquote(value) for name, equals, value in pairs if equals}


def schema(file: File) -> pa.Schema:
    with _opened(file) as parquet:
        folders = [pa.field(name, pa.string()) for name in _partitions(file)]
        return extended(parquet.schema_arrow, folders)


def tables(file: File, part: int, parts: int) -> Iterator[tuple[int, pa.Table]]:
    """One of several equal runs of row groups, as batches with their first row's number."""
    with _opened(file) as parquet:
        groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
        start, stop = len(groups) * part // parts, len(groups) * (part + 1) // parts
        place = 1 + sum(group.num_rows for group in groups[:start])
        for index in range(start, stop):
            fitting = _BATCH_BYTES * groups[index].num_rows // max(groups[index].total_byte_size, 1)
            rows = min(max(fitting, 1), BATCH_SENTENCES)
            for batch in parquet.iter_batches(rows, [index], use_threads=False):
                folders = {k: pa.repeat(v, batch.num_rows) for k, v in _partitions(file).items()}
                yield place, with_columns(pa.table(batch), **folders)
                place += batch.num_rows
