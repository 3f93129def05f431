"""The jobs as functions: the forms of their inputs and results, their options and their engine."""

import csv
import json
import logging
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dat_spark
from dat_spark._util import progress
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import Plan
from dat_spark.errors import ConfigError, DatSparkError, OutputError
from dat_spark.frozen.crf import Crf
from dat_spark.workflows.runtime import job as job_module
from tests.archives import json_lines

TEXTS = ["😀 Anna met Bob. Nobody came.", '=HYPERLINK("x") wrote Carl', "nothing here"]


def capitals(sentences):
    return [["B-NAME" if w[0] in "ABC=" else "O" for w in words] for words in sentences]


def test_pandas_goes_in_and_comes_out_only_when_asked(model):
    frame = pd.DataFrame({"text": TEXTS}, index=pd.Index([7, 8, 9], name="ticket"))
    table = dat_spark.translate(model, frame)
    assert isinstance(table, pa.Table)
    assert table["ticket"].to_pylist() == [7, 7, 8, 9]
    assert dat_spark.translate(model, frame["text"], pandas=True).equals(table.to_pandas())


def test_errors_name_keywords_in_the_library_and_flags_in_a_command(cli, model, model_path):
    Path("in.jsonl").write_text(json_lines(range(2)))
    assert dat_spark.translate(model_path, "in.jsonl", output="out")["sentences"] == 2
    with pytest.raises(OutputError, match="pass `overwrite=True`"):
        dat_spark.translate(model, "in.jsonl", output="out")
    result = cli("translate", "--model", model_path, "--input=in.jsonl", "--output=out")
    assert "pass --overwrite" in result.stderr
    with pytest.raises(ConfigError, match="did you mean 'min_confidence'"):
        dat_spark.learn([["a"]], min_confidense=0.5)


def test_compare_takes_a_spec_and_gives_back_the_models_of_a_grid(model, source, target, tmp_path):
    Crf.train(source).save(tmp_path / "crf")
    grid = {"method": ["paper"], "top_k": ["all"], "iterations": [1]}
    ranking = dat_spark.compare({"mine": model}, target, str(tmp_path / "crf"), source, grid=grid)
    assert ranking["mine"].score == dat_spark.evaluate(model, target, tmp_path / "crf").after.f1
    assert [own.settings.iterations for own in ranking.models.values()] == [15, 1]


def test_a_row_for_each_entity(model, tmp_path):
    rows = pa.table({"text": TEXTS, "url": ["a", "b", "c"], "end": ["x", "y", "z"]})
    found = dat_spark.tag(model, rows, capitals, entities=True).to_pylist()
    assert [(e["text"], e["url"], e["input_end"]) for e in found] == [
        ("Anna", "a", "x"),
        ("Bob", "a", "x"),
        ("=", "b", "y"),
        ("Carl", "b", "y"),
    ]
    assert all(TEXTS["ab".index(e["url"])][e["start"] : e["end"]] == e["text"] for e in found)
    summary = dat_spark.tag(model, rows, capitals, entities=True, output=tmp_path / "out")
    assert (summary["sentences"], pq.read_table(tmp_path / "out").to_pylist()) == (4, found)
    with pytest.raises(ConfigError, match="CoNLL has a row for each token"):
        dat_spark.tag(model, rows, capitals, entities=True, output=tmp_path / "out.conll")


@pytest.mark.parametrize("entities", [True, False])
def test_no_cell_of_a_csv_file_is_a_formula(entities, model, tmp_path):
    rows = pa.table({"text": TEXTS, "@note": ["\t=1+1", "-2\r\n@x", None], "score": [-1.5, 2, 3]})
    dat_spark.tag(model, rows, capitals, entities=entities, output=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *lines = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    texts = [cell for line in [header, *lines] for cell in line if isinstance(cell, str)]
    assert not [text for text in texts if text.lstrip().startswith(("=", "+", "-", "@"))]
    assert {"'-2\r\n@x", f"'{TEXTS[1]}", "😀 Anna met Bob."} <= set(texts)
    assert (len(lines), lines[0][header.index("score")]) == (4, -1.5)


def test_a_small_input_needs_no_java_unless_a_master_is_named(program, model_path, tmp_path):
    (tmp_path / "in.jsonl").write_text(json_lines(range(10)))
    command = ("translate", "--model", model_path, "--input=in.jsonl", "--no-tracking", "--json")
    result = program(*command, "--output=out", JAVA_HOME="/nowhere")
    assert json.loads(result.stdout)["sentences"] == 10
    assert "The input is small" in result.stderr
    assert (
        program(*command, "--output=b", "--master=local[1]", JAVA_HOME="/nowhere").returncode == 6
    )


def test_a_long_pass_reports_the_time_left(model, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0)
    (tmp_path / "in.jsonl").write_text(json_lines(range(100_000)))
    with caplog.at_level(logging.INFO, "dat_spark"):
        dat_spark.translate(model, tmp_path / "in.jsonl", output=tmp_path / "out")
    shares = list(map(int, re.findall(r"The input: (\d+)% done, about \d+ s left", caplog.text)))
    assert len(shares) > 1
    assert shares == sorted(shares)
    assert [progress.duration(s) for s in (0.2, 600, 7_300)] == ["1 s", "10 min", "2 h 2 min"]


def test_a_long_stage_of_spark_reports_the_time_left(spark, caplog, monkeypatch):
    import time

    from dat_spark.spark.session import progress_reported

    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0.5)
    with caplog.at_level(logging.INFO, "dat_spark"), progress_reported(spark):
        spark.sparkContext.parallelize(range(12), 12).foreach(lambda _: time.sleep(0.4))
    assert re.search(r"stage \d+: \d+% done, about \d+ s left", caplog.text)


def test_on_spark_the_driver_leaves_many_files_to_the_executors(
    spark, model, tmp_path, monkeypatch
):
    for number in range(6):
        (tmp_path / f"{number}.jsonl").write_text(json.dumps({"text": "A b.", f"c{number}": 1}))
    columns = Plan.of(tmp_path, ReadOptions()).schema.names
    monkeypatch.setattr(job_module, "_MOST_LOOKS_ON_DRIVER", 5)
    monkeypatch.setattr(job_module, "look_in_process", None)
    rows = dat_spark.translate(model, tmp_path, in_process=False)
    assert (rows.num_rows, rows.column_names[: len(columns)]) == (6, columns)


def test_an_unforeseen_error_in_a_spark_worker_keeps_its_cause(spark):
    from dat_spark.spark.dataset import SparkDataset

    rows = SparkDataset.of(spark.range(1, numPartitions=1))
    with pytest.raises(DatSparkError, match="KeyError: 'é'"):
        rows.map(lambda _: {}["é"], rows.schema).collect()
