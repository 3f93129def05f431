"""A model knows the frozen model that it was learned with."""

from dataclasses import replace
from pathlib import Path

import pytest

import dat_spark
from dat_spark.errors import DatSparkWarning
from tests.english import Capitals, capitals, mixed

TEXT = mixed(300)


def nothing(sentences):
    return [["O"] * len(words) for words in sentences]


@pytest.fixture(scope="module")
def repair():
    return dat_spark.learn(None, TEXT, tagger=capitals)


def test_another_tagger_gets_none_of_the_first_one_s_answers(repair):
    with pytest.warns(DatSparkWarning, match="learned with another frozen model than nothing"):
        assert len(dat_spark.tag(repair, TEXT, nothing, entities=True)) == 0


@pytest.mark.filterwarnings("error")
def test_the_same_tagger_is_known_by_any_name(repair):
    found = [dat_spark.tag(repair, TEXT, name) for name in (Capitals(), "tests.english:capitals")]
    assert found[0] == found[1]


def test_a_model_of_release_2_checks_the_labels():
    model = dat_spark.load(Path(__file__).parents[1] / "fixtures/v2/repair-model")
    with pytest.warns(DatSparkWarning, match="gives LOC, PER, and this one gives no entity"):
        assert len(dat_spark.tag(model, TEXT, nothing, entities=True)) == 0


def test_the_temperature_is_the_model_s(unchanged, english):
    def confidence(model):
        return dat_spark.tag(model, [["We", "met", "Ann"]], english, entities=True)["confidence"][
            0
        ].as_py()

    warmer = unchanged.with_tables(
        prediction=replace(unchanged.prediction, temperature=6.0).to_table()
    )
    assert confidence(warmer) < confidence(unchanged) - 0.05
