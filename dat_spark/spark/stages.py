"""What runs in a Python worker: a chain of stages over one partition's Arrow batches.

Between Python stages, batches travel as serialised blobs. The JVM then moves a few large values
instead of converting every row, and Arrow's types come back exactly.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.dataset import summed
from dat_spark.spark.failures import errors_sent

Tables = Iterator[pa.Table]
Stage = Callable[[Tables], Tables]

BLOBS = pa.schema([("shard", pa.int32()), ("blob", pa.binary())])

# Rows that a task adds up by itself before it hands them to the shuffle, which can spill.
_COMBINED_ROWS = 500_000


def run(
    stages: Sequence[Stage], schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The function of `mapInArrow`."""
    tables = (pa.table(batch) for batch in batches)
    with errors_sent():
        for table in _chained(stages, tables):
            yield from table.cast(schema).to_batches()


def _chained(stages: Sequence[Stage], tables: Tables) -> Tables:
    for stage in stages:
        tables = stage(tables)
    return tables


def packed(shard_by: str | None, tables: Tables) -> Tables:
    for table in tables:
        for shard in [0] if shard_by is None else pc.unique(table[shard_by]).to_pylist():
            rows = table if shard_by is None else table.filter(pc.field(shard_by) == shard)
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_table(rows)
            yield pa.table([[shard], [sink.getvalue().to_pybytes()]], schema=BLOBS)


def unpacked(tables: Iterable[pa.Table]) -> Tables:
    for table in tables:
        for blob in table["blob"]:
            yield pa.ipc.open_stream(blob.as_buffer()).read_all()


def renamed(names: Sequence[str], tables: Tables) -> Tables:
    return (table.rename_columns(names) for table in tables)


def joined(tables: Tables) -> Tables:
    if parts := list(tables):
        yield pa.concat_tables(parts).combine_chunks()


def first_rows(rows: int, tables: Tables) -> Tables:
    for table in tables:
        yield table.slice(0, rows)
        if (rows := rows - table.num_rows) <= 0:
            return


def combined(keys: Sequence[str], tables: Tables) -> Tables:
    parts: list[pa.Table] = []
    for table in tables:
        parts.append(table)
        if sum(map(len, parts)) > 2 * _COMBINED_ROWS:
            parts = [summed(pa.concat_tables(parts), *keys)]
            if len(parts[0]) > _COMBINED_ROWS:
                yield parts.pop()
    if parts:
        yield summed(pa.concat_tables(parts), *keys)
