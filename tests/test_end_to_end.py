"""A model's life against a real MLflow server: compare, promote, serve, stream, roll back."""

import json
import os
import sys
from pathlib import Path

import pytest
import requests
from deltalake import DeltaTable

import dat_spark
from dat_spark.corpus.writers import rendered
from dat_spark.frozen.crf import Crf
from dat_spark.tracking.client import connect
from tests.served import library_entities
from tests.services.processes import HOST, free_ports, running

MLFLOW = [sys.executable, "-m", "mlflow"]
ALIAS = "models:/genes@production"
MALFORMED = {
    '{"inputs": [{"tokens": ': "JSON",
    '{"sentences": []}': "dataframe_records",
    '{"dataframe_records": [{"words": ["a"]}]}': "a row needs `tokens`",
    '{"dataframe_records": [{"tokens": "a b"}]}': "Expected data to be list",
}


@pytest.fixture
def tracking_server(cli, tmp_path, monkeypatch):
    # Each upload would send our 500 files, a request each. tests/tracking/ checks that they travel.
    marker = Path(dat_spark.__file__).with_name("py.typed")
    monkeypatch.setattr("dat_spark.tracking.pyfunc._PACKAGE", marker)
    (port,) = free_ports(1)
    command = [*MLFLOW, "server", "--host", HOST, "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{tmp_path}/mlflow.db"]
    with running(
        command, tmp_path / "server.log", port, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{HOST}:{port}")
        yield


def test_compare_promote_serve_stream_and_roll_back(
    tracking_server, cli, spark, source, target, tmp_path
):
    def run(*arguments):
        result = cli(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def stream(name, sentences):
        Path(f"landing/{name}.jsonl").write_bytes(
            rendered(sentences.select(["tokens"]), "jsonl", [])
        )
        places = ["--input", "landing", "--output", "crawl", "--checkpoint", "checkpoint"]
        run("stream", "--model", ALIAS, *places, "--once", "--settle-seconds", 0)
        rows = DeltaTable("crawl/sentences").to_pyarrow_table().to_pylist()
        return [row for row in rows if f"{name}.jsonl" in row["document_id"]]

    for name, corpus in (("source", source), ("target", target)):
        Path(f"{name}.conll").write_bytes(rendered(corpus, "conll", ["tokens", "labels"]))
    Path("landing").mkdir()
    sentences = target["tokens"][:30].to_pylist()

    # The first model in production has seen hardly any of the target.
    dat_spark.learn(source, target[:5], method="paper", top_k="all").save("first")
    Crf.train(source).save("crf")
    first = run("register", "--model", "first", "--name", "genes@production", "--tagger", "crf")

    compare = ["compare", "--source", "source.conll", "--input", "target.conll", "--in-process"]
    compare += ["--grid", "method=pooled,paper", "--grid", "top_k=all", "--overwrite"]
    compare += ["--output", "compared", "--promote", "genes@production"]
    assert "serves entities" in cli(*compare).stderr
    compare += ["--tagger", "crf"]
    compared = run(*compare)
    assert compared["promoted"] == "models:/genes/2"
    winner = dat_spark.Model.load(compared["ranking"][0]["model"])
    parent = connect().get_run(compared["run_id"])
    children = connect().search_runs(
        [parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
    )
    assert {child.info.run_name: child.data.metrics["f1"] for child in children} == {
        standing["name"]: standing["score"] for standing in compared["ranking"]
    }
    assert dat_spark.load(f"runs:/{compared['ranking'][0]['run_id']}/model").id == winner.id
    assert run(*compare)["decision"].endswith("no model beats models:/genes/2")

    (port,) = free_ports(1)
    serve = [*MLFLOW, "models", "serve", "-m", ALIAS, "--env-manager", "local"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with running([*serve, "--host", HOST, "--port", port], tmp_path / "serve.log", port, PATH=path):

        def post(body):
            headers = {"Content-Type": "application/json"}
            url = f"http://{HOST}:{port}/invocations"
            return requests.post(url, body, headers=headers, timeout=120)

        for body, cause in MALFORMED.items():
            refusal = post(body)
            assert refusal.status_code == 400
            assert cause in refusal.json()["message"]
        for rows in [{"tokens": s} for s in sentences], [{"text": " ".join(s)} for s in sentences]:
            answers = post(json.dumps({"dataframe_records": rows})).json()["predictions"]
            assert [answer["translation"] for answer in answers] == winner.translate(sentences)
            assert {answer["model_id"] for answer in answers} == {winner.id}
        document = "\n\n".join(map(" ".join, sentences))
        for column, value in ("text", document), ("tokens", sentences[0]):
            rows = [{"id": 7, column: value}, {column: value}]
            answers = post(json.dumps({"dataframe_records": rows})).json()["predictions"]
            assert [answer["id"] for answer in answers] == ["7", None]
            assert answers[0]["entities"] == library_entities(winner, "crf", column, value) != []

    landed = stream("monday", target[:30])
    assert {row["model_id"] for row in landed} == {winner.id}
    assert sorted(row["translation"] for row in landed) == sorted(winner.translate(sentences))

    assert run("rollback", "--name", "genes@production")["to_version"] == 1
    assert {row["model_id"] for row in stream("tuesday", target[30:60])} == {first["model_id"]}
