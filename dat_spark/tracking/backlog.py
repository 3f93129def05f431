"""Requests to MLflow that wait out an outage, in order, while the job goes on."""

import re
import time
import warnings
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from dat_spark.errors import DatSparkWarning
from dat_spark.tracking.client import cause_of, connect, impatient

if TYPE_CHECKING:
    from mlflow import MlflowClient

Request = Callable[["MlflowClient"], object]

# A failed try holds the job up for seconds, so tries become rarer as an outage lasts.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 15.0, 300.0
_MOST_REQUESTS = 10_000
_PASSING_STATUSES = (408, 429)
# MLflow gives this status only in its message, once its own retries have ended.
_RATE_LIMITED = re.compile(r"\b429\b|REQUEST_LIMIT_EXCEEDED")
# A server that only limits our rate is waited for so many times as long.
_RATE_LIMIT_PATIENCE = 5


class Backlog:
    def __init__(self) -> None:
        self._requests = deque[Request]()
        self._client: MlflowClient | None = None
        self._pause_seconds, self._next_try = 0.0, 0.0
        self._has_warned = False
        self.last_error: Exception | None = None

    def __bool__(self) -> bool:
        return bool(self._requests)

    def add(self, request: Request) -> None:
        """Send it now, or keep it if MLflow has failed a moment ago."""
        if len(self._requests) == _MOST_REQUESTS:
            del self._requests[1]  # The first may be the one that makes the run.
        self._requests.append(request)
        if time.monotonic() >= self._next_try:
            self.send()

    @impatient()
    def send(self) -> None:
        """Send all that waits, up to the first request that finds MLflow down."""
        while self._requests:
            is_retry = bool(self._pause_seconds)
            has_answered = False
            try:
                self._client = self._client or connect()
                if is_retry:
                    self._client.search_experiments(max_results=1)
                    has_answered = True
                self._requests[0](self._client)
            except Exception as error:
                self._warn(error)
                # A request that fails again on a store that answers would block all the others.
                if not (has_answered or _is_refusal(error)):
                    self._pause()
                    return
            self._requests.popleft()
            self._pause_seconds = self._next_try = 0.0

    def send_within(self, seconds: float) -> None:
        """Keep trying until nothing waits, or the time is up."""
        started = time.monotonic()
        self.send()
        while self._requests and time.monotonic() - started < seconds * self._patience:
            time.sleep(1)
            self.send()

    @property
    def _patience(self) -> int:
        return _RATE_LIMIT_PATIENCE if _RATE_LIMITED.search(str(self.last_error)) else 1

    def _pause(self) -> None:
        doubled = max(2 * self._pause_seconds, _FIRST_PAUSE_SECONDS)
        self._pause_seconds = min(doubled, _LONGEST_PAUSE_SECONDS)
        self._next_try = time.monotonic() + self._pause_seconds

    def _warn(self, error: Exception) -> None:
        self.last_error = error
        if not self._has_warned:
            self._has_warned = True
            message = f"MLflow failed, and the job goes on: {cause_of(error)}"
            warnings.warn(message, DatSparkWarning, stacklevel=2)


def _is_refusal(error: Exception) -> bool:
    status = getattr(error, "get_http_status_code", lambda: 500)()
    return status < 500 and status not in _PASSING_STATUSES
