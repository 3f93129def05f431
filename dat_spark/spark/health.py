"""The checks of `doctor`: this Python's packages, the executors' and the cluster's version."""

import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import PackageNotFoundError, distributions, requires

import pyarrow as pa
import pyspark
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pyspark.sql import SparkSession

from dat_spark.errors import SetupError
from dat_spark.spark.versions import line_of, package, require_supported

# Workers need all the other dependencies. Spark brings its own pyspark.
DRIVER_ONLY = {"jinja2", "matplotlib", "mlflow", "pyspark", "pyyaml", "rich", "sqlalchemy", "typer"}
_SHOWN = ("pyspark", "numpy", "pyarrow", "mlflow")


def check_packages() -> str:
    # A cluster's pyspark is on the path without being installed.
    installed = _by_name([(each.name, each.version) for each in distributions()])
    if unmet := _unmet([each for each in _dependencies() if each.name != "pyspark"], installed):
        raise SetupError(f"packages are missing or out of range: pip install {unmet}")
    require_supported(pyspark.__version__)
    installed["pyspark"] = pyspark.__version__
    return ", ".join(f"{name} {installed[name]}" for name in _SHOWN)


def check_cluster(spark: SparkSession) -> str:
    require_supported(spark.version)
    wanted = [each for each in _dependencies() if each.name not in DRIVER_ONLY]
    installed = _installed_on_an_executor(spark)
    for theirs in (spark.version, installed["pyspark"]):
        if line_of(theirs) != line_of(pyspark.__version__):
            raise SetupError(
                f"the cluster runs Spark {theirs}, and this Python has pyspark "
                f"{pyspark.__version__}: pip install 'pyspark=={line_of(theirs)}.*'"
            )
    if unmet := _unmet(wanted, installed):
        raise SetupError(f"the executors' Python lacks packages: pip install {unmet}")
    return f"Spark {spark.version} runs Python tasks, with all {len(wanted)} packages"


def check_delta(spark: SparkSession) -> str:
    try:
        spark.read.format("delta").load()
    except Exception as error:
        # With its jars there, Delta only complains that no table is named.
        if "DATA_SOURCE_NOT_FOUND" in str(error):
            raise SetupError(f"start Spark with --packages {package('delta')}") from error
    return package("delta")


def _dependencies() -> list[Requirement]:
    try:
        declared = map(Requirement, requires("dat-spark") or [])
    except PackageNotFoundError as error:
        raise SetupError("dat-spark is not installed; run `make install`") from error
    return [each for each in declared if not each.marker or each.marker.evaluate({"extra": ""})]


def _by_name(versions: list[tuple[str, str]]) -> dict[str, str]:
    """Of two copies of a package, the first on the path is the one that is imported."""
    return {canonicalize_name(name or ""): version for name, version in reversed(versions)}


def _unmet(wanted: list[Requirement], installed: Mapping[str, str]) -> str:
    return " ".join(
        f"'{each.name}{each.specifier}'"
        for each in wanted
        if not (found := installed.get(canonicalize_name(each.name)))
        or not each.specifier.contains(found, prereleases=True)
    )


def _installed_on_an_executor(spark: SparkSession) -> dict[str, str]:
    # It uses nothing of this module, which an executor that lacks a package could not import.
    def look(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        found = [("pyspark", pyspark.__version__), *((d.name, d.version) for d in distributions())]
        yield pa.record_batch(list(zip(*found, strict=True)), names=["name", "version"])

    try:
        task = spark.range(1, numPartitions=1).mapInArrow(look, "name string, version string")
        return _by_name([(row.name, row.version) for row in task.collect()])
    except Exception as error:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        cause = SetupError.of(error).message.removesuffix(" (--verbose shows the trace)")
        raise SetupError(
            f"a Python task fails ({cause}); point PYSPARK_PYTHON at a {python} that every "
            "executor has, with dat_spark's dependencies"
        ) from error
