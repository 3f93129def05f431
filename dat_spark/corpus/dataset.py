"""Rows behind one interface, so that an algorithm is written once for one process and for Spark.

A dataset is lazy: each `collect` runs its steps again, unless it is `cached`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import BATCH_SENTENCES, WORDS, conformed, input_name
from dat_spark.corpus.text.document_bounds import whole_documents

Step = Callable[[pa.Table], pa.Table]
Stage = Callable[[Iterator[pa.Table]], Iterator[pa.Table]]
Value = TypeVar("Value")
# Call it inside a step to get the value.
Shared = Callable[[], Value]

_HASH = "sentence_hash"


class Dataset(ABC):
    """Ordered rows with one schema."""

    schema: pa.Schema

    @property
    @abstractmethod
    def parallelism(self) -> int:
        """How many steps can run at once."""

    @abstractmethod
    def then(self, stage: Stage, schema: pa.Schema) -> Self:
        """Apply a function to all the batches of each task."""

    @abstractmethod
    def select(self, *columns: str) -> Self:
        """Only these columns. Select before a map, to spare Spark from sending the others."""

    @abstractmethod
    def sum_by(self, *keys: str) -> Self:
        """One row for each distinct key, in no fixed order, with every other column added up."""

    @abstractmethod
    def union(self, others: Sequence[Self]) -> Self:
        """These rows, then those of datasets with the same schema."""

    @abstractmethod
    def batches(self) -> Iterator[pa.Table]:
        """Every row in order, without holding them all."""

    @abstractmethod
    def collect(self) -> pa.Table:
        """Every row in order, in this process."""

    @abstractmethod
    def head(self, rows: int) -> pa.Table:
        """The first rows."""

    @abstractmethod
    def smallest(self, rows: int, *columns: str) -> pa.Table:
        """The first rows in ascending order of these columns."""

    @abstractmethod
    def cached(self, shard_by: str | None = None, shards: int = 1) -> AbstractContextManager[Self]:
        """Compute the rows once for several passes.

        With `shard_by`, an integer column below `shards`, each value's rows are in one batch.
        """

    @abstractmethod
    def distribute(self, table: pa.Table, partitions: int | None = None) -> Self:
        """A small table, such as a list of tasks, as a dataset of the same engine."""

    @abstractmethod
    def share(self, value: Value) -> Shared[Value]:
        """Make a large value available to steps: it is sent and loaded once for each worker."""

    def map(self, step: Step, schema: pa.Schema) -> Self:
        """Apply a pure function to batches of rows. It is never given an empty batch."""
        return self.then(partial(_mapped, step, schema), schema)

    def map_documents(self, step: Step, schema: pa.Schema) -> Self:
        """`map`, with batches that end where a document does."""
        return self.then(whole_documents, self.schema).map(step, schema)

    def sample(self, sentences: int) -> pa.Table:
        """The sentences whose words hash lowest: the same on every run and every partitioning."""
        step = partial(_lowest_hashes, sentences)
        hashed = self.map(step, self.schema.append(pa.field(_HASH, pa.int64())))
        ties = [name for name in ("document_id", "sentence_index") if name in self.schema.names]
        return hashed.smallest(sentences, _HASH, *ties).drop_columns(_HASH)


def _lowest_hashes(rows: int, batch: pa.Table) -> pa.Table:
    hashes = Encoded.of(batch["tokens"]).sentence_hashes()
    batch = batch.append_column(_HASH, pa.array(hashes))
    if len(hashes) <= rows:
        return batch
    return batch.filter(pc.field(_HASH) <= np.partition(hashes, rows)[rows])


def summed(table: pa.Table, *keys: str) -> pa.Table:
    """`Dataset.sum_by` of one table."""
    values = [name for name in table.column_names if name not in keys]
    sums = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in values])
    return conformed(sums.rename_columns([*keys, *values]), table.schema)


def _mapped(step: Step, schema: pa.Schema, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The results of a step, with their columns bound by name."""
    for batch in batches:
        if batch.num_rows:
            yield step(batch).select(schema.names).cast(schema)


class LocalDataset(Dataset):
    """Rows of this process. It starts no JVM."""

    def __init__(self, produce: Callable[[], Iterable[pa.Table]], schema: pa.Schema) -> None:
        self._produce = produce
        self.schema = schema
        # Jobs look at a corpus's start several times, and each look would parse a batch.
        self._start = schema.empty_table()

    @classmethod
    def of(cls, table: pa.Table, batch_rows: int = BATCH_SENTENCES) -> Self:
        starts = range(0, table.num_rows, batch_rows)
        return cls(lambda: (table.slice(start, batch_rows) for start in starts), table.schema)

    @property
    def parallelism(self) -> int:
        return 1

    def then(self, stage: Stage, schema: pa.Schema) -> Self:
        return type(self)(lambda: stage(self.batches()), schema)

    def select(self, *columns: str) -> Self:
        return self.map(lambda batch: batch, pa.schema(map(self.schema.field, columns)))

    def sum_by(self, *keys: str) -> Self:
        return self.of(self._reduced(lambda table: summed(table, *keys)))

    def union(self, others: Sequence[Self]) -> Self:
        parts = [self, *others]
        return type(self)(lambda: (rows for part in parts for rows in part.batches()), self.schema)

    def batches(self) -> Iterator[pa.Table]:
        return iter(self._produce())

    def collect(self) -> pa.Table:
        return pa.concat_tables([self.schema.empty_table(), *self.batches()])

    def head(self, rows: int) -> pa.Table:
        if self._start.num_rows < rows:
            table = self.schema.empty_table()
            for batch in self.batches():
                table = pa.concat_tables([table, batch])
                if table.num_rows >= rows:
                    break
            self._start = table
        return self._start.slice(0, rows)

    def smallest(self, rows: int, *columns: str) -> pa.Table:
        order = [(name, "ascending") for name in columns]
        return self._reduced(lambda table: table.take(pc.sort_indices(table, order)[:rows]))

    @contextmanager
    def cached(self, shard_by: str | None = None, shards: int = 1) -> Iterator[Self]:
        table = self.collect().combine_chunks()
        yield self.of(table, BATCH_SENTENCES if shard_by is None else max(table.num_rows, 1))

    def distribute(self, table: pa.Table, partitions: int | None = None) -> Self:
        return self.of(table)

    def share(self, value: Value) -> Shared[Value]:
        return lambda: value

    def _reduced(self, reduce: Step) -> pa.Table:
        """Reduce whenever the backlog outgrows the result: linear time, and bounded memory."""
        parts, backlog = [self.schema.empty_table()], 0
        for batch in self.batches():
            parts.append(batch)
            backlog += batch.num_rows
            if backlog > max(parts[0].num_rows, 10 * BATCH_SENTENCES):
                parts, backlog = [reduce(pa.concat_tables(parts))], 0
        return reduce(pa.concat_tables(parts))


Rows = TypeVar("Rows", bound=Dataset)

# Every output has these, and a job's other columns come after the first of them.
_SIGNATURE = {"translation": WORDS, "rewritten": pa.int64(), "model_id": pa.string()}


def keep_input_columns(rows: Rows, added: Iterable[pa.Field]) -> Rows:
    """The rows, with each column that `added` would replace renamed, in whatever letter case.

    A user's column is kept as `input_…`. One of our own earlier output keeps its name, and so is
    replaced. Call this before a job's first step, with all the fields that the job adds.
    """
    types = {field.name.lower(): field.type for field in added}
    earlier, names = _earlier_output(rows.schema), list(rows.schema.names)
    for place, field in enumerate(rows.schema):
        if (kind := types.get(field.name.lower())) is None:
            continue
        if not (field.name in earlier and field.name in types and field.type.id == kind.id):
            names[place] = input_name(field.name, names)
    if names == rows.schema.names:
        return rows
    schema = pa.schema(map(pa.Field.with_name, rows.schema, names))
    return rows.map(partial(_renamed, names), schema)


def _earlier_output(schema: pa.Schema) -> Sequence[str]:
    types = dict(zip(schema.names, schema.types, strict=True))
    if not all(name in types and types[name].id == kind.id for name, kind in _SIGNATURE.items()):
        return []
    return list(schema.names[min(map(schema.names.index, _SIGNATURE)) :])


def _renamed(names: list[str], batch: pa.Table) -> pa.Table:
    return batch.rename_columns(names)
