"""A model knows the frozen model that it was learned with."""

from dataclasses import replace
from pathlib import Path

import pytest

import dat_spark
from dat_spark.errors import ConfigError, DatSparkError, DatSparkWarning
from dat_spark.frozen.crf import Crf
from tests.english import Capitals, capitals, german, mixed

TEXT = mixed(300)


def nothing(sentences):
    return [["O"] * len(words) for words in sentences]


@pytest.fixture(scope="module")
def repair():
    return dat_spark.learn(target=TEXT, tagger=capitals)


def test_another_tagger_gets_none_of_the_first_one_s_answers(repair):
    with pytest.warns(DatSparkWarning, match="learned with another frozen model than nothing"):
        assert len(dat_spark.tag(repair, TEXT, nothing, entities=True)) == 0


@pytest.mark.filterwarnings("error")
def test_the_same_tagger_is_known_by_any_name(repair):
    found = [dat_spark.tag(repair, TEXT, name) for name in (Capitals(), "tests.english:capitals")]
    assert found[0] == found[1]


def test_a_model_of_release_2_checks_the_labels():
    model = dat_spark.load(Path(__file__).parents[1] / "fixtures/v2/repair-model")
    with pytest.warns(DatSparkWarning, match="gives LOC, PER, and this one gives PERSON"):
        labels = dat_spark.tag(model, TEXT, german, entities=True)["label"]
    assert set(labels.to_pylist()) == {"PERSON"}


def test_another_tagger_is_refused_where_labels_would_be_lost():
    model = dat_spark.learn(target=TEXT, tagger=capitals, labelled=TEXT[:40])
    with pytest.raises(ConfigError, match="what its labels taught would be lost"):
        dat_spark.tag(model, TEXT, nothing)


def test_a_model_remembers_a_frozen_model_that_was_given_by_name(tmp_path):
    Crf.train(TEXT[:100], quick=True).save(tmp_path / "crf")
    dat_spark.learn(target=TEXT, tagger=tmp_path / "crf", model=tmp_path / "model")
    expected = dat_spark.tag(tmp_path / "model", TEXT, tmp_path / "crf")
    assert dat_spark.tag(tmp_path / "model", TEXT) == expected
    assert dat_spark.pipeline(tmp_path / "model")("We met Anna.")[0]["text"] == "Anna"


@pytest.mark.parametrize("spec", [None, "python:os:getcwd", "spacy:os"])
def test_a_model_never_names_code_to_run(repair, spec):
    model = replace(repair, frozen=(replace(repair.frozen[0], spec=spec),))
    with pytest.raises(DatSparkError, match="`tagger`"):
        dat_spark.tag(model, TEXT)


def test_the_temperature_is_the_model_s(unchanged, english):
    def confidence(model):
        return dat_spark.tag(model, [["We", "met", "Ann"]], english, entities=True)["confidence"][
            0
        ].as_py()

    warmer = replace(unchanged, temperature=6.0)
    assert confidence(warmer) < confidence(unchanged) - 0.05
