"""An MLflow client that rides out a few failed requests, and gives up in seconds."""

import logging
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dat_spark._util.redaction import redacted
from dat_spark.errors import warn

if TYPE_CHECKING:
    from mlflow import MlflowClient

# Left alone, MLflow retries a dead server for minutes.
_IMPATIENCE = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
}
# The variables that we have set for the requests in hand. MLflow reads them at each request.
_OURS: set[str] = set()
# Left alone, it also reports its use, and prints links.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}

Request = Callable[["MlflowClient"], object]

# A failed try holds the job up for seconds, so tries become rarer as an outage lasts.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 15.0, 300.0
_MOST_REQUESTS = 10_000
# MLflow gives this status only in its message, once its own retries have ended.
_RATE_LIMITED = re.compile(r"\b429\b|REQUEST_LIMIT_EXCEEDED")
# A server that only limits our rate is waited for so many times as long.
_RATE_LIMIT_PATIENCE = 5


def connect() -> "MlflowClient":
    """The store is `MLFLOW_TRACKING_URI`, or else MLflow's default in the working folder."""
    import_mlflow()
    import mlflow

    return mlflow.MlflowClient()


@contextmanager
def impatient() -> Iterator[None]:
    """Around our small requests only. What the user has set holds."""
    names = _IMPATIENCE.keys() - os.environ.keys()
    _set_limits(names)
    try:
        yield
    finally:
        _unset_limits(names)


@contextmanager
def patient() -> Iterator[None]:
    """Around the transfer of a model, which gets MLflow's own limits back."""
    _unset_limits(names := set(_OURS))
    try:
        yield
    finally:
        _set_limits(names)


def _set_limits(names: set[str]) -> None:
    os.environ.update({name: _IMPATIENCE[name] for name in names})
    _OURS.update(names)


def _unset_limits(names: set[str]) -> None:
    for name in names:
        os.environ.pop(name, None)
    _OURS.difference_update(names)


def import_mlflow() -> None:
    """With our settings, and without reaching any store."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow

    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.ERROR)
    # With no database to reach, MLflow's store backs off for nearly two minutes.
    import mlflow.store.db.utils

    mlflow.store.db.utils.MAX_RETRY_COUNT = 1


def store_name() -> str:
    """For messages."""
    return redacted(os.environ.get("MLFLOW_TRACKING_URI", "the default store"))


def is_unity_catalog() -> bool:
    connect()
    import mlflow

    return mlflow.get_registry_uri().startswith("databricks-uc")


def cause_of(error: BaseException) -> str:
    """One line, with no secret in it."""
    return redacted(str(error)).partition("\n")[0][:300]


class Backlog:
    """Requests that wait out an outage, in order, while the job goes on."""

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
                    warn(f"MLflow failed, and the job goes on: {cause_of(error)}")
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
