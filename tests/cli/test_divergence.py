import csv
import json

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from mlflow import MlflowClient

import dat_spark
from dat_spark.errors import ConfigError, ThresholdError
from dat_spark.workflows.runtime.corpora import folder_of, named_paths

QUICK = ("--in-process", "--no-tracking")
PAIR = ("--source", "news=news.tok", "--target", "crawl=monday.jsonl")


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "news.tok").write_text("the cat sat .\nthe dog ran .\n" * 5)
    for day, word in (("monday", "cat"), ("tuesday", "yak")):
        record = {"tokens": ["the", word, "flew", "."], "host": "=HYPERLINK(1)"}
        (tmp_path / f"{day}.jsonl").write_text(json.dumps(record) + "\n")


def unknown_share(folder):
    rows = pq.read_table(f"{folder}/measures.parquet").to_pylist()
    return next(row["value"] for row in rows if row["measure"] == "target_tokens_unknown")


def test_report_measures_and_tracking(cli, tmp_path, model_path):
    flags = ("--group-by", "host", "--model", model_path, "--in-process", "--json")
    done = cli("divergence", *PAIR, "--output", "out", *flags)
    assert done.returncode == 0, done.stderr
    assert unknown_share("out") == 0.25
    assert "<mark>flew</mark>" in (tmp_path / "out/report.html").read_text()
    groups = {row["group"] for row in csv.DictReader((tmp_path / "out/measures.csv").open())}
    assert groups == {"", "'=HYPERLINK(1)"}
    metrics = MlflowClient().get_run(json.loads(done.stdout)["run_id"]).data.metrics
    assert metrics["target_tokens_unknown/news/crawl"] == 0.25
    assert "perplexity_translated/news/crawl" in metrics
    assert cli("divergence", *PAIR, "--output", "out", *QUICK).returncode == 5


def test_a_crossed_threshold_exits_with_7_after_the_report(cli, tmp_path):
    def run(*limit):
        return cli("divergence", *PAIR, "--output", "out", "--overwrite", *QUICK, *limit)

    assert run("--fail-above", "target_tokens_unknown=0.3").returncode == 0
    crossed = run("--fail-below", "cosine_top_50=0.99")
    assert crossed.returncode == 7
    assert "cosine_top_50 of crawl against news" in crossed.stderr
    assert "Threshold crossed" in (tmp_path / "out/report.html").read_text()


@pytest.mark.versions
def test_daily_runs_keep_a_profile_and_a_history(cli, spark, tmp_path):
    def run(day, at, *flags):
        corpora = ("--source", "news=news.tok", "--target", f"crawl={day}.jsonl")
        kept = ("--profiles", "profiles", "--history", "history", "--at", at, "--no-tracking")
        done = cli("divergence", *corpora, "--output", "out", "--overwrite", *kept, *flags)
        assert done.returncode == 0, done.stderr

    run("monday", "2024-05-06")
    (tmp_path / "monday.jsonl").unlink()
    run("tuesday", "2024-05-07")
    assert unknown_share("out") == 0.5
    assert "Over time" in (tmp_path / "out/report.html").read_text()
    run("tuesday", "2024-05-08", "--cumulative")
    assert unknown_share("out") == 0.375

    rows = DeltaTable(tmp_path / "history").to_pyarrow_table().sort_by("measured_at").to_pylist()
    assert [
        (f"{row['measured_at']:%d %H}", row["value"])
        for row in rows
        if row["measure"] == "target_tokens_unknown"
    ] == [("06 00", 0.25), ("07 00", 0.5)]
    cli("divergence", *PAIR[:2], "--target", "all=profiles/crawl", "--output", "all", *QUICK)
    assert unknown_share("all") == 0.375


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--target", "crawl=tuesday.jsonl"], 2, "two are named 'crawl'"),
        (["--source", "void=void.tok"], 3, "the corpus is empty"),
        (["--group-by", "day"], 2, "can't group by day"),
        (["--cumulative"], 2, "needs --profiles"),
        (["--history", "history"], 2, "--in-process"),
        (["--predictor", "."], 4, "no predictor here"),
    ],
)
def test_mistakes(cli, tmp_path, flags, code, cause):
    (tmp_path / "void.tok").write_text("\n")
    failed = cli("divergence", *PAIR, "--output", "out", *QUICK, *flags)
    assert (failed.returncode, cause in failed.stderr) == (code, True), failed.stderr
    assert not (tmp_path / "out").exists()


def test_names():
    values = ["a=b/day=1", "/data/day=2", "s3://bucket/web.jsonl.gz"]
    assert named_paths(values, "") == {"a": "b/day=1", "day=2": values[1], "web": values[2]}
    assert folder_of("models/", "../x") == "models/%2E%2E%2Fx"
    with pytest.raises(ConfigError, match="write NAME=PATH"):
        named_paths(["a="], "--source")


def test_the_library_takes_tables_and_writes_to_any_store(store, source, target, model):
    def capitals(rows):
        return [["B-X" if word.isupper() else "O" for word in row] for row in rows]

    with pytest.raises(ThresholdError, match="target_tokens_unknown of target") as alert:
        dat_spark.measure_divergence(
            source,
            target,
            output=store / "out",
            profiles=store / "profiles",
            fail_above={"target_tokens_unknown": "2x"},
        )
    assert b"crossed a limit" in store.of(alert.value.summary["report"]).read_bytes()
    stored = dat_spark.measure_divergence(source, {"target": store / "profiles/target"})
    assert stored.drop_columns("group").to_pylist() == alert.value.summary["measures"]
    tagged = dat_spark.measure_divergence(source, target, model=model, tagger=capitals)
    assert "entities_per_token" in tagged["measure"].to_pylist()
