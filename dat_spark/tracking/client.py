"""An MLflow client that rides out a few failed requests, and gives up in seconds."""

import logging
import os
from typing import TYPE_CHECKING

from dat_spark._util.redaction import redacted

if TYPE_CHECKING:
    from mlflow import MlflowClient

# Left alone, MLflow retries a dead server for minutes, reports its use, and prints links.
_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def connect() -> "MlflowClient":
    """The store is `MLFLOW_TRACKING_URI`, or else MLflow's default in the working folder."""
    import_mlflow()
    import mlflow

    return mlflow.MlflowClient()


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
