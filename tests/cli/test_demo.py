import json
from pathlib import Path

from mlflow import MlflowClient

import dat_spark

PRETRAINED = "dat_spark.workflows.demo._PRETRAINED"
NOT_INSTALLED = "xx_absent_web_sm"


def test_the_demo_shows_entities_a_score_a_redaction_and_its_files(cli, monkeypatch):
    monkeypatch.setattr(PRETRAINED, (NOT_INSTALLED, "tests.english:capitals"))
    result = cli("demo", "--keep=demo", "--in-process")
    assert result.returncode == 0, result.stderr
    assert "alone     Thanks to [Priya PER] at your" in result.stdout
    assert "redacted  Thanks to [PERSON] at your" in result.stdout
    assert "Before -> after adaptation" in result.stdout
    assert "model-labelled" in result.stderr
    assert "report: demo/report.html" in result.stderr
    assert Path("demo/report.html").exists()
    assert dat_spark.load("demo/model").settings.method == "repair"
    run = MlflowClient().get_run(result.stderr.partition("run id: ")[2].split()[0])
    assert {"f1_before", "f1_after"} <= run.data.metrics.keys()
    assert cli("demo", "--keep=demo").returncode == 5


def test_with_no_pretrained_model_the_demo_says_so_and_still_runs(cli, spark, monkeypatch):
    monkeypatch.setattr(PRETRAINED, (NOT_INSTALLED,))
    result = cli("demo", "--keep=demo", "--no-tracking", "--json")
    assert result.returncode == 0, result.stderr
    assert "With no pretrained model" in result.stderr
    summary = json.loads(result.stdout)
    assert (summary["data"], summary["gain_low"] > 0) == ("synthetic", True)
    assert any("[GENE]" in example["redacted"] for example in summary["examples"])
