"""How the library reports on long work: through `logging`, with figures attached for trackers."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("dat_spark")

_is_quiet = ContextVar("is_quiet", default=False)

INTERVAL_SECONDS = 10.0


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


class TimeLeft:
    """It is silent for the first interval, so a short pass says nothing."""

    def __init__(self, name: str) -> None:
        self._name, self._share = name, 0.0
        self._started = self._reported = time.monotonic()

    def update(self, share: float) -> None:
        now = time.monotonic()
        if share <= self._share:
            return
        self._share = share
        # A job of hours reports about a hundred times, not a thousand.
        interval = max(INTERVAL_SECONDS, (now - self._started) / 20)
        if share < 1 and now - self._reported >= interval:
            self._reported, left = now, (now - self._started) * (1 - share) / share
            report(f"{self._name}: {int(100 * share)}% done, about {duration(left)} left")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"
