import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from mlflow import MlflowClient

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.workflows.output.destination import Output
from tests.archives import json_lines

CONF = Path(__file__).parents[2] / "conf"
QUICK = ("--in-process", "--no-tracking")


@pytest.fixture(autouse=True)
def corpora(source, target, tmp_path):
    for name, corpus in (("source", source), ("target", target)):
        output = Output.of(str(tmp_path / f"{name}.conll"), None)
        output.write(LocalDataset.of(corpus), ["tokens", "labels"])


def summary(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.versions
def test_learn_translate_and_evaluate_on_spark_are_tracked(cli, spark, source, target, tmp_path):
    common = ("--conf", CONF / "local.yaml", "--json")
    settings = {"method": "paper", "top_k": 900, "iterations": 2}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    learned = summary(
        cli("learn", *common, "--source=source.conll", "--target=target.conll", *flags)
    )
    expected = dat_spark.learn(source, target, **settings).translate(target["tokens"].to_pylist())

    written = summary(cli("translate", *common, "--input=target.conll", "--output-format=delta"))
    table = DeltaTable("out/translated").to_pyarrow_table().sort_by("sentence_index")
    assert table["translation"].to_pylist() == expected
    assert set(table["model_id"].to_pylist()) == {learned["model_id"]}
    assert written["rewritten"] == sum(table["rewritten"].to_pylist()) > 0

    scored = summary(cli("evaluate", *common, "--input=out/translated", "--source=source.conll"))
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    assert client.get_run(scored["run_id"]).data.metrics["gain"] == scored["gain"] > 0
    run = client.get_run(learned["run_id"])
    assert (run.info.status, run.data.params["beam"]) == ("FINISHED", "25")
    assert len(run.inputs.dataset_inputs) == 2
    assert [m.step for m in client.get_metric_history(run.info.run_id, "log_likelihood")] == [1, 2]
    assert {a.path for a in client.list_artifacts(run.info.run_id)} == {"model", "summary.json"}


@pytest.mark.parametrize("name", ["out.conll", "out"])
def test_spark_writes_what_one_process_writes(cli, spark, model_path, name):
    command = ("translate", "--model", model_path, "--input=*e*.conll", "--no-tracking")
    assert cli(*command, f"--output=a/{name}").returncode == 0
    assert cli(*command, f"--output=b/{name}", "--in-process").returncode == 0
    read = pq.read_table if name == "out" else lambda path: Path(path).read_text()
    assert read(f"a/{name}") == read(f"b/{name}")
    assert cli(*command, f"--output=a/{name}").returncode == 5


def test_a_bad_record_on_spark_fails_or_is_listed(cli, spark, model_path):
    Path("a.jsonl").write_text(json_lines(range(3)))
    Path("b.jsonl").write_text(json_lines([3]) + "{oops\n" + '{"text": " "}\n')
    command = (
        "translate",
        "--model",
        model_path,
        "--input=*.jsonl",
        "--output=out",
        "--no-tracking",
    )
    failed = cli(*command)
    assert (failed.returncode, "Traceback" in failed.stderr) == (3, False)
    assert "b.jsonl, line 2: not a whole JSON object" in failed.stderr
    assert not list(Path().glob("*out*"))

    assert (
        cli(*command, "--rejected=few", "--max-rejected-share=0.1", "--in-process").returncode == 8
    )
    counts = summary(cli(*command, "--rejected=bad", "--json"))
    assert [counts[f"records_{n}"] for n in ("read", "accepted", "filtered", "rejected")] == [
        6,
        4,
        1,
        1,
    ]
    assert (pq.read_table("bad")["place"].to_pylist(), counts["sentences"]) == ([2], 4)


def test_a_pipe_needs_no_java_and_keeps_its_lines(program, model, model_path):
    lines = [["we", "studied", model.table["target"][0].as_py(), "."], [], ["é"]]
    text = "\r\n".join(map(" ".join, lines))
    result = program("translate", "--model", model_path, stdin=text, JAVA_HOME="/nowhere")
    assert (result.returncode, result.stderr) == (0, "")
    assert [line.split() for line in result.stdout.splitlines()] == model.translate(lines) != lines


def test_conll_in_a_pipe_stays_conll(program, model, model_path, target, tmp_path):
    result = program(
        "translate", "--model", model_path, stdin=(tmp_path / "target.conll").read_text()
    )
    (tmp_path / "out.conll").write_text(result.stdout)
    table = dat_spark.read(tmp_path / "out.conll")
    assert table["tokens"].to_pylist() == model.translate(target["tokens"].to_pylist())
    assert table["labels"].to_pylist() == target["labels"].to_pylist()


def test_inspect_shows_the_table_and_the_snippets(cli, source, target):
    model_path = "model"
    model = dat_spark.learn(source, target, method="paper", min_documents=1, model=model_path)
    assert "P(target | source)" in cli("inspect", "--model", model_path).stdout
    words = next(s for s in target["tokens"].to_pylist() if s[2] == "gene")
    found = summary(cli("inspect", "--model", model_path, "--sentence", " ".join(words), "--json"))
    assert found["translation"] == model.translate([words])[0]
    best = found["candidates"][0]
    assert f"[{words[1]} / {best['source']}]" in best["evidence"][0]
    assert best["source"] in cli("inspect", "--model", model_path, "--word", words[1]).stdout


def test_an_exported_language_model_can_be_imported(cli, model, model_path):
    export = ("inspect", "--model", model_path, "--arpa=lm.arpa")
    assert [cli(*export, *more).returncode for more in ([], [], ["--overwrite"])] == [0, 5, 0]
    flags = ("--method=paper", "--top-k=all", "--language-model=lm.arpa", "--model=m", *QUICK)
    assert cli("learn", "--source=target.conll", "--target=source.conll", *flags).returncode == 0
    assert dat_spark.load("m").language_model.trigrams == model.language_model.trigrams


def test_a_flag_that_can_do_nothing_gets_a_warning(cli, program, model_path):
    piped = program("translate", "--model", model_path, "--rejected=bad.jsonl", stdin="a b\n")
    assert (piped.returncode, "--rejected is for files" in piped.stderr) == (0, True)
    flags = ("--input=target.conll", "--tagger=tests.english:capitals", "--save-tagger=crf")
    assert "--save-tagger saves nothing" in cli("evaluate", *flags, *QUICK).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("learn --source=missing --target=target.conll --model=m", 3, "missing: no such file"),
        ("learn --source=source.conll --model=m --top-k=some", 2, "top_k is 'some'"),
        ("learn --source=source.conll --model=.", 5, "exists already"),
        ("translate --model=missing", 4, "no translation model here"),
    ],
)
def test_a_mistake_gets_one_line_and_its_exit_code(cli, arguments, code, message):
    result = cli(*arguments.split(), "--json")
    assert result.returncode == json.loads(result.stdout)["exit_code"] == code
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_help_and_import_load_nothing_heavy():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    code += "import dat_spark.__main__"
    loaded = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True).split()
    assert "rollback" in loaded
    assert not {"pyspark", "mlflow", "pyarrow", "numpy", "numba"} & set(loaded)
