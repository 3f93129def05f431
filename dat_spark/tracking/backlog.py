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
# MLflow gives this status only in its message, once its own retries have ended.
_RATE_LIMITED = re.compile(r"\b429\b|REQUEST_LIMIT_EXCEEDED")
# A server that only limits our rate is waited for so many times as long.
_RATE_LIMIT_PATIENCE = 5


class Backlog:
    def __init__(self) -> None:
        self._requests = deque[Request]()
        self._client: MlflowClient | None = None
        self._pause_seconds, self._next_try = 0.0, 0.0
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
            has_answered = False
            try:
                self._client = self._client or connect()
                if self._pause_seconds:
                    self._client.search_experiments(max_results=1)
                    has_answered = True
                self._requests[0](self._client)
            except Exception as error:
                if self.last_error is None:
                    message = f"MLflow failed, and the job goes on: {cause_of(error)}"
                    warnings.warn(message, DatSparkWarning, stacklevel=2)
                self.last_error = error
                # A request that fails again on a store that answers would block all the others.
                if not has_answered:
                    doubled = max(2 * self._pause_seconds, _FIRST_PAUSE_SECONDS)
                    self._pause_seconds = min(doubled, _LONGEST_PAUSE_SECONDS)
                    self._next_try = time.monotonic() + self._pause_seconds
                    return
            self._requests.popleft()
            self._pause_seconds = self._next_try = 0.0

    def send_within(self, seconds: float) -> None:
        """Keep trying until nothing waits, or the time is up."""
        started = time.monotonic()
        self.send()
        while self._requests:
            patience = _RATE_LIMIT_PATIENCE if _RATE_LIMITED.search(str(self.last_error)) else 1
            if time.monotonic() - started >= seconds * patience:
                return
            time.sleep(1)
            self.send()
