"""Find the format and the columns of many files on the executors, so the driver opens none."""

from functools import partial

from pyspark.sql import SparkSession

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.formats import DetectedFormat, look_at
from dat_spark.spark.dataset import on_executors


def look_on_executors(
    spark: SparkSession, files: list[File], options: ReadOptions
) -> list[DetectedFormat]:
    return on_executors(spark, partial(look_at, options=options), files)
