import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from pyspark.sql.functions import struct

import dat_spark
from dat_spark.errors import ConfigError
from dat_spark.frozen.crf import Crf
from dat_spark.tracking.logged_tagger import open_tagger, save_tagger
from dat_spark.tracking.pyfunc import save_pyfunc
from tests.served import library_entities

NEWS = "😀 Angela Merkel flew to Paris. She met Emmanuel Macron there."


@pytest.fixture(scope="module")
def crf(source, tmp_path_factory):
    Crf.train(source).save(path := tmp_path_factory.mktemp("crf") / "crf")
    return str(path)


@pytest.fixture(scope="module")
def folder(model, crf, tmp_path_factory):
    save_pyfunc(model, path := tmp_path_factory.mktemp("pyfunc") / "model", crf)
    return path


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
    assert (empty["entities"], null["entities"]) == ([], None)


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
    rows = [(2**53 + 1, document, words), (8, "", [])]
    frame = spark.createDataFrame(rows, "id long, text string, tokens array<string>").coalesce(1)
    tag = mlflow.pyfunc.spark_udf(spark, str(folder))
    (of_text, of_tokens), (empty, _) = frame.select(
        tag(struct("id", "text")), tag("tokens")
    ).collect()
    assert (of_text.id, empty.id, empty.entities) == (str(2**53 + 1), "8", [])
    assert of_text.asDict(True)["entities"] == library_entities(model, crf, "text", document)
    assert of_tokens.asDict(True)["entities"] == library_entities(model, crf, "tokens", words)


@pytest.mark.parametrize("tags", [False, True])
def test_it_imports_only_its_requirements(tags, folder, model, tmp_path):
    """Our other dependencies can't be imported here, unless a requirement needs them itself."""
    if not tags:
        save_pyfunc(model, folder := tmp_path / "model")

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


def test_only_a_spec_can_be_registered(model):
    with pytest.raises(ConfigError, match="only a SPEC"):
        dat_spark.register(model, "genes", tagger=len, tracking=False)
