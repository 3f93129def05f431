"""Find the format and the columns of many files on the executors, so the driver opens none."""

import pickle
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession

from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.formats import DetectedFormat, look_at
from dat_spark.spark.dataset import SparkDataset, parallelism_of
from dat_spark.spark.shipping import share
from dat_spark.spark.stages import Tables

_LOOKS = pa.schema([("looks", pa.binary())])


def look_on_executors(
    spark: SparkSession, files: list[File], options: ReadOptions
) -> list[DetectedFormat]:
    tasks = min(len(files), 2 * parallelism_of(spark))
    run = partial(_look, share(spark, files), options, tasks)
    found = SparkDataset.of_tasks(spark, tasks, run, _LOOKS).collect()["looks"].to_pylist()
    return [look for pickled in found for look in pickle.loads(pickled)]


def _look(files: Shared[list[File]], options: ReadOptions, tasks: int, task: int) -> Tables:
    assigned = files()[len(files()) * task // tasks : len(files()) * (task + 1) // tasks]
    yield pa.table([[pickle.dumps([look_at(file, options) for file in assigned])]], schema=_LOOKS)
