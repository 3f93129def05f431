"""Carry our own errors from a worker to the driver, where Spark would bury them in a trace."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from dat_spark import errors

_CARRIED = re.compile(r"dat_spark-error:([0-9a-f]+):")


@contextmanager
def errors_sent() -> Iterator[None]:
    try:
        yield
    except errors.DatSparkError as error:
        packed = json.dumps([type(error).__name__, error.message]).encode().hex()
        raise RuntimeError(f"dat_spark-error:{packed}: {error}") from error


@contextmanager
def errors_received() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (match := _CARRIED.search(str(error))) is None:
            raise
        name, message = json.loads(bytes.fromhex(match[1]))
        raise getattr(errors, name, errors.DatSparkError)(message) from None
