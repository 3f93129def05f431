"""Say now and then how far a long pass has got, and how long it has left."""

import time

from dat_spark._util.progress import report

INTERVAL_SECONDS = 10.0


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
