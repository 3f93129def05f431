import inspect
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from pyspark.sql.functions import struct

import dat_spark
from dat_spark.errors import ConfigError
from dat_spark.frozen.crf import Crf
from dat_spark.tracking.pyfunc import open_tagger, save_pyfunc, save_tagger
from tests.english import english, mixed
from tests.served import library_entities, saved_compiled
from tests.services.processes import HOST, free_ports, running

MESSAGE = "YESTERDAY WE MET ANNA IN OSLO ."
NEWS = "😀 Angela Merkel flew to Paris. She met Emmanuel Macron there."


@pytest.fixture(scope="module")
def crf(source, tmp_path_factory):
    Crf.train(source).save(path := tmp_path_factory.mktemp("crf") / "crf")
    return str(path)


@pytest.fixture(scope="module")
def folder(model, crf, tmp_path_factory):
    return saved_compiled(model, tmp_path_factory.mktemp("pyfunc") / "model", crf)


@pytest.fixture
def loaded(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return mlflow.pyfunc.load_model(folder)


@pytest.fixture(scope="module")
def document(target):
    sentences = [" ".join(words) for words in target["tokens"][:6].to_pylist()]
    return "😀 " + "\n\n".join(sentences)


def test_a_document_is_split_and_its_entities_are_the_librarys(loaded, model, crf, document):
    rows = pd.DataFrame({"id": ["a", "b", None], "text": [document, "", None]})
    first, empty, null = loaded.predict(rows).to_dict("records")
    assert first["entities"] == library_entities(model, crf, "text", document) != []
    assert all(document[e["start"] : e["end"]] == e["text"] for e in first["entities"])
    spans = [document[sentence["start"] : sentence["end"]] for sentence in first["sentences"]]
    assert spans == document.split("\n\n")
    assert [row["id"] for row in (first, empty, null)] == ["a", "b", None]
    assert (empty["entities"], empty["tokens"]) == ([], [])
    assert (null["entities"], null["tokens"]) == ([], None)


def test_release_1s_request_gets_its_answer_too(loaded, model, crf, target):
    sentences = [*target["tokens"][:5].to_pylist(), []]
    answer = loaded.predict(pd.DataFrame({"tokens": sentences}))
    assert list(answer["translation"]) == model.translate(sentences)
    assert list(answer["entities"]) == [
        library_entities(model, crf, "tokens", s) for s in sentences
    ]


@pytest.mark.parametrize("row", [{"id": "a"}, {"tokens": ["a"] * 10_001}, {"text": "\ud800"}])
def test_a_bad_row_is_the_callers_fault(loaded, row):
    with pytest.raises(MlflowException) as failure:
        loaded.predict(pd.DataFrame([row]))
    assert failure.value.get_http_status_code() == 400


def test_spark_udf_gives_the_entities(spark, folder, model, crf, document, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    words = document.split("\n\n")[1].split()
    rows = [(2**53 + 1, document, words), (8, "", []), (9, None, None)]
    frame = spark.createDataFrame(rows, "id long, text string, tokens array<string>").coalesce(1)
    tag = mlflow.pyfunc.spark_udf(spark, str(folder))
    (of_text, of_tokens), (empty, _), nulls = frame.select(
        tag(struct("id", "text")), tag("tokens")
    ).collect()
    assert (of_text.id, empty.id, empty.entities) == (str(2**53 + 1), "8", [])
    assert [(null.tokens, null.entities) for null in nulls] == [(None, [])] * 2
    assert of_text.asDict(True)["entities"] == library_entities(model, crf, "text", document)
    assert of_tokens.asDict(True)["entities"] == library_entities(model, crf, "tokens", words)


@pytest.mark.parametrize("tags", [False, True])
def test_it_imports_only_its_requirements(tags, folder, model, tmp_path):
    """Our other dependencies can't be imported here, unless a requirement needs them itself."""
    if not tags:
        folder = saved_compiled(model, tmp_path / "model")

    def names(lines):
        return {re.match(r"[\w.-]+", line)[0].lower() for line in lines if "extra ==" not in line}

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    listed = names((folder / "requirements.txt").read_text().split())
    allowed = listed | names(line for name in listed for line in requires(name) or [])
    absent = (
        (names(project["dependencies"]) | {"torch", "spacy"}) - allowed - {"packaging", "pyyaml"}
    )
    modules = [
        m for m, own in packages_distributions().items() if {o.lower() for o in own} <= absent
    ]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"
        "import mlflow.pyfunc, pandas\n"
        "rows = pandas.DataFrame({'text': ['A b.']})\n"
        "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(rows).to_json())"
    )
    assert "pyspark" in modules
    answer = subprocess.check_output([sys.executable, "-I", "-c", script, folder], cwd=tmp_path)
    assert ("entities" in json.loads(answer)) == tags


def test_a_functions_file_travels_with_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_tagger.py").write_text("def tag(batch): return [['1'] * len(s) for s in batch]")
    save_tagger("my_tagger.py:tag#O,B-X", tmp_path / "logged")
    with pytest.raises(ConfigError, match="not an installed package"):
        save_tagger("my_tagger:tag", tmp_path / "other")
    Path("my_tagger.py").unlink()
    assert open_tagger(tmp_path / "logged")([["a"]]) == [["B-X"]]


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["spacy:{}#ner", "hf:{}", "onnx-int8:{}"])
def test_a_pretrained_model_is_served_from_its_copy(spec, model, tmp_path, request, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = request.getfixturevalue("english" if "spacy" in spec else "distilbert")
    spec = spec.format("en_core_web_sm" if "spacy" in spec else name)
    save_pyfunc(model, folder := tmp_path / "model", spec)
    assert ("torch==" in (folder / "requirements.txt").read_text()) == spec.startswith("hf")
    assert not [*folder.rglob("pytorch_model*"), *folder.rglob("*.pkl")]
    (entities,) = mlflow.pyfunc.load_model(folder).predict(pd.DataFrame({"text": [NEWS]}))[
        "entities"
    ]
    assert entities == library_entities(model, spec, "text", NEWS) != []
    assert all(0 < entity["confidence"] <= 1 for entity in entities)


def test_a_request_chooses_its_threshold_or_redaction(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "frozen.py").write_text(Path(inspect.getfile(english)).read_text())
    spec = f"{tmp_path}/frozen.py:capitals"
    save_pyfunc(dat_spark.learn(None, mixed(90), tagger=spec), tmp_path / "model", spec)
    loaded, rows = mlflow.pyfunc.load_model(tmp_path / "model"), pd.DataFrame({"text": [MESSAGE]})

    def answer(**parameters):
        return loaded.predict(rows, parameters).to_dict("records")[0]

    assert [entity["text"] for entity in answer()["entities"]] == ["ANNA", "OSLO"]
    assert [entity["text"] for entity in answer(threshold="PERSON=1")["entities"]] == ["OSLO"]
    hidden = answer(redact="PERSON", replacement="mask")
    assert hidden["redacted_text"] == MESSAGE.replace("ANNA", "****")
    assert "ANNA" not in str(hidden)


@pytest.mark.slow
def test_a_repair_model_is_served_from_an_environment_of_its_own_requirements(
    tmp_path, request, monkeypatch
):
    request.getfixturevalue("english")
    model = dat_spark.learn(None, mixed(90), tagger="en_core_web_sm")
    save_pyfunc(model, folder := tmp_path / "model", "en_core_web_sm")
    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "env/bin/python"
    subprocess.run([uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run(
        [uv, "pip", "install", "-p", python, "-r", folder / "requirements.txt"], check=True
    )
    text = "WE MET SARAH JOHNSON &amp; FLEW TO PARIS"
    (port,), path = free_ports(1), os.pathsep.join([str(python.parent), os.defpath])
    serve = [python, "-m", "mlflow", "models", "serve", "-m", folder, "--env-manager", "local"]
    monkeypatch.chdir(tmp_path)
    with running([*serve, "--host", HOST, "--port", port], tmp_path / "log", port, PATH=path):
        body, url = {"dataframe_records": [{"text": text}]}, f"http://{HOST}:{port}/invocations"
        (answer,) = requests.post(url, json=body, timeout=120).json()["predictions"]
    expected = dat_spark.pipeline(model, "en_core_web_sm")(text)
    assert [e["text"] for e in answer["entities"]] == [e["text"] for e in expected] != []


def test_only_a_spec_can_be_registered(model):
    with pytest.raises(ConfigError, match="only a SPEC"):
        dat_spark.register(model, "genes", tagger=len, tracking=False)
