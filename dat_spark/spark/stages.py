"""What runs in a Python worker: a chain of stages over one partition's Arrow batches.

Between Python stages, batches travel as serialised blobs. The JVM then moves a few large values
instead of converting every row, and Arrow's types come back exactly.
"""

import gc
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from dat_spark.corpus.dataset import Stage
from dat_spark.spark.failures import errors_sent

Tables = Iterator[pa.Table]

BLOBS = pa.schema([("shard", pa.int32()), ("blob", pa.binary())])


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
