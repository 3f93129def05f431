"""Compact and vacuum a Delta table."""

from pyspark.sql import SparkSession

from dat_spark.io.location import Location
from dat_spark.spark.hadoop import spark_path


def is_table(place: Location) -> bool:
    """A killed first write leaves a log folder with no commit in it."""
    log = place / "_delta_log"
    return (log / f"{0:020}.json").exists() or (log / "_last_checkpoint").exists()


def compact_table(spark: SparkSession, place: Location) -> int:
    """Join its small files. Returns by how many files it is smaller."""
    metrics = spark.sql(f"OPTIMIZE {_quoted(place)}").collect()[0]["metrics"]
    return int(metrics["numFilesRemoved"] - metrics["numFilesAdded"])


def vacuum_table(spark: SparkSession, place: Location) -> None:
    """Delete the files that no version within the table's retention period needs."""
    spark.sql(f"VACUUM {_quoted(place)}").collect()


def _quoted(place: Location) -> str:
    return f"delta.`{spark_path(place.uri).replace('`', '``')}`"
