"""The Delta table of the divergence measures over time."""

from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark.divergence.comparison import MEASURE_ROWS
from dat_spark.errors import OutputError
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.versions import condition_of, from_arrow, message_of, to_arrow

HISTORY = pa.schema(
    [("batch_id", pa.string()), ("measured_at", pa.timestamp("us", "UTC")), *MEASURE_ROWS]
)

# The driver holds no more than this for a plot, however long the history is.
_MOST_ROWS = 20_000
_PAIR = ["source", "target"]
_NO_TABLE = ("PATH_NOT_FOUND", "DELTA_PATH_DOES_NOT_EXIST", "DELTA_TABLE_NOT_FOUND")


def append_history(
    spark: SparkSession, path: str, measures: pa.Table, batch_id: str, at: datetime | None = None
) -> int:
    """Add a comparison's rows, but for pairs that have this batch already. Returns how many."""
    if (history := _open(spark, path)) is not None:
        known = to_arrow(history.where(sql.col("batch_id") == batch_id).select(*_PAIR).distinct())
        measures = measures.join(known, _PAIR, join_type="left anti", use_threads=False)
    if measures.num_rows:
        stamps = [pa.repeat(value, len(measures)) for value in (batch_id, at or datetime.now(UTC))]
        rows = pa.table([*stamps, *measures.select(MEASURE_ROWS.names).columns], schema=HISTORY)
        writer = from_arrow(spark, rows).coalesce(1).write.format("delta").mode("append")
        try:
            writer.save(spark_path(path))
        except AnalysisException as error:
            raise _unusable(path, error) from error
    return int(measures.num_rows)


def read_history(spark: SparkSession, path: str, targets: Sequence[str]) -> pa.Table:
    """The latest `HISTORY` rows of these targets as wholes, oldest first."""
    if (history := _open(spark, path)) is None:
        return HISTORY.empty_table()
    wanted = sql.col("target").isin(list(targets)) & sql.col("group").isNull()
    latest = history.where(wanted).orderBy(sql.desc("measured_at")).limit(_MOST_ROWS)
    rows = to_arrow(latest.select(*HISTORY.names)).cast(HISTORY)
    return rows.sort_by("measured_at")


def _open(spark: SparkSession, path: str) -> DataFrame | None:
    try:
        history = spark.read.format("delta").load(spark_path(path))
        columns = history.columns
    except AnalysisException as error:
        if condition_of(error) in _NO_TABLE:
            return None
        raise _unusable(path, error) from error
    if not set(HISTORY.names) <= set(columns):
        raise OutputError(f"{path} is a Delta table of other things, not a divergence history")
    return history


def _unusable(path: str, error: AnalysisException) -> OutputError:
    return OutputError(f"{path} can't hold the history: {message_of(error)}")
