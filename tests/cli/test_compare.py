import json
from pathlib import Path

import pytest

import dat_spark
from dat_spark.corpus.writers import rendered

COMPARE = ["compare", "--source", "source.conll", "--output", "out", "--no-tracking"]


@pytest.fixture(autouse=True)
def _corpora(cli, source, target):
    for name, corpus in (("source", source), ("target", target)):
        Path(f"{name}.conll").write_bytes(rendered(corpus, "conll", ["tokens", "labels"]))
    Path("bare.conll").write_bytes(rendered(target, "conll", ["tokens"]))


@pytest.mark.versions
def test_spark_ranks_a_grid_as_one_process_does(cli, spark, model_path):
    Path("never.csv").write_text("word\nliver\n")
    flags = ["--input", "target.conll", "--grid", "beam=5", "--model", f"old={model_path}"]
    flags += ["--never", "never.csv", "--json", "--overwrite"]
    results = [cli(*COMPARE, *flags, *engine) for engine in (["--in-process"], [])]
    assert [result.returncode for result in results] == [0, 0], results
    here, there = (json.loads(result.stdout)["ranking"] for result in results)
    assert [(s["name"], s["score"], s["gain"]) for s in here] == [
        (s["name"], s["score"], s["gain"]) for s in there
    ]
    learned = dat_spark.load("out/models/beam-5")
    assert learned.id in {standing["model_id"] for standing in there}
    assert learned.control["word"].to_pylist() == ["liver"]


@pytest.mark.parametrize("corpus", ["target.conll", "bare.conll"])
def test_terminal_and_page_say_what_the_order_rests_on(cli, model, corpus):
    model.controlled(force={"the": "<script>"}).save("model")
    result = cli(*COMPARE, "--input", corpus, "--model", "<b>$x$=model", "--in-process")
    page = Path("out/report.html").read_text()
    for shown in result.stdout + result.stderr, page:
        assert ("no gold labels" in shown) == ("p = " not in shown) == (corpus == "bare.conll")
    assert "&lt;script&gt;" in page
    assert "&lt;b&gt;$x$" in page
    assert "<script>" not in page
    assert page.count('<img src="data:image/svg+xml') == page.count("<img") > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "name models with --model"),
        (["--grid", "beam"], "write a setting and its values"),
        (["--grid", "bean=5"], "'bean' is not a setting"),
        (["--grid", "beam=5,0"], "beam is '0'"),
        (["--model", "m", "--target", "bare.conll"], "are for the models of a --grid"),
        (["--model", "m", "--promote", "a@b"], "--promote needs MLflow"),
        (["--model", "m", "--promote", "genes", "--tracking"], "has no alias"),
    ],
)
def test_a_mistake_is_named_before_any_work(cli, flags, message):
    result = cli(*COMPARE, "--input", "target.conll", *flags)
    assert result.returncode == 2
    assert message in result.stderr
