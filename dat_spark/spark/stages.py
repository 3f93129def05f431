"""What runs in a Python worker: a chain of stages over one partition's Arrow batches.

A worker's error is carried to the driver, since Spark would bury it in a trace or drop its text.

Between Python stages, batches travel as serialised blobs. The JVM then moves a few large values
instead of converting every row, and Arrow's types come back exactly.

For `sum_by`, keys are hashed into buckets, and Spark shuffles and sorts one blob for each bucket's
rows. Its own aggregation would convert every row twice, which takes several times as long.
"""

import gc
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from dat_spark import errors
from dat_spark._util.arrays import Ints, contiguous, hash_rows, hash_strings
from dat_spark.corpus.dataset import Stage, summed

Tables = Iterator[pa.Table]

BLOBS = pa.schema([("shard", pa.int32()), ("blob", pa.binary())])

BUCKET = "sum_bucket"

# Rows that a task adds up by itself before it hands them on.
_HELD_ROWS = 500_000

_CARRIED = re.compile(r"dat_spark-error:([0-9a-f]+):")
_UNKNOWN_SCHEME = re.compile(r'No FileSystem for scheme:? "?([\w+.-]+)')


def run(
    stages: Sequence[Stage], schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The function of `mapInArrow`."""
    _freeze_imports()
    tables: Tables = map(pa.table, batches)
    with errors_sent():
        for stage in stages:
            tables = stage(tables)
        for table in tables:
            yield from table.cast(schema).to_batches()


@cache
def _freeze_imports() -> None:
    """A worker collects garbage after every task, and would visit all its libraries each time."""
    gc.collect()
    gc.freeze()


def task_number() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


def packed(shard_by: str | None, tables: Tables) -> Tables:
    for table in tables:
        shards, parts = [0], [table]
        if shard_by is not None:
            table = table.sort_by(shard_by)
            found = np.unique(table[shard_by].to_numpy(), return_index=True, return_counts=True)
            shards, parts = found[0].tolist(), list(map(table.slice, *found[1:]))
        yield pa.table([shards, list(map(_blob, parts))], schema=BLOBS)


def _blob(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def unpacked(tables: Iterable[pa.Table]) -> Tables:
    for table in tables:
        for blob in table["blob"]:
            yield pa.ipc.open_stream(blob.as_buffer()).read_all()


def joined(tables: Tables) -> Tables:
    if parts := list(tables):
        yield pa.concat_tables(parts).combine_chunks()


def first_rows(rows: int, tables: Tables) -> Tables:
    for table in tables:
        yield table.slice(0, rows)
        if (rows := rows - table.num_rows) <= 0:
            return


def bucket_count(parallelism: int) -> int:
    """A task holds one bucket's distinct keys at a time."""
    return max(256, 16 * parallelism)


def bucketed(keys: Sequence[str], buckets: int, tables: Tables) -> Tables:
    for table in _partly_summed(keys, tables):
        hashes = hash_rows(np.column_stack([_numbers(contiguous(table[key])) for key in keys]))
        yield table.append_column(BUCKET, pa.array(hashes % buckets, pa.int32()))


def bucket_sums(keys: Sequence[str], blobs: Tables) -> Tables:
    """The blobs come sorted by bucket, so sums are final wherever a new bucket starts."""
    parts, rows, limit, last = list[pa.Table](), 0, _HELD_ROWS, None
    for table in unpacked(blobs):
        bucket = table[BUCKET][0].as_py()
        if bucket != last and rows > _HELD_ROWS // 10:
            yield summed(pa.concat_tables(parts), *keys)
            parts, rows, limit = [], 0, _HELD_ROWS
        elif rows > limit:
            parts = [summed(pa.concat_tables(parts), *keys)]
            rows, limit = len(parts[0]), max(_HELD_ROWS, 2 * len(parts[0]))
        parts.append(table.drop_columns(BUCKET))
        rows, last = rows + len(table), bucket
    if parts:
        yield summed(pa.concat_tables(parts), *keys)


def _partly_summed(keys: Sequence[str], tables: Tables) -> Tables:
    parts: list[pa.Table] = []
    for table in tables:
        parts.append(table)
        if sum(map(len, parts)) > 2 * _HELD_ROWS:
            parts = [summed(pa.concat_tables(parts), *keys)]
            if len(parts[0]) > _HELD_ROWS:
                yield parts.pop()
    if parts:
        yield summed(pa.concat_tables(parts), *keys)


def _numbers(column: pa.Array) -> Ints:
    if pa.types.is_integer(column.type):
        return np.asarray(column.fill_null(0), np.int64)
    return hash_strings(column.cast(pa.string()).fill_null(""))


def first_line(error: Exception) -> str:
    """Spark's message goes on with the whole plan of the query."""
    return str(error).strip().partition("\n")[0]


@contextmanager
def errors_sent() -> Iterator[None]:
    """The message travels as hexadecimal, so that no sign in it can be lost or misread."""
    try:
        yield
    except Exception as error:
        known = errors.DatSparkError.of(error)
        packed = json.dumps([type(known).__name__, known.message]).encode().hex()
        raise RuntimeError(f"dat_spark-error:{packed}: {known!a}") from error


@contextmanager
def errors_received() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "Python worker exited unexpectedly" in str(error):
            raise errors.DatSparkError(
                "a Python worker died, most often for lack of memory or in a frozen model's own "
                "code (--verbose shows Spark's log)"
            ) from error
        if unknown := _UNKNOWN_SCHEME.search(str(error)):
            raise errors.SetupError(
                f"neither fsspec nor this Spark can open paths that start with {unknown[1]}:"
            ) from error
        if (match := _CARRIED.search(str(error))) is None:
            raise
        name, message = json.loads(bytes.fromhex(match[1]))
        known = getattr(errors, name, errors.DatSparkError)(message)
        # The worker's trace helps only with a fault that we did not foresee.
        raise known from (error if type(known) is errors.DatSparkError else None)
