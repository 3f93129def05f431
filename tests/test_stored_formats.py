"""What a release stored must open in every later one. A fixture is never written again."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.frozen.crf import Crf
from tests.english import capitals, german

V1 = Path(__file__).parent / "fixtures" / "v1"
ANSWERS = json.loads((V1 / "answers.json").read_text())
LATER = {
    f"{version}/{name}": expected
    for version in ("v2", "v3")
    for name, expected in json.loads((V1.with_name(version) / "answers.json").read_text()).items()
}
# Release 3 made a model with each of its features, and this file holds what they answered.
V3 = V1.with_name("v3")
FEATURES = json.loads((V3 / "feature-answers.json").read_text())
# All languages now write the English model's name for a type, as the changelog says.
FEATURES["languages-model"] = json.loads(
    json.dumps(FEATURES["languages-model"]).replace("PERSON", "PER")
)


class NameList:
    """A frozen model that knows some names, in any letter case, and has no probabilities."""

    def __init__(self, identity, **names):
        self.identity = identity
        self.types = {name: kind for kind, own in names.items() for name in own.split()}

    def __call__(self, sentences):
        return [list(map(self._label, words)) for words in sentences]

    def _label(self, word):
        return f"B-{self.types[word.lower()]}" if word.lower() in self.types else "O"


STAFF = NameList("staff", PERSON="anna boris carla dmitri zed", GPE="paris oslo", ORG="government")
TAGGERS = {
    "capitals": capitals,
    "crf": Crf.load(V1 / "crf"),
    "two": [capitals, STAFF],
    "two and an idle one": [capitals, NameList("idle"), STAFF],
    "by language": {"en": capitals, "de": german},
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
    tagger = TAGGERS[expected["tagger"]]
    rows = dat_spark.tag(model, [line.split() for line in expected["sentences"]], tagger)
    for column in ("translation", "predicted_labels"):
        assert list(map(" ".join, rows[column].to_pylist())) == expected[column]
    if "texts" in expected:
        found = dat_spark.tag(model, pa.table({"text": expected["texts"]}), tagger, entities=True)
        assert found.select(["text", "label"]).to_pylist() == expected["entities"]


@pytest.fixture(scope="module", params=["as stored", "saved again"])
def opened(request, tmp_path_factory):
    """Opens a model of release 3. What is converted at load must also survive saving."""

    def open_model(name):
        model = dat_spark.load(V3 / name)
        if request.param == "saved again":
            # Some were saved again when format 4 was new, and so are its fixtures.
            if not (path := V1.with_name("v4") / name).exists():
                model.save(path := tmp_path_factory.mktemp(name) / "model")
            model = dat_spark.load(path)
        return model

    return open_model


@pytest.mark.parametrize("name", FEATURES)
def test_each_feature_of_release_3_tags_tokens_as_it_did(opened, name):
    model, expected = opened(name), FEATURES[name]
    assert model.id == expected["id"]
    sentences = [line.split() for line in expected["sentences"]]
    rows = dat_spark.tag(model, sentences, TAGGERS[expected["tagger"]])
    for column in ("translation", "predicted_labels"):
        assert list(map(" ".join, rows[column].to_pylist())) == expected[column]


@pytest.mark.parametrize("name", FEATURES)
def test_each_feature_of_release_3_tags_raw_text_as_it_did(opened, name):
    expected = FEATURES[name]
    texts = pa.table({"text": expected["texts"]})
    found = dat_spark.tag(opened(name), texts, TAGGERS[expected["tagger"]], entities=True)
    assert found.select(list(expected["entities"][0])).to_pylist() == expected["entities"]
    assert found["confidence"].to_pylist() == pytest.approx(expected["confidence"], abs=0.02)


@pytest.mark.parametrize("name", FEATURES)
def test_what_release_3_redacted_stays_hidden(opened, name):
    """A later release may hide more, but it must not hide the whole text."""
    expected = FEATURES[name]
    texts, tagger = pa.table({"text": expected["texts"]}), TAGGERS[expected["tagger"]]
    rows = dat_spark.redact(opened(name), texts, tagger, expected["redacted_types"]).to_pylist()
    for text, before, row in zip(expected["texts"], expected["hidden"], rows, strict=True):
        hidden = {place for span in row["hidden"] for place in range(span["start"], span["end"])}
        shown = [text[a:b] for a, b in before if not hidden.issuperset(range(a, b))]
        # Release 3 took these words for persons.
        assert set(shown) <= {"oslo", "Paris", "weather"}
        assert len(hidden) < len(text) * 0.7


@pytest.mark.parametrize("name", FEATURES)
def test_what_the_user_stated_in_release_3_is_kept(opened, name):
    model, expected = opened(name), FEATURES[name]
    for stated in ("answers", "patterns", "control"):
        assert getattr(model, stated).to_pylist() == expected[stated]
