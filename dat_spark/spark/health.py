"""The parts of `doctor` that need Spark."""

import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version

import pyarrow as pa
from pyspark.sql import SparkSession

from dat_spark.errors import SetupError
from dat_spark.spark.versions import package

_ON_EXECUTORS = ("numpy", "pyarrow", "numba", "joblib", "pydantic", "regex")


def check_executors(spark: SparkSession) -> str:
    names = _ON_EXECUTORS

    def installed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        missing = []
        for name in names:
            try:
                version(name)
            except PackageNotFoundError:
                missing.append(name)
        yield pa.record_batch({"missing": [" ".join(missing)]})

    try:
        task = spark.range(1, numPartitions=1).mapInArrow(installed, "missing string")
        missing = task.collect()[0].missing
    except Exception as error:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        raise SetupError(
            f"a Python task fails ({str(error).strip().splitlines()[-1]}); point PYSPARK_PYTHON "
            f"at a {python} that every executor has, with dat_spark's dependencies"
        ) from error
    if missing:
        raise SetupError(f"the executors' Python lacks packages: pip install {missing}")
    return f"Spark {spark.version} runs Python tasks"


def check_delta(spark: SparkSession) -> str:
    try:
        spark.read.format("delta").load()
    except Exception as error:
        # With its jars there, Delta only complains that no table is named.
        if "DATA_SOURCE_NOT_FOUND" in str(error):
            raise SetupError(f"start Spark with --packages {package('delta')}") from error
    return package("delta")
