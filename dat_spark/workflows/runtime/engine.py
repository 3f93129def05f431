"""The one place that decides between Spark and a single process, and that starts Spark."""

import math
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dat_spark._util.progress import report
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File, find
from dat_spark.corpus.reading.plan import is_delta, is_manifest
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.atomic import protect
from dat_spark.tracking.client import import_mlflow
from dat_spark.workflows.runtime.corpora import Corpus, paths_of, session_of, table_of
from dat_spark.workflows.runtime.options import JobOptions

if TYPE_CHECKING:
    from dat_spark.spark.session import Session
    from dat_spark.spark.versions import Connector

# One process gets through this much text in about the time that Spark takes to start.
SMALL_BYTES, SMALL_BYTES_TO_TAG = 32 << 20, 1 << 20
# For work so light that no input repays Spark.
ANY_SIZE = math.inf

# Spark's default catalog is empty at the start, and forgotten at the end.
_METASTORE = {"spark.sql.catalogImplementation": "hive"}
_PACKED = {"gz", "gzip", "zst", "zstd", "bz2", "xz", "zip", "xlsx", "parquet"}
_PACKED_RATIO = 4
# What ends in a file's ending or names a folder is taken for a path, whatever its spaces.
_PATH = re.compile(r"\S*|.*\.\w{2,8}|(?:[.~/]|[\w.-]+:?[/\\]).*")


@dataclass
class Needs:
    """What a job says of its work and its inputs before it reads anything."""

    # A command is meant for large inputs, and a library call for the caller's own process.
    prefers_spark: bool = False
    # It reads or writes a standard stream, or holds all its rows at once.
    one_process: bool = False
    # It writes Delta or to a store that only Hadoop reaches, or it reads Kafka.
    spark: bool = False
    # Up to this much input is quicker without Spark.
    small_bytes: float = 0
    # These two decide which jars Spark is started with.
    connectors: set["Connector"] = field(default_factory=set)
    delta_tables: list[str] = field(default_factory=list)
    # The files at each input's path. A Delta table has none.
    files: dict[str, list[File]] = field(default_factory=dict)
    # The inputs and outputs that are tables of Spark's catalog.
    tables: list[str] = field(default_factory=list)
    # The session of the first DataFrame among the inputs.
    session: "Session | None" = None

    def add_input(self, corpus: Corpus, options: ReadOptions) -> None:
        """Fail if it is missing, and from now on refuse to replace it."""
        self.session = self.session or session_of(corpus)
        if table := table_of(corpus):
            self.spark, self.tables = True, [*self.tables, table]
        for path in (path for path in paths_of(corpus) if path not in self.files):
            # The message does not repeat the string, since that may be personal.
            if not _PATH.fullmatch(path) and not os.path.exists(path):  # noqa: PTH110
                raise InputError(
                    "a string names a file or folder, and this one seems to be text; for texts, "
                    "call dat_spark.pipeline(model, tagger)(texts), or give a table with a column "
                    "`text`"
                )
            if is_delta(path, options):
                self.files[path] = []
                self.delta_tables.append(path)
                protect([path])
            else:
                self.files[path] = find(path)
                protect(file.path for file in self.files[path])

    def runs_in_process(self, options: JobOptions) -> bool:
        """The first reason that applies decides."""
        if self.tables and options.in_process:
            raise ConfigError(f"the table {self.tables[0]} needs Spark, and so no --in-process")
        if self.one_process or options.in_process:
            return True
        if self.spark or options.in_process is False or options.master:
            return False
        if not self.prefers_spark:
            return True
        # spark-submit sets the first variable, and a Spark Connect user the second.
        is_given = {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & set(os.environ)
        if is_given or "spark.master" in options.spark_properties:
            return False
        if self.small_bytes == ANY_SIZE:
            return True
        if self.small_bytes and not _has_spark() and self._input_bytes() <= self.small_bytes:
            report(
                "The input is small, so this runs in one process; --master 'local[*]' uses Spark"
            )
            return True
        return False

    def _input_bytes(self) -> float:
        """About how much text the inputs hold. What can't be told cheaply counts as endless."""
        files = [file for found in self.files.values() for file in found]
        if self.delta_tables or self.session or any(map(is_manifest, files)):
            return math.inf
        return sum(f.size * (_PACKED_RATIO if _PACKED & set(f.suffixes) else 1) for f in files)


def spark_for(
    job: str, needs: Needs, options: JobOptions, is_tracked: bool, exits: ExitStack
) -> "Session":
    """A session that runs already is its owner's to stop. A new one is stopped by `exits`."""
    from dat_spark.spark.hadoop import delta_connectors
    from dat_spark.spark.session import progress_reported, running_session, start_session

    if (spark := needs.session or running_session()) is not None:
        return spark
    report("Starting Spark")
    if needs.delta_tables:
        needs.connectors |= delta_connectors(needs.delta_tables)
    # The seconds that MLflow takes to import pass while this thread waits for the JVM.
    with ThreadPoolExecutor(1) as background:
        if is_tracked:
            background.submit(import_mlflow)
        jars = sorted(needs.connectors)
        properties = {**(_METASTORE if needs.tables else {}), **options.spark_properties}
        spark = start_session(f"dat-spark {job}", options.master, jars, properties, options.verbose)
        exits.callback(spark.stop)
    exits.enter_context(progress_reported(spark))
    return spark


def _has_spark() -> bool:
    """A session that runs already costs no start."""
    if "pyspark" not in sys.modules:
        return False
    from dat_spark.spark.session import running_session

    return running_session() is not None
