"""Against MLflow's own server application, behind a switch that makes it answer 503."""

import os
import re
import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from wsgiref.simple_server import make_server

import mlflow
import pytest

import dat_spark
from dat_spark.errors import DatSparkWarning, InputError, ThresholdError
from dat_spark.tracking import runs
from dat_spark.tracking.client import connect
from dat_spark.tracking.pyfunc import log_model
from dat_spark.tracking.runs import Run


@pytest.fixture(scope="module")
def served(tmp_path_factory, empty_store):
    from mlflow.server import app, handlers

    folder = tmp_path_factory.mktemp("server")
    shutil.copy(empty_store, folder / "mlflow.db")
    server = SimpleNamespace(is_down=lambda: False)

    def answer(request, respond):
        if server.is_down():
            respond("503 Service Unavailable", [])
            return [b""]
        return app(request, respond)

    with pytest.MonkeyPatch.context() as patch, make_server("127.0.0.1", 0, answer) as http:
        patch.setattr(handlers, "_tracking_store", None)
        patch.setenv("_MLFLOW_SERVER_FILE_STORE", f"sqlite:///{folder}/mlflow.db")
        patch.setenv("_MLFLOW_SERVER_ARTIFACT_ROOT", str(folder))
        handlers._get_tracking_store()
        mlflow.set_tracking_uri(None)  # The server has set it, for the whole process.
        server.uri = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield server
        http.shutdown()


@pytest.fixture
def server(served, monkeypatch):
    served.is_down = lambda: False
    monkeypatch.setenv("MLFLOW_TRACKING_URI", served.uri)
    return served


def test_three_503s_in_a_row_go_unnoticed(server, recwarn):
    with Run.start("learn").active() as run:
        answers = iter([True] * 3)
        server.is_down = lambda: next(answers, False)
        run.log_metrics({"a": 1})
    assert connect().get_run(run.id).data.metrics == {"a": 1}
    assert not [warning for warning in recwarn if warning.category is DatSparkWarning]
    assert next(answers, None) is None


def test_our_short_timeout_spares_uploads_and_the_users_own_requests(server, model, monkeypatch):
    timeouts, name = {}, "MLFLOW_HTTP_REQUEST_TIMEOUT"
    monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(
        mlflow.MlflowClient, "log_artifacts", lambda *_: timeouts.update(upload=os.getenv(name))
    )
    with Run.start("learn").active() as run:
        server.is_down = lambda: timeouts.update(small=os.getenv(name))
        run.log_metrics({"a": 1})
        log_model(run, model)
        timeouts["user"] = os.getenv(name)
    assert timeouts == {"small": "5", "upload": None, "user": None}


def test_an_outage_over_the_jobs_end_loses_nothing(server):
    with pytest.warns(DatSparkWarning) as warned, Run.start("learn").active() as run:  # noqa: PT031
        back = time.monotonic() + 1.5
        server.is_down = lambda: time.monotonic() < back
        run.log_metrics({"a": 1})
        run.set_tag("b", "2")
    stored = connect().get_run(run.id)
    assert (stored.info.status, stored.data.metrics, stored.data.tags["b"]) == (
        "FINISHED",
        {"a": 1},
        "2",
    )
    assert [warning.category for warning in warned].count(DatSparkWarning) == 1


def test_a_run_is_made_when_the_server_comes_up(server, monkeypatch):
    monkeypatch.setattr("dat_spark.tracking.client._FIRST_PAUSE_SECONDS", 1e-6)
    server.is_down = lambda: True
    with pytest.warns(DatSparkWarning), Run.start("stream").active() as run:  # noqa: PT031
        run.log_metrics({"a": 1})
        server.is_down = lambda: False
    assert connect().get_run(run.id).data.metrics == {"a": 1}


def test_a_record_that_always_fails_does_not_hold_up_the_end(server, tmp_path):
    with pytest.warns(DatSparkWarning), Run.start("learn").active() as run:
        run.attempt(lambda client: client.log_artifact(run.id, str(tmp_path / "missing")))
    assert connect().get_run(run.id).info.status == "FINISHED"


def test_a_lasting_outage_is_named(server, monkeypatch):
    monkeypatch.setattr(runs, "PATIENCE_SECONDS", 0)
    with pytest.warns(DatSparkWarning) as warned, Run.start("learn").active() as run:
        server.is_down = lambda: True
    assert f"{run.id} is left as RUNNING" in str(warned[-1].message)


def test_a_crossed_limit_is_a_finished_run(server):
    with pytest.raises(ThresholdError), Run.start("stream").active() as run:
        raise ThresholdError("far")
    stored = connect().get_run(run.id)
    assert (stored.info.status, stored.data.tags["alert"]) == ("FINISHED", "far")


def test_a_run_gets_no_text_of_the_corpus(server, source, tmp_path):
    private = [["Zebedee", "wrote", "to", "Quirinal", "."]] * 40
    with pytest.raises(ThresholdError, match="target_tokens_unknown") as crossed:
        dat_spark.measure_divergence(
            source,
            private,
            output=tmp_path / "for anna.smith@example.com",
            fail_above="target_tokens_unknown=0.01",
            tracking=True,
            in_process=True,
        )
    assert "Zebedee" in Path(crossed.value.summary["report"]).read_text()
    with pytest.raises(InputError), Run.start("control").active() as failed:  # noqa: PT012
        failed.log_parameters({"never": ["Zebedee"]})
        failed.log_text('{"sentences": 3, "changed_names": ["Zebedee"]}', "summary.json")
        failed.set_alert(ThresholdError("perplexity of pages (Xanthippe) against usual is 9"))
        raise InputError("line 3: 'Zebedee' is no label")

    logged = {}
    for id in (crossed.value.summary["run_id"], failed.id):
        logged[id] = str(connect().get_run(id).to_dictionary())
        files = Path(connect().download_artifacts(id, "")).iterdir()
        logged |= {f"{id}/{file.name}": file.read_text("latin-1") for file in files}
    assert {Path(name).name for name in logged} >= {"report.html", "summary.json"}
    assert not re.findall("Zebedee|Quirinal|Xanthippe|anna.smith", str(logged))


def test_the_experiment_by_id_and_names_that_differ(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", chosen := connect().create_experiment("chosen"))
    for _ in range(2):
        Run.start("tag").log_input("input", "s3://bucket/genes/human.conll", "0")
    names = {run.info.run_name for run in connect().search_runs([chosen])}
    assert [name[:-7] for name in names] == ["tag genes/human.conll"] * 2


def test_on_databricks_an_experiment_has_an_absolute_path():
    client = SimpleNamespace(
        tracking_uri="databricks", get_experiment_by_name=lambda _: None, create_experiment=str
    )
    assert runs._experiment_id(client, None) == "/Shared/dat-spark"
    assert runs._experiment_id(client, "/Users/me/genes") == "/Users/me/genes"
