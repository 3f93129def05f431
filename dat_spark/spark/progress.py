"""Report the progress of Spark's running stages, by their finished tasks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

from dat_spark._util import time_left
from dat_spark.spark.versions import has_jvm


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
    stages: dict[int, time_left.TimeLeft] = {}
    with suppress(Py4JError):  # The session has stopped.
        tracker = spark.sparkContext.statusTracker()
        while not has_ended.wait(time_left.INTERVAL_SECONDS / 10):
            stages = {
                number: stages.get(number) or time_left.TimeLeft(f"Spark's stage {number}")
                for number in tracker.getActiveStageIds()
            }
            for number, progress in stages.items():
                if stage := tracker.getStageInfo(number):
                    progress.update(stage.numCompletedTasks / max(stage.numTasks, 1))
