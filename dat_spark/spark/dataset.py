"""`Dataset` on Spark. Consecutive steps run as one `mapInArrow`."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from operator import methodcaller
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared, Stage, Value
from dat_spark.corpus.text.document_bounds import between_documents
from dat_spark.spark import stages, versions
from dat_spark.spark.shipping import share, ship_package
from dat_spark.spark.stages import BLOBS, Tables, errors_received

# How many batches the driver fetches at once when it streams rows.
_BLOBS_A_FETCH = 8
# Items differ in cost, and several tasks for each core even that out.
_TASKS_A_CORE = 4
_PICKLED = pa.schema([("value", pa.binary())])

Item = TypeVar("Item")


class SparkDataset(Dataset):
    """The rows that `pending` stages make of each partition of a DataFrame."""

    def __init__(self, base: DataFrame, schema: pa.Schema, pending: Sequence[Stage] = ()) -> None:
        ship_package(base.sparkSession)
        self._base, self._pending, self.schema = base, tuple(pending), schema

    @classmethod
    def of(cls, frame: DataFrame) -> Self:
        schema = versions.arrow_schema(frame.schema)
        if not any("." in name or "`" in name for name in schema.names):
            return cls(frame, schema)
        # `mapInArrow` takes a dot in a column's name for a field of a struct.
        numbered = frame.toDF(*map(str, range(len(schema))))
        return cls(numbered, schema, [partial(map, methodcaller("rename_columns", schema.names))])

    @classmethod
    def of_items(
        cls,
        spark: SparkSession,
        items: Sequence[Item],
        run: Callable[[Item], Iterable[pa.Table]],
        schema: pa.Schema,
        tasks: int | None = None,
    ) -> Self:
        """The rows that `run` makes of each item, in order. Each task takes a run of the items."""
        tasks = max(min(len(items), tasks or _TASKS_A_CORE * parallelism_of(spark)), 1)
        stage = partial(_rows_of_items, share(spark, (items, run)), tasks)
        return cls(spark.range(tasks, numPartitions=tasks), schema, [stage])

    @property
    def spark(self) -> SparkSession:
        return self._base.sparkSession

    @property
    def frame(self) -> DataFrame:
        if not self._pending:
            return self._base
        schema = versions.spark_schema(self.schema)
        run = partial(stages.run, self._pending, versions.arrow_schema(schema))
        return self._base.mapInArrow(run, schema)

    @property
    def parallelism(self) -> int:
        return parallelism_of(self.spark)

    def then(self, stage: Stage, schema: pa.Schema) -> Self:
        return type(self)(self._base, schema, [*self._pending, stage])

    def select(self, *columns: str) -> Self:
        schema = pa.schema(map(self.schema.field, columns))
        if self._pending:
            return self.map(lambda batch: batch, schema)
        return type(self)(self._base.select(*columns), schema)

    def sum_by(self, *keys: str) -> Self:
        step = partial(stages.bucketed, keys, stages.bucket_count(self.parallelism))
        blobs = self._typed().then(step, self.schema)._blobs(stages.BUCKET)
        blobs = blobs.repartition("shard").sortWithinPartitions("shard")
        return type(self)(blobs, self.schema, [partial(stages.bucket_sums, keys)])

    def union(self, others: Sequence[Self]) -> Self:
        blobs = reduce(lambda a, b: a.union(b), (part._blobs() for part in [self, *others]))
        return type(self)(blobs, self.schema, [stages.unpacked])

    def batches(self) -> Iterator[pa.Table]:
        blobs = self._blobs()
        numbered = blobs.withColumn("place", sql.monotonically_increasing_id())
        with persisted(numbered) as is_kept:
            if not is_kept:  # Only Spark Connect refuses, and it runs all partitions at once.
                yield from _streamed(blobs)
                return
            with errors_received():
                count = numbered.count()
            ordered = numbered.repartitionByRange(1 + count // _BLOBS_A_FETCH, "place")
            yield from _streamed(ordered.sortWithinPartitions("place"), prefetch=True)

    def collect(self) -> pa.Table:
        with errors_received():
            if not self._pending:
                return versions.to_arrow(self._base).cast(self.schema)
            tables = stages.unpacked([versions.to_arrow(self._blobs())])
        return pa.concat_tables([self.schema.empty_table(), *tables])

    def head(self, rows: int) -> pa.Table:
        blobs = self.then(partial(stages.first_rows, rows), self.schema)._blobs()
        return LocalDataset(partial(_streamed, blobs), self.schema).head(rows)

    def smallest(self, rows: int, *columns: str) -> pa.Table:
        return type(self)(self.frame.orderBy(*columns).limit(rows), self.schema).collect()

    @contextmanager
    def cached(self, shard_by: str | None = None, shards: int = 1) -> Iterator[Self]:
        blobs, reading = self._blobs(shard_by), list[Stage]([stages.unpacked])
        if shard_by is not None:
            blobs = versions.partitioned_by_id(blobs, shards, "shard")
            reading.append(stages.joined)
        with persisted(blobs):
            yield type(self)(blobs, self.schema, reading)

    def distribute(self, table: pa.Table, partitions: int | None = None) -> Self:
        count = max(1, min(partitions or self.parallelism, table.num_rows))
        run = partial(_part_of, self.share(table), count)
        return self.of_items(self.spark, range(count), run, table.schema, count)

    def share(self, value: Value) -> Shared[Value]:
        return share(self.spark, value)

    def _blobs(self, shard_by: str | None = None) -> DataFrame:
        return self._typed().then(partial(stages.packed, shard_by), BLOBS).frame

    def _typed(self) -> Self:
        """With exactly our schema, which batches straight from the JVM need not have."""
        return self if self._pending else self.map(lambda batch: batch, self.schema)


def parallelism_of(spark: SparkSession) -> int:
    if versions.has_jvm(spark):
        return spark.sparkContext.defaultParallelism
    # Spark Connect does not tell its number of cores.
    return int(spark.conf.get("spark.default.parallelism", None) or os.cpu_count() or 1)


def on_executors(
    spark: SparkSession, function: Callable[[Item], Value], items: Sequence[Item]
) -> list[Value]:
    """The function's value for each item, as when many files must each be opened."""

    def run(item: Item) -> Tables:
        yield pa.table([[pickle.dumps(function(item))]], schema=_PICKLED)

    values = SparkDataset.of_items(spark, items, run, _PICKLED).collect()["value"]
    return list(map(pickle.loads, values.to_pylist()))


def _rows_of_items(work: Shared[Any], tasks: int, numbers: Tables) -> Tables:
    items, run = work()
    for task in (number for table in numbers for number in table["id"].to_pylist()):
        for item in items[len(items) * task // tasks : len(items) * (task + 1) // tasks]:
            yield from run(item)


def _part_of(table: Shared[pa.Table], parts: int, part: int) -> Tables:
    start, stop = between_documents(table(), len(table()) * np.array([part, part + 1]) // parts)
    return LocalDataset.of(table()[start:stop]).batches()


@contextmanager
def persisted(frame: DataFrame) -> Iterator[bool]:
    """Gives False where Spark refuses, as serverless Databricks does. Each pass then computes."""
    try:
        frame.persist(StorageLevel.DISK_ONLY)  # The page cache keeps it near, and the heap small.
        is_kept = True
    except PySparkException as error:
        if "NOT_SUPPORTED" not in str(error):
            raise
        is_kept = False
    try:
        yield is_kept
    finally:
        if is_kept:
            frame.unpersist()


def _streamed(blobs: DataFrame, prefetch: bool = False) -> Tables:
    with errors_received():
        for row in blobs.toLocalIterator(prefetch):
            yield pa.ipc.open_stream(row.blob).read_all()
