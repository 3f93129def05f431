"""Carry a worker's error to the driver, where Spark would bury it in a trace or drop its text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from pyspark.sql import SparkSession

from dat_spark import errors
from dat_spark.spark.versions import has_jvm

_CARRIED = re.compile(r"dat_spark-error:([0-9a-f]+):")
_UNKNOWN_SCHEME = re.compile(r'No FileSystem for scheme:? "?([\w+.-]+)')


@contextmanager
def errors_sent() -> Iterator[None]:
    """The message travels as hexadecimal, so that no sign in it can be lost or misread."""
    try:
        yield
    except Exception as error:
        known = errors.DatSparkError.of(error)
        packed = json.dumps([type(known).__name__, known.message]).encode().hex()
        raise RuntimeError(f"dat_spark-error:{packed}: {known!a}") from error


@contextmanager
def errors_received() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "Python worker exited unexpectedly" in str(error):
            raise errors.DatSparkError(
                "a Python worker died, most often for lack of memory or in a frozen model's own "
                "code (--verbose shows Spark's log)"
            ) from error
        if unknown := _UNKNOWN_SCHEME.search(str(error)):
            raise errors.SetupError(
                f"neither fsspec nor this Spark can open paths that start with {unknown[1]}:"
            ) from error
        if (match := _CARRIED.search(str(error))) is None:
            raise
        name, message = json.loads(bytes.fromhex(match[1]))
        known = getattr(errors, name, errors.DatSparkError)(message)
        # The worker's trace helps only with a fault that we did not foresee.
        raise known from (error if type(known) is errors.DatSparkError else None)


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

    Thread(target=cancel, daemon=True).start()
