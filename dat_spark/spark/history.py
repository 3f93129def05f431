"""The Delta table of the divergence measures over time."""

from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark.divergence.comparison import MEASURE_ROWS
from dat_spark.errors import OutputError
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.versions import from_arrow, to_arrow
from dat_spark.spark.writing import sole_writer, table_columns

HISTORY = pa.schema(
    [("batch_id", pa.string()), ("measured_at", pa.timestamp("us", "UTC")), *MEASURE_ROWS]
)

# The driver holds no more than this for a plot, however long the history is.
_MOST_ROWS = 20_000
_PAIR = ["source", "target"]


def append_history(
    spark: SparkSession, path: str, measures: pa.Table, batch_id: str, at: datetime | None = None
) -> int:
    """Add a comparison's rows, but for pairs that have this batch already. Returns how many."""
    with sole_writer(path):
        if (history := _open(spark, path)) is not None:
            known = to_arrow(history.where(sql.col("batch_id") == batch_id).select(*_PAIR))
            measures = measures.join(known, _PAIR, join_type="left anti", use_threads=False)
        if measures.num_rows:
            stamps = [pa.repeat(v, len(measures)) for v in (batch_id, at or datetime.now(UTC))]
            rows = pa.table([*stamps, *measures.select(MEASURE_ROWS.names).columns], schema=HISTORY)
            writer = from_arrow(spark, rows).coalesce(1).write.format("delta").mode("append")
            writer.save(spark_path(path))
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
    if not (columns := table_columns(spark, path, "delta")):
        return None
    if not set(HISTORY.names) <= set(columns):
        raise OutputError(f"{path} is a Delta table of other things, not a divergence history")
    return spark.read.format("delta").load(spark_path(path))
