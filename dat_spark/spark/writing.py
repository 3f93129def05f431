"""Spark's own writer: for Delta, and for the file systems that only Hadoop knows."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Observation, SparkSession
from pyspark.sql import functions as sql

from dat_spark.errors import OutputError
from dat_spark.spark.dataset import SparkDataset, persisted
from dat_spark.spark.delta import sole_writer
from dat_spark.spark.failures import errors_received
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.versions import has_jvm, to_arrow

# Lets Delta keep columns whose names Parquet's own rules refuse.
_MAPPED_NAMES = {"delta.columnMapping.mode": "name"}
_ODD_CHARACTERS = frozenset(" ,;{}()\n\t=")


def save(
    rows: SparkDataset,
    path: str,
    format: str,
    overwrite: bool,
    counts: pa.Schema,
    report: pa.Schema,
    check: Callable[[pa.Table], object] | None,
) -> list[int]:
    """Write the rows that are null in the columns of `report`, and give the sums of `counts`.

    `check` sees the other rows before anything is written, so all rows are then kept on disk.
    """
    frame, is_report, seen = rows.frame, sql.col(report.names[0]).isNotNull(), Observation()
    try:
        with errors_received(), ExitStack() as held:
            if check is not None:
                held.enter_context(persisted(frame))
                check(to_arrow(frame.where(is_report).select(*report.names)))
            sums = (sql.sum(name).alias(name) for name in counts.names)
            data = frame.observe(seen, *sums).where(~is_report).drop(*report.names)
            writer = data.write.format(format).mode("overwrite" if overwrite else "errorifexists")
            if format == "delta" and _ODD_CHARACTERS & set("".join(data.columns)):
                writer = writer.options(**_MAPPED_NAMES)
            if format == "delta":
                held.enter_context(sole_writer(path))
            writer.option("overwriteSchema", overwrite).save(spark_path(path))
    except AnalysisException as error:
        raise OutputError(f"{path}: {str(error).strip().splitlines()[0]}") from error
    return [seen.get[name] or 0 for name in counts.names]


def table_columns(spark: SparkSession, path: str, format: str) -> list[str]:
    """Empty if there is no such table."""
    try:
        return spark.read.format(format).load(spark_path(path)).columns
    except AnalysisException:
        return []


def hadoop_names(spark: SparkSession, path: str) -> list[str]:
    """What a folder holds, if it exists."""
    store, place = _hadoop(spark, path)
    return [s.getPath().getName() for s in store.listStatus(place)] if store.exists(place) else []


@contextmanager
def hadoop_staged(spark: SparkSession, path: str) -> Iterator[str]:
    """Give a name beside `path` to write a folder at, and rename it if all goes well."""
    store, place = _hadoop(spark, path)
    above, _, name = path.rstrip("/").rpartition("/")
    draft = f"{above}/.{name}.{uuid4().hex}"
    new, old = _hadoop(spark, draft)[1], _hadoop(spark, f"{draft}.old")[1]
    try:
        yield draft
        is_cleared = not store.exists(place) or store.rename(place, old)
        if not (is_cleared and store.rename(new, place)):
            raise OutputError(f"{path}: can't write here: the file system refused to rename")
    finally:
        # If the new folder is not in place, the old one is put back, or failing that left aside.
        if not store.exists(old) or store.exists(place) or store.rename(old, place):
            store.delete(old, True)
        store.delete(new, True)


def _hadoop(spark: SparkSession, path: str) -> tuple[Any, Any]:
    if not has_jvm(spark):
        raise OutputError(
            f"{path}: over Spark Connect, replacing a folder needs fsspec's driver for its store"
        )
    assert spark._jvm is not None
    place = spark._jvm.org.apache.hadoop.fs.Path(spark_path(path))
    return place.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), place
