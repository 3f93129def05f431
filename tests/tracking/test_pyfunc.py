import json
import subprocess
import sys

import mlflow.pyfunc
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from pyspark.sql.functions import struct

import dat_spark
from dat_spark.tracking.pyfunc import save_pyfunc
from tests.served import saved_compiled

SENTENCES = [["mutations", "in", "the", "liver", "."], [], ["β", "😀"]]


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    return saved_compiled(model, tmp_path_factory.mktemp("pyfunc") / "model")


@pytest.fixture
def loaded(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return mlflow.pyfunc.load_model(folder)


def test_it_is_code_with_a_signature_an_example_and_requirements(folder, loaded):
    assert not list(folder.rglob("*.pkl"))
    assert loaded.metadata.get_input_schema().input_names() == ["tokens", "text"]
    assert len(loaded.predict(loaded.input_example)) == 1
    requirements = (folder / "requirements.txt").read_text()
    assert "numba==" in requirements
    assert "spark" not in requirements


def test_tokens_and_text_are_answered_row_for_row(loaded, model):
    texts = ["mutations in the liver.", "", None]
    rows = pd.DataFrame({"tokens": [*SENTENCES, None, None, None], "text": [None] * 3 + texts})
    answer = loaded.predict(rows)
    sentences = [*SENTENCES, SENTENCES[0], [], None]
    assert list(answer["tokens"]) == sentences
    assert list(answer["translation"]) == model.translate(sentences) != sentences
    assert set(answer["model_id"]) == {model.id}


@pytest.mark.parametrize(
    "row", [{"words": ["a"]}, {"tokens": "a b"}, {"tokens": [1]}, {"text": "\ud800"}]
)
def test_a_bad_row_is_the_callers_fault(loaded, row):
    with pytest.raises(MlflowException) as failure:
        loaded.predict(pd.DataFrame([row]))
    assert failure.value.get_http_status_code() == 400


def test_spark_udf(spark, folder, model, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    rows = [(words, " ".join(words)) for words in SENTENCES]
    frame = spark.createDataFrame(rows, "tokens array<string>, text string").coalesce(1)
    translate = mlflow.pyfunc.spark_udf(spark, str(folder))
    found = frame.select(translate("tokens"), translate(struct("text"))).collect()
    expected = [[words, words] for words in model.translate(SENTENCES)]
    assert [[answer.translation for answer in row] for row in found] == expected


@pytest.mark.slow
def test_its_requirements_are_enough(source, target, model, tmp_path):
    def run(*arguments):
        return subprocess.run(arguments, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    models = {"paper": model, "pooled": dat_spark.learn(source, target)}
    models["online"] = dat_spark.learn(source)
    for name, learned in models.items():
        save_pyfunc(learned, tmp_path / name)
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--quiet", "--no-compile", "-r", "paper/requirements.txt")
    sentences = target["tokens"][:20].to_pylist()
    script = (
        "import json, sys, mlflow.pyfunc, pandas\n"
        "rows = pandas.DataFrame({'tokens': json.loads(sys.argv[2])})\n"
        "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(rows)['translation'].to_json())"
    )
    for name, learned in models.items():
        answer = json.loads(run("env/bin/python", "-I", "-c", script, name, json.dumps(sentences)))
        assert list(answer.values()) == learned.translate(sentences)
