"""Corpora as datasets on Spark. Workers read files with the same readers as one process."""

from functools import partial
from typing import Self

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import Plan, table_sentences
from dat_spark.corpus.reading.readers.tables import TableColumns
from dat_spark.corpus.reading.records import faults_named
from dat_spark.errors import InputError
from dat_spark.spark.dataset import SparkDataset, parallelism_of
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.stages import Tables, first_line

_MOST_TASKS_A_CORE = 200


class _Files(SparkDataset):
    """Its first rows are read on the driver, which is quicker than any job."""

    local: LocalDataset | None = None

    def head(self, rows: int) -> pa.Table:
        return self.local.head(rows) if self.local else super().head(rows)

    def select(self, *columns: str) -> Self:
        selected = super().select(*columns)
        selected.local = self.local and self.local.select(*columns)
        return selected


def file_sentences(
    spark: SparkSession,
    plan: Plan,
    local: LocalDataset | None = None,
    task_bytes: int | None = None,
) -> SparkDataset:
    """`local` is the same corpus in this process, if the caller has it already.

    `task_bytes` asks for small tasks, as slow work needs if it is to be spread evenly.
    """
    cores, size = parallelism_of(spark), sum(piece.file.size for piece in plan.pieces)
    tasks_a_core = 1 if task_bytes is None else 1 + size // (cores * task_bytes)
    tasks = plan.tasks(cores * min(tasks_a_core, _MOST_TASKS_A_CORE))
    sentences = _Files.of_items(spark, tasks, plan.read, plan.schema, len(tasks))
    sentences.local = local or LocalDataset(plan.read, plan.schema)
    return sentences


def delta_sentences(spark: SparkSession, path: str, options: ReadOptions) -> SparkDataset:
    frame = spark.read.format("delta").load(spark_path(path))
    if not _columns_of(SparkDataset.of(frame), path, options).columns.id_column:
        place = sql.col("_metadata.row_index") + 1
        frame = frame.withColumn("document_id", sql.concat_ws("#", "_metadata.file_path", place))
    return frame_sentences(frame, path, options)


def catalog_frame(spark: SparkSession, name: str) -> DataFrame:
    try:
        frame = spark.read.table(name)
        _ = frame.schema  # Spark Connect looks the table up only now.
    except AnalysisException as error:
        raise InputError.at(f"table:{name}", None, first_line(error)) from error
    return frame


def frame_sentences(frame: DataFrame, name: str, options: ReadOptions) -> SparkDataset:
    rows = SparkDataset.of(frame)
    schema = pa.schema(_columns_of(rows, name, options).layout.fields)
    return rows.then(partial(_sentences, name, options, schema), schema)


def _columns_of(rows: SparkDataset, name: str, options: ReadOptions) -> TableColumns:
    with faults_named(name):
        return TableColumns.of(rows.schema, options)


def _sentences(name: str, options: ReadOptions, schema: pa.Schema, tables: Tables) -> Tables:
    context, first = TaskContext.get(), 1
    for table in tables:
        part = f"{name}, partition {context.partitionId() if context else 0}"
        yield table_sentences(table, part, options, first).cast(schema)
        first += table.num_rows
