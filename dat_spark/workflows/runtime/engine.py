"""The one place that decides between Spark and a single process."""

import math
import os
import sys
from dataclasses import dataclass

from dat_spark._util.progress import report
from dat_spark.workflows.runtime.inputs import Inputs
from dat_spark.workflows.runtime.options import JobOptions

# One process gets through this much text in about the time that Spark takes to start.
SMALL_BYTES, SMALL_BYTES_TO_TAG = 32 << 20, 1 << 20
# For work so light that no input repays Spark.
ANY_SIZE = math.inf


@dataclass
class Needs:
    """What a job says of its work before it reads anything."""

    # A command is meant for large inputs, and a library call for the caller's own process.
    prefers_spark: bool = False
    # It reads or writes a standard stream, or holds all its rows at once.
    one_process: bool = False
    # It writes Delta or to a store that only Hadoop reaches, or it reads Kafka.
    spark: bool = False
    # Up to this much input is quicker without Spark.
    small_bytes: float = 0


def runs_in_process(options: JobOptions, needs: Needs, inputs: Inputs) -> bool:
    """The first reason that applies decides."""
    if needs.one_process or options.in_process:
        return True
    if needs.spark or options.in_process is False or options.master:
        return False
    if not needs.prefers_spark:
        return True
    # spark-submit sets the first variable, and a Spark Connect user the second.
    is_given = {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & set(os.environ)
    if is_given or "spark.master" in options.spark_properties:
        return False
    if needs.small_bytes == ANY_SIZE:
        return True
    if needs.small_bytes and not _has_spark() and inputs.are_small(needs.small_bytes):
        report("The input is small, so this runs in one process; --master 'local[*]' uses Spark")
        return True
    return False


def _has_spark() -> bool:
    """A session that runs already costs no start."""
    if "pyspark" not in sys.modules:
        return False
    from dat_spark.spark.session import running_session

    return running_session() is not None
