"""Parquet, read by column. Folders named `key=value` become columns, as in Spark."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.records import BadRecordError, FileLayout, Rejected, UnreadableError
from dat_spark.corpus.reading.streams import open_bytes, seekable
from dat_spark.corpus.schema import BATCH_SENTENCES, input_name
from dat_spark.corpus.tabular.tables import TableColumns

MAGIC = b"PAR1"

_BATCH_BYTES = 8 << 20


def file_layout(file: File, options: ReadOptions) -> FileLayout:
    with _opened(file, options) as parquet:
        return _layout(parquet, file, options)


def tables(
    file: File, options: ReadOptions, part: int, parts: int
) -> Iterator[tuple[int, pa.Table | Rejected]]:
    """One of several equal runs of row groups, as batches with their first row's number."""
    try:
        with _opened(file, options) as parquet:
            _layout(parquet, file, options)
            count = parquet.num_row_groups
            sizes = [parquet.metadata.row_group(index).num_rows for index in range(count)]
            start, stop = count * part // parts, count * (part + 1) // parts
            place = 1 + sum(sizes[:start])
            for index in range(start, stop):
                yield from _row_group(parquet, file, index, place)
                place += sizes[index]
    except (UnreadableError, BadRecordError):
        if not part:  # Each part meets a fault of the whole file, and one reports it.
            raise


def _layout(parquet: pq.ParquetFile, file: File, options: ReadOptions) -> FileLayout:
    schema = _with_partitions(parquet.schema_arrow.empty_table(), file).schema
    return TableColumns.of(schema, options).layout


def _row_group(
    parquet: pq.ParquetFile, file: File, index: int, place: int
) -> Iterator[tuple[int, pa.Table | Rejected]]:
    group = parquet.metadata.row_group(index)
    end = place + group.num_rows
    fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
    try:
        with _damage_named("its row group is damaged"):
            rows = min(max(fitting, 1), BATCH_SENTENCES)
            for batch in parquet.iter_batches(rows, [index], use_threads=False):
                yield place, _with_partitions(pa.table(batch), file)
                place += batch.num_rows
    except UnreadableError as error:
        yield from ((row, Rejected(row, str(error))) for row in range(place, end))


def _with_partitions(rows: pa.Table, file: File) -> pa.Table:
    metadata = rows.schema.metadata
    for name, value in file.partitions.items():
        taken = rows.column_names
        rows = rows.rename_columns([input_name(n, taken) if n == name else n for n in taken])
        rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
    return rows.replace_schema_metadata(metadata)


@contextmanager
def _opened(file: File, options: ReadOptions) -> Iterator[pq.ParquetFile]:
    with open_bytes(file.path, options, file.member) as stream:
        with _damage_named("not a whole Parquet file"):
            parquet = pq.ParquetFile(
                seekable(stream),
                coerce_int96_timestamp_unit="us",
                buffer_size=1 << 20,
                pre_buffer=False,
            )
        yield parquet


@contextmanager
def _damage_named(cause: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        is_disk = getattr(error, "errno", None) not in (None, errno.EINVAL)
        if is_disk or isinstance(error, MemoryError):
            raise
        raise UnreadableError(f"{cause} ({str(error).strip()})") from error
