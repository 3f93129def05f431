"""A job's MLflow run. Tracking never fails a job, and an outage only delays the records.

More people can read a run than the corpus, so what a run is given is stripped of the text here.
"""

import json
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from dat_spark import __version__
from dat_spark._util.progress import log
from dat_spark._util.redaction import HIDDEN, is_secret, redacted
from dat_spark.corpus.text.identifiers import find_identifiers
from dat_spark.errors import SetupError, ThresholdError, warn
from dat_spark.tracking.client import Backlog, Request, cause_of, store_name

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_EXPERIMENT = "dat-spark"
# How long a finished job waits for MLflow to come back.
PATIENCE_SECONDS = 60.0

_LONGEST_VALUE = 5_000
# In Python these may be a list's words themselves, in place of its file's name.
_LISTS_OF_WORDS = ("never", "force", "ban", "patterns")


class Run:
    """`Run()` records nothing. `id` is empty until MLflow has made the run."""

    def __init__(self) -> None:
        self.id = ""
        self._backlog: Backlog | None = None
        self._job = self._suffix = ""
        # Whether it takes models and other files, or only settings and metrics.
        self.logs_text = True

    @classmethod
    def start(cls, job: str, experiment: str | None = None, parent: "Run | None" = None) -> Self:
        """A nested run is called `job`. Any other also gets a suffix of its own."""
        run, started = cls(), _now()
        run.logs_text = parent is None or parent.logs_text
        run._job, run._suffix = job, "" if parent else uuid4().hex[:6]
        tags = {"mlflow.source.name": "dat-spark", "dat_spark.version": __version__}
        tags |= {"mlflow.parentRunId": parent.id} if parent else {"job": job}

        def create(client: "MlflowClient") -> None:
            if parent is None:
                experiment_id = _experiment_id(client, experiment)
            else:
                experiment_id = client.get_run(parent.id).info.experiment_id
            name = f"{job} {run._suffix}".strip()
            run.id = client.create_run(experiment_id, started, tags, name).info.run_id

        run._backlog = Backlog()
        run._backlog.add(create)
        return run

    def child(self, name: str) -> "Run":
        return Run.start(name, parent=self) if self.id else Run()

    def name_after(self, path: str) -> None:
        """Put the end of a path in the run's name, as in `tag human/b.conll 3f9a2c`."""
        subject = "/".join(_shown(path).rstrip("/").split("/")[-2:])[-60:]
        name = f"{self._job} {subject} {self._suffix}".strip()
        self.attempt(lambda client: client.update_run(self.id, name=name))

    def require_recorded(self, purpose: str) -> None:
        """For work that can't be done without the run and all that was logged in it."""
        if self._backlog is None:
            raise SetupError(f"{purpose} needs MLflow, and this job is not tracked")
        self._backlog.send()
        if self._backlog or not self.id:
            cause = cause_of(self._backlog.last_error or Exception("no answer"))
            raise SetupError(f"{purpose} needs MLflow at {store_name()}, which failed: {cause}")

    def log_parameters(self, values: Mapping[str, Any]) -> None:
        def send(client: "MlflowClient") -> None:
            from mlflow.entities import Param

            params = [
                Param(name, HIDDEN if is_secret(name) or name in _LISTS_OF_WORDS else _shown(value))
                for name, value in values.items()
            ]
            client.log_batch(self.id, params=params)

        self.attempt(send)

    def log_metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        now = _now()

        def send(client: "MlflowClient") -> None:
            from mlflow.entities import Metric

            metrics = [Metric(_metric_name(n), float(v), now, step) for n, v in values.items()]
            client.log_batch(self.id, metrics=metrics)

        self.attempt(send)

    def log_input(self, role: str, path: str, digest: str) -> None:
        def send(client: "MlflowClient") -> None:
            from mlflow.entities import Dataset, DatasetInput, InputTag

            shown = _shown(path)
            dataset = Dataset(shown[-400:], digest, "local", json.dumps({"uri": shown}))
            client.log_inputs(
                self.id, [DatasetInput(dataset, [InputTag("mlflow.data.context", role)])]
            )

        self.attempt(send)
        if role in ("input", "target"):
            self.name_after(path)

    def log_artifact(self, folder: str | Path, name: str | None = None) -> None:
        """The files of a folder, under the folder `name`."""
        if self.logs_text:
            self.attempt(lambda client: client.log_artifacts(self.id, str(folder), name))

    def log_text(self, text: str, name: str) -> None:
        """A report loses its examples. A summary loses its lists and mappings, which name words."""
        if self._backlog is None:
            return
        if name.endswith(".html"):
            from dat_spark.reports.page import without_text

            text = without_text(text)
        elif name.endswith(".json"):
            single = {
                key: _shown(value) if isinstance(value, str) else value
                for key, value in json.loads(text).items()
                if not isinstance(value, list | dict)
            }
            text = json.dumps(single, indent=2)
        self.log_bytes(text.encode(), name)

    def log_bytes(self, content: bytes, name: str) -> None:
        def send(client: "MlflowClient") -> None:
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, name).write_bytes(content)
                client.log_artifact(self.id, str(Path(scratch, name)))

        if self.logs_text:
            self.attempt(send)

    def set_tag(self, name: str, value: str) -> None:
        self.attempt(lambda client: client.set_tag(self.id, name, _shown(value)))

    def set_alert(self, alert: ThresholdError) -> None:
        """Only the measure is named. The rest of the message may name a group, such as a user."""
        self.set_tag("alert", str(alert).partition(" of ")[0])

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
        except ThresholdError as alert:  # The job has done all its work.
            status = "FINISHED"
            self.set_alert(alert)
            raise
        except Exception as error:
            self.set_tag("error", type(error).__name__)  # Its message may quote a record.
            raise
        finally:
            log.removeHandler(handler)
            self._end(status)

    def attempt(self, send: Request) -> None:
        """Use the client, now or after an outage, without ever failing the job."""
        if self._backlog is not None:
            self._backlog.add(lambda client: self.id and send(client))

    def _end(self, status: str) -> None:
        ended = _now()
        self.attempt(lambda client: client.set_terminated(self.id, status, ended))
        # A run that was never made can't be left RUNNING, so nothing waits for it.
        if self._backlog and self.id:
            self._backlog.send_within(PATIENCE_SECONDS)
            if self._backlog:
                warn(f"MLflow is still down, so the run {self.id} is left as RUNNING")


class _Metrics(logging.Handler):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def emit(self, record: logging.LogRecord) -> None:
        if metrics := getattr(record, "metrics", None):
            self._run.log_metrics(metrics, getattr(record, "step", 0))


def _experiment_id(client: "MlflowClient", name: str | None) -> str:
    name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME")
    if not name and (given := os.environ.get("MLFLOW_EXPERIMENT_ID")):
        return given
    name = name or DEFAULT_EXPERIMENT
    # On Databricks an experiment is a file of the workspace.
    if client.tracking_uri.startswith("databricks") and not name.startswith("/"):
        name = f"/Shared/{name}"
    found = client.get_experiment_by_name(name)
    return str(found.experiment_id if found else client.create_experiment(name))


def _shown(value: object) -> str:
    """A path or another setting, without the secrets and identifiers that it may hold."""
    text = redacted(str(value))[:_LONGEST_VALUE]
    for span in reversed([] if isinstance(value, int | float) else find_identifiers(text)):
        text = text[: span.start] + HIDDEN + text[span.end :]
    return text


def _now() -> int:
    return int(1000 * time.time())


def _metric_name(name: str) -> str:
    """Names hold users' labels and corpus names, and MLflow takes few signs."""
    parts = ("".join(c if c.isalnum() or c in "_- " else "_" for c in p) for p in name.split("/"))
    return "/".join(part or "_" for part in parts)[:250]
