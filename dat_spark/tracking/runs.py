"""A job's MLflow run. Tracking never fails a job: the first fault is a warning, and ends it."""

import json
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dat_spark import __version__
from dat_spark._util.progress import log
from dat_spark._util.redaction import HIDDEN, is_secret, redacted
from dat_spark.errors import DatSparkWarning
from dat_spark.tracking.client import connect

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_EXPERIMENT = "dat-spark"

_LONGEST_PARAMETER = 6_000


class Run:
    """With no client, it records nothing."""

    def __init__(self, client: "MlflowClient | None" = None, id: str = "") -> None:
        self.client, self.id = client, id

    @classmethod
    def start(cls, name: str, experiment: str | None = None, parent: "Run | None" = None) -> Self:
        run = cls()
        with run._guarded():
            client = connect()
            tags = {"mlflow.source.name": "dat-spark", "dat_spark.version": __version__}
            if parent is None:
                experiment_id = _experiment_id(client, experiment)
            else:
                experiment_id = client.get_run(parent.id).info.experiment_id
                tags["mlflow.parentRunId"] = parent.id
            run.id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
            run.client = client
        return run

    def child(self, name: str) -> "Run":
        return Run.start(name, parent=self) if self.client else Run()

    def log_parameters(self, values: Mapping[str, Any]) -> None:
        def send(client: "MlflowClient") -> None:
            from mlflow.entities import Param

            texts = {
                name: HIDDEN if is_secret(name) else redacted(str(value))[:_LONGEST_PARAMETER]
                for name, value in values.items()
            }
            client.log_batch(self.id, params=[Param(*entry) for entry in texts.items()])

        self.attempt(send)

    def log_metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        def send(client: "MlflowClient") -> None:
            from mlflow.entities import Metric

            now = int(1000 * time.time())
            metrics = [Metric(_metric_name(n), float(v), now, step) for n, v in values.items()]
            client.log_batch(self.id, metrics=metrics)

        self.attempt(send)

    def log_input(self, role: str, path: str, digest: str) -> None:
        def send(client: "MlflowClient") -> None:
            from mlflow.entities import Dataset, DatasetInput, InputTag

            shown = redacted(path)
            dataset = Dataset(shown[-400:], digest, "local", json.dumps({"uri": shown}))
            client.log_inputs(
                self.id, [DatasetInput(dataset, [InputTag("mlflow.data.context", role)])]
            )

        self.attempt(send)

    def log_artifact(self, path: str | Path, name: str | None = None) -> None:
        """A file or a folder, under the folder `name`."""
        if Path(path).is_dir():
            self.attempt(lambda client: client.log_artifacts(self.id, str(path), name))
        else:
            self.attempt(lambda client: client.log_artifact(self.id, str(path), name))

    def log_text(self, text: str, name: str) -> None:
        self.attempt(lambda client: client.log_text(self.id, text, name))

    def set_tag(self, name: str, value: str) -> None:
        self.attempt(lambda client: client.set_tag(self.id, name, redacted(value)[:5_000]))

    @contextmanager
    def active(self) -> Iterator[Self]:
        """Record the metrics that the library reports, and in the end how the work went."""
        handler, status = _Metrics(self), "FAILED"
        log.addHandler(handler)
        try:
            yield self
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        except Exception as error:
            self.set_tag("error", str(error))
            raise
        finally:
            log.removeHandler(handler)
            self.attempt(lambda client: client.set_terminated(self.id, status))

    def attempt(self, send: Callable[["MlflowClient"], object]) -> None:
        """Use the client, if there is one, under the rule that tracking never fails a job."""
        if self.client is not None:
            with self._guarded():
                send(self.client)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.client = None
            cause = redacted(str(error)).partition("\n")[0][:200]
            message = f"MLflow failed, so the job goes on untracked: {cause}"
            warnings.warn(message, DatSparkWarning, stacklevel=2)


class _Metrics(logging.Handler):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def emit(self, record: logging.LogRecord) -> None:
        if metrics := getattr(record, "metrics", None):
            self._run.log_metrics(metrics, getattr(record, "step", 0))


def _experiment_id(client: "MlflowClient", name: str | None) -> str:
    name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME", DEFAULT_EXPERIMENT)
    found = client.get_experiment_by_name(name)
    return str(found.experiment_id if found else client.create_experiment(name))


def _metric_name(name: str) -> str:
    """Names hold users' labels and corpus names, and MLflow takes few signs."""
    parts = ("".join(c if c.isalnum() or c in "_- " else "_" for c in p) for p in name.split("/"))
    return "/".join(part or "_" for part in parts)[:250]
