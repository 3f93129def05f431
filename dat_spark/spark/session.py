"""Start Spark for a job, say why if it can't start, and report the progress of its stages."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

from dat_spark._util import progress
from dat_spark._util.redaction import redacted
from dat_spark.errors import SetupError
from dat_spark.spark.hadoop import s3_properties
from dat_spark.spark.versions import Connector, has_jvm, package, packages

Session = SparkSession

# A class that each connector brings.
_PROVIDERS: dict[Connector, str] = {
    "delta": "org.apache.spark.sql.delta.sources.DeltaDataSource",
    "kafka": "org.apache.spark.sql.kafka010.KafkaSourceProvider",
    "s3": "org.apache.hadoop.fs.s3a.S3AFileSystem",
    "azure": "org.apache.hadoop.fs.azurebfs.AzureBlobFileSystem",
}
_CORES = os.cpu_count() or 1
_DEFAULT_PORTS = {"spark": 7077, "sc": 15002}
_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# Defaults made for a cluster cost seconds a job on one machine, and open ports to its network.
_LOCAL = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.driver.maxResultSize": "0",
    "spark.sql.execution.arrow.maxBytesPerBatch": "8m",
    "spark.buffer.pageSize": "8m",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * _CORES),
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(2 * _CORES),
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[2]),
}
# The JVM only hands batches on. Left alone, it fills its whole heap with dead ones.
_COLLECTOR = {"spark.driver.extraJavaOptions": f"-XX:+UseParallelGC -Xmn{64 * min(_CORES, 8)}m"}
# The optimising compiler takes cores from the workers. Without connectors these read and write all
# rows themselves, and the idle JVM never repays that.
_QUICK_COMPILER = {"spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1"}
_JAVA_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS")

_OLDEST_JAVA = 17

_JAVA_REMEDY = (
    f"install Java {_OLDEST_JAVA} or 21 (apt install openjdk-17-jre-headless, or "
    "brew install openjdk@17), or point JAVA_HOME at it"
)


def is_submitted() -> bool:
    """Whether spark-submit started this process, and so has chosen the master and the jars."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def running_session() -> SparkSession | None:
    """The session of a notebook or program that calls a command in its own process."""
    return SparkSession.getActiveSession()


def start_session(
    name: str = "dat-spark",
    master: str | None = None,
    connectors: Collection[Connector] = (),
    properties: Mapping[str, str] | None = None,
    verbose: bool = False,
) -> SparkSession:
    """A master that starts with sc:// is a Spark Connect server."""
    properties = dict(properties or {})
    master = master or properties.pop("spark.master", None) or os.environ.get("SPARK_REMOTE")
    require_listening(master)
    if master and master.startswith("sc://"):
        return SparkSession.builder.remote(master).config(map=dict(properties)).getOrCreate()

    defaults = {"spark.ui.showConsoleProgress": "false"} | (_DELTA if "delta" in connectors else {})
    defaults |= s3_properties(not is_submitted()) if "s3" in connectors else {}
    if not is_submitted():
        require_java()
        master = master or "local[*]"
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        defaults |= _local_defaults(properties) if master.startswith("local") else {}
        defaults |= _QUICK_COMPILER if not connectors and master.startswith("local") else {}
        jars = [properties.get("spark.jars.packages"), *map(package, connectors)]
        if any(jars):
            properties["spark.jars.packages"] = ",".join(filter(None, jars))
    settings = defaults | properties | ({"spark.master": master} if master else {})
    with nullcontext() if verbose or is_submitted() else _jvm_output_hidden():
        spark = SparkSession.builder.appName(name).config(map=dict(settings)).getOrCreate()
    if not verbose:
        spark.sparkContext.setLogLevel("OFF")
    if is_submitted():
        _require_jars(spark, connectors)
    return spark


def _local_defaults(properties: Mapping[str, str]) -> dict[str, str]:
    """The JVM refuses to start with two garbage collectors, so the user's is left alone."""
    given = [*map(os.environ.get, _JAVA_VARIABLES), *properties.values()]
    return _LOCAL if re.search(r"-XX:\+Use\w+GC", str(given)) else _LOCAL | _COLLECTOR


def require_listening(master: str | None) -> None:
    """Spark itself waits a minute for a dead master, and Spark Connect ten."""
    scheme, _, addresses = (master or "").partition("://")
    if scheme not in _DEFAULT_PORTS:
        return
    cause = ""
    for address in addresses.partition("/")[0].split(","):
        try:
            parts = urlsplit(f"//{address}")
            socket.create_connection(
                (parts.hostname, parts.port or _DEFAULT_PORTS[scheme]), 5
            ).close()
        except (OSError, ValueError) as error:
            cause = str(error)
        else:
            return
    raise SetupError(f"nothing answers at {master} ({cause}); start it, or mend --master")


def _require_jars(spark: SparkSession, connectors: Collection[Connector]) -> None:
    assert spark._jvm is not None
    for connector in connectors:
        if not spark._jvm.org.apache.spark.util.Utils.classIsLoadable(_PROVIDERS[connector]):
            needed = packages(connectors)
            raise SetupError(f"this job needs more jars: spark-submit --packages {needed} ...")


@contextmanager
def _jvm_output_hidden() -> Iterator[None]:
    """The JVM keeps the standard streams that it starts with, so it is started with a file."""
    sys.stdout.flush()
    sys.stderr.flush()
    originals = {stream: os.dup(stream) for stream in (1, 2)}
    with tempfile.TemporaryFile() as output:
        try:
            for stream in originals:
                os.dup2(output.fileno(), stream)
            yield
        except Exception as error:
            output.seek(0)
            log = output.read().decode(errors="replace")
            raise SetupError(redacted(_why_not_started(f"{log}\n{error}"))) from error
        finally:
            for stream, original in originals.items():
                os.dup2(original, stream)
                os.close(original)


def _why_not_started(log: str) -> str:
    if "unresolved dependency" in log or "download failed" in log:
        return (
            "Spark could not download its connector jars; name a Maven mirror in "
            "DEFAULT_ARTIFACT_REPOSITORY, or in the Spark property spark.jars.ivySettings"
        )
    if "All masters are unresponsive" in log:
        return "the Spark master does not answer; check --master with `dat-spark doctor`"
    causes = [line.strip() for line in log.splitlines() if "Exception" in line or "Error" in line]
    return f"Spark did not start (--verbose shows its log): {(causes or [log.strip()])[0]}"


def require_java() -> int:
    """The major version of the Java that Spark will use."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    if java is None:
        where = f" in JAVA_HOME ({home})" if home else ""
        raise SetupError(f"Spark needs Java, and there is none{where}: {_JAVA_REMEDY}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    match = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    if match is None:
        raise SetupError(f"{java} does not run: {_JAVA_REMEDY}")
    if int(match[1]) < _OLDEST_JAVA:
        raise SetupError(f"Java {match[1]} is too old for Spark: {_JAVA_REMEDY}")
    return int(match[1])


@contextmanager
def progress_reported(spark: SparkSession) -> Iterator[None]:
    """Spark Connect does not list its stages, so nothing is reported there."""
    has_ended = threading.Event()
    if has_jvm(spark):
        threading.Thread(target=_poll, args=(spark, has_ended), daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


def _poll(spark: SparkSession, has_ended: threading.Event) -> None:
    stages: dict[int, progress.TimeLeft] = {}
    with suppress(Py4JError):  # The session has stopped.
        tracker = spark.sparkContext.statusTracker()
        while not has_ended.wait(progress.INTERVAL_SECONDS / 10):
            stages = {
                number: stages.get(number) or progress.TimeLeft(f"Spark's stage {number}")
                for number in tracker.getActiveStageIds()
            }
            for number, time_left in stages.items():
                if stage := tracker.getStageInfo(number):
                    time_left.update(stage.numCompletedTasks / max(stage.numTasks, 1))


def cancel_jobs(spark: SparkSession) -> None:
    """For a signal handler. Without it, an interrupted `collect` waits for its job to end.

    The handler may run inside a call to the JVM, so another thread makes this one.
    """

    def cancel() -> None:
        with suppress(Exception):  # The signal may have ended the JVM too.
            if has_jvm(spark):
                spark.sparkContext.cancelAllJobs()
            else:
                spark.interruptAll()

    threading.Thread(target=cancel, daemon=True).start()
