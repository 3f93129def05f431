"""What a release stored must open in every later one. A fixture is never written again."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.frozen.crf import Crf
from tests.english import capitals

V1 = Path(__file__).parent / "fixtures" / "v1"
ANSWERS = json.loads((V1 / "answers.json").read_text())
LATER = {
    f"{version}/{name}": expected
    for version in ("v2", "v3")
    for name, expected in json.loads((V1.with_name(version) / "answers.json").read_text()).items()
}


@pytest.mark.parametrize("name", ANSWERS["models"])
def test_a_stored_model_translates_as_it_did(name):
    model, expected = dat_spark.load(V1 / name), ANSWERS["models"][name]
    assert model.id == expected["id"]
    translated = model.translate([line.split() for line in ANSWERS["sentences"]])
    assert list(map(" ".join, translated)) == expected["translation"] != ANSWERS["sentences"]


def test_a_stored_crf_tags_as_it_did():
    labels = Crf.load(V1 / "crf")([line.split() for line in ANSWERS["sentences"]])
    assert list(map(" ".join, labels)) == ANSWERS["crf"]


@pytest.mark.parametrize("name", LATER)
def test_a_stored_model_tags_as_it_did(name):
    model, expected = dat_spark.load(V1.parent / name), LATER[name]
    assert model.id == expected["id"]
    tagger = {"crf": Crf.load(V1 / "crf"), "capitals": capitals}[expected["tagger"]]
    rows = dat_spark.tag(model, [line.split() for line in expected["sentences"]], tagger)
    for column in ("translation", "predicted_labels"):
        assert list(map(" ".join, rows[column].to_pylist())) == expected[column]
    if "texts" in expected:
        found = dat_spark.tag(model, pa.table({"text": expected["texts"]}), tagger, entities=True)
        assert found.select(["text", "label"]).to_pylist() == expected["entities"]
