"""How the library reports on long work: through `logging`, with figures attached for trackers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("dat_spark")

_is_quiet = ContextVar("is_quiet", default=False)


def report(message: str, step: int = 0, **metrics: float) -> None:
    """Say what has just been done. A job's MLflow run records the metrics."""
    if not _is_quiet.get():
        log.info(message, extra={"metrics": metrics, "step": step})


@contextmanager
def quietly() -> Iterator[None]:
    """For trial runs, whose figures are not the job's."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
