"""All that differs between Spark 3.5, 4.0, 4.1 and 4.2: the connectors' jars, and a few calls."""

import socket
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal, cast, get_args

import pyarrow as pa
import pyspark
from packaging.version import Version
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas import types
from pyspark.sql.types import StructType

from dat_spark.errors import ConfigError, SetupError

Connector = Literal["delta", "kafka", "s3", "azure"]

# Delta's jar is built for one line of Spark. Each entry is the first Spark that it serves.
_DELTA = {
    (3, 5, 0): "io.delta:delta-spark_{scala}:3.2.0",
    (3, 5, 3): "io.delta:delta-spark_{scala}:3.3.2",
    (4, 0, 0): "io.delta:delta-spark_{scala}:4.0.1",
    (4, 1, 0): "io.delta:delta-spark_4.1_{scala}:4.4.1",
    (4, 2, 0): "io.delta:delta-spark_4.2_{scala}:4.4.1",
}
SUPPORTED = sorted({f"{major}.{minor}" for major, minor, _ in _DELTA})

SPARK = Version(pyspark.__version__).release


def line_of(version: str) -> str:
    """Such as 3.5 for EMR's 3.5.5-amzn-1."""
    return ".".join(version.split(".")[:2])


def require_supported(version: str) -> None:
    if line_of(version) not in SUPPORTED:
        raise SetupError(f"Spark {version} is not supported; use one of {', '.join(SUPPORTED)}")


def package(connector: Connector) -> str:
    """The Maven coordinates of a connector that fits the Spark installed here."""
    require_supported(pyspark.__version__)
    scala, hadoop = _scala_and_hadoop()
    return {
        "delta": _DELTA[max(first for first in _DELTA if first <= SPARK)].format(scala=scala),
        "kafka": f"org.apache.spark:spark-sql-kafka-0-10_{scala}:{'.'.join(map(str, SPARK[:3]))}",
        "s3": f"org.apache.hadoop:hadoop-aws:{hadoop}",
        "azure": f"org.apache.hadoop:hadoop-azure:{hadoop}",
    }[connector]


def packages(connectors: Iterable[str]) -> str:
    """The value of `--packages`."""
    known = {name: package(name) for name in get_args(Connector)}
    try:
        return ",".join(known[name.lower()] for name in connectors)
    except KeyError as error:
        raise ConfigError(f"{error} is not one of {', '.join(known)}") from None


@cache
def _scala_and_hadoop() -> tuple[str, str]:
    """Their versions, from the names of Spark's own jars, or else those of Apache's builds."""
    jars = Path(_find_spark_home(), "jars")
    scala = [jar.name.split("_")[1].partition("-")[0] for jar in jars.glob("spark-core_*.jar")]
    hadoop = [jar.stem.split("-")[3] for jar in jars.glob("hadoop-client-api-*.jar")]
    usual = ("2.12", "3.3.4") if SPARK < (4,) else ("2.13", "3.4.1")
    return (*scala, usual[0])[0], (*hadoop, usual[1])[0]


def aws_credentials_provider() -> str:
    """The class of Amazon's own search for credentials. Hadoop 3.4 moved to its second SDK."""
    if Version(_scala_and_hadoop()[1]) >= Version("3.4"):
        return "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
    return "com.amazonaws.auth.DefaultAWSCredentialsProviderChain"


def has_jvm(spark: SparkSession) -> bool:
    """False for a session of Spark Connect."""
    return not type(spark).__module__.startswith("pyspark.sql.connect")


def driver_hosts(spark: SparkSession) -> tuple[str, str]:
    """The address at which executors reach this process, and the one at which it should listen."""
    if not has_jvm(spark):
        # Connecting this kind of socket sends nothing. It only picks the route to the server.
        with socket.socket(type=socket.SOCK_DGRAM) as route:
            route.connect((cast(Any, spark).client.host, 1))
            return (route.getsockname()[0],) * 2
    setting = spark.sparkContext.getConf().get
    if str(spark.sparkContext.master).startswith("local"):
        return "127.0.0.1", "127.0.0.1"
    host = str(setting("spark.driver.host"))
    return host, setting("spark.driver.bindAddress", host)


def arrow_schema(schema: StructType) -> pa.Schema:
    """With timestamps in UTC."""
    if SPARK >= (4, 2):
        return types.to_arrow_schema(schema, timezone="UTC")
    return types.to_arrow_schema(schema)


def spark_schema(schema: pa.Schema) -> StructType:
    return types.from_arrow_schema(schema, prefer_timestamp_ntz=True)


def to_arrow(frame: DataFrame) -> pa.Table:
    """Collect a DataFrame."""
    if SPARK >= (4,):
        return frame.toArrow()
    schema, old = arrow_schema(frame.schema), cast(Any, frame)
    if not has_jvm(frame.sparkSession):
        return old._to_table()[0].cast(schema)
    parts = (pa.table(batch).cast(schema) for batch in old._collect_as_arrow())
    return pa.concat_tables([schema.empty_table(), *parts])


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    """A small table as a DataFrame."""
    if SPARK >= (4,):
        return spark.createDataFrame(table)
    return spark.createDataFrame(table.to_pylist(), spark_schema(table.schema))


def add_file(spark: SparkSession, path: Path, importable: bool) -> None:
    """Send a file to the executors, and if `importable` put it on their Python's path."""
    if SPARK >= (4,) or not has_jvm(spark):
        spark.addArtifacts(str(path), pyfile=importable, file=not importable)
    elif importable:
        spark.sparkContext.addPyFile(str(path))
    else:
        spark.sparkContext.addFile(str(path))


def partitioned_by_id(frame: DataFrame, partitions: int, column: str) -> DataFrame:
    """Each value of `column`, from 0 to below `partitions`, in a partition of its own."""
    if SPARK >= (4, 1):
        return frame.repartitionById(partitions, column)
    # Hashing the ids themselves would leave a third of the partitions empty. So each is replaced
    # by a number that Spark's hash sends to its partition. Among so many, every partition has one.
    candidates = frame.sparkSession.range(64 * partitions, numPartitions=1)
    places = candidates.select(sql.pmod(sql.hash("id"), sql.lit(partitions)).alias("place"), "id")
    key_of = {row.place: row.id for row in places.collect()}
    keys = sql.array(*(sql.lit(key_of[partition]) for partition in range(partitions)))
    return frame.repartition(partitions, keys[sql.col(column)].cast("long"))


def array_udf(
    function: Callable[[pa.Array], pa.Array], given: pa.DataType, returned: pa.DataType
) -> Any:
    """A column function of a function of Arrow arrays."""
    import pandas as pd

    # Spark reads the kind of function from these annotations.
    def on_arrays(values: pa.Array) -> pa.Array:
        return function(values)

    def on_series(values: pd.Series) -> pd.Series:
        return pd.Series(function(pa.array(values, given)).to_pylist(), dtype=object)

    kind = types.from_arrow_type(returned)
    if SPARK >= (4, 1):
        return cast(Any, sql).arrow_udf(on_arrays, kind)
    return cast(Any, sql).pandas_udf(on_series, kind)


def ml_context(spark: SparkSession) -> Any:
    """What Spark ML's readers and writers of metadata take."""
    return spark if SPARK >= (4,) else spark.sparkContext
