"""An MLflow client that rides out a few failed requests, and gives up in seconds."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dat_spark._util.redaction import redacted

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
