"""Write tables from the executors."""

from functools import partial
from pathlib import Path

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException
from pyspark.sql import Observation
from pyspark.sql import functions as sql

from dat_spark.corpus.writers import TOTALS, Totals, write_parquet
from dat_spark.errors import OutputError
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.failures import errors_received
from dat_spark.spark.reading import spark_path
from dat_spark.spark.stages import Tables
from dat_spark.spark.versions import message_of

# Lets Delta keep columns whose names Parquet's own rules refuse.
_MAPPED_NAMES = {"delta.columnMapping.mode": "name"}
_ODD_CHARACTERS = frozenset(" ,;{}()\n\t=")


def write_parquet_parts(rows: SparkDataset, folder: Path) -> Totals:
    """Each worker writes its own file, so that no row passes through the JVM."""
    return Totals.added(rows.then(partial(_write_part, folder, rows.schema), TOTALS).collect())


def _write_part(folder: Path, schema: pa.Schema, tables: Tables) -> Tables:
    context = TaskContext.get()
    assert context is not None
    if not folder.is_dir():
        raise OutputError(
            f"an executor can't see {folder.parents[1]}; write to a folder that all machines "
            "mount, or to a URI such as s3a://"
        )
    yield write_parquet(tables, schema, folder, context.partitionId()).row()


def write_with_spark(rows: SparkDataset, path: str, format: str, overwrite: bool) -> Totals:
    """Spark's own writer: for Delta, and for the file systems that only Hadoop knows."""
    names, seen = rows.schema.names, Observation()
    frame = rows.frame.observe(
        seen,
        sql.count("*").alias("sentences"),
        sql.sum(sql.size("tokens") if "tokens" in names else sql.lit(0)).alias("tokens"),
        sql.sum("rewritten" if "rewritten" in names else sql.lit(0)).alias("rewritten"),
    )
    writer = frame.write.format(format).mode("overwrite" if overwrite else "errorifexists")
    if format == "delta" and _ODD_CHARACTERS & set("".join(names)):
        writer = writer.options(**_MAPPED_NAMES)
    try:
        with errors_received():
            writer.option("overwriteSchema", overwrite).save(spark_path(path))
    except AnalysisException as error:
        raise OutputError(f"{path}: {message_of(error)}") from error
    return Totals(**{name: value or 0 for name, value in seen.get.items()})
