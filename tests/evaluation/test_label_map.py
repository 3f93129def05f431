import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import ConfigError, DatSparkWarning, InputError

WORDS = ["Mary", "Holt", "saw", "Oslo", "today", "."]
GOLD = pa.table(
    {"tokens": [WORDS], "labels": [["B-PER", "I-PER", "O", "B-LOC", "O", "O"]], "before": [1]}
)


def giving(text):
    return lambda sentences: [text.split()] * len(sentences)


SPACY = giving("B-PERSON I-PERSON O B-GPE B-DATE O")


@pytest.mark.parametrize(
    "labels",
    [
        "PER PER O LOC O O",
        "B_PER I_PER O B_LOC O O",
        "PER-B PER-I O LOC-B O O",
        "b-per i-per o b-loc o o",
        "B-PER E-PER 0 S-LOC 0 0",
    ],
)
def test_a_perfect_tagger_of_any_scheme_scores_100(model, labels):
    assert dat_spark.evaluate(None, GOLD, giving(labels)).after.f1 == 100
    [entities] = dat_spark.tag(model, GOLD, giving(labels))["entities"].to_pylist()
    assert [entity["text"] for entity in entities] == ["Mary Holt", "Oslo"]


def test_a_tagger_that_finds_nothing_scores_0():
    assert dat_spark.evaluate(None, GOLD, giving("O O O O O O")).before.f1 == 0


def test_types_that_the_gold_lacks_are_reported_apart():
    result = dat_spark.evaluate(None, GOLD, SPACY, label_map={"PERSON": "PER", "GPE": "LOC"})
    assert (result.after.f1, result.unscored) == (100, {"DATE": 1})


def test_only_the_named_types_are_scored():
    result = dat_spark.evaluate(None, GOLD, SPACY, label_map="person=PER", types=["per"])
    assert (result.after.f1, result.after.support) == (100, 1)
    with pytest.raises(ConfigError, match=r"ORG.*LOC, PER"):
        dat_spark.evaluate(None, GOLD, SPACY, types="ORG")


def test_usual_names_meet_with_no_label_map(model):
    result = dat_spark.evaluate(None, GOLD, SPACY)
    assert (result.after.f1, result.unscored) == (100, {"DATE": 1})
    assert dat_spark.compare({"one": model}, GOLD, SPACY).leader.score == 100
    # Neither side takes a lake for a country, and the user's own map is not added to.
    fine = pa.table({"tokens": [WORDS], "labels": [["O", "O", "O", "B-GPE", "O", "O"]]})
    assert dat_spark.evaluate(None, fine, giving("O O O B-GPE B-LOC O")).after.f1 == 100
    both = giving("B-PER I-PER O B-GPE B-FAC O")
    assert dat_spark.evaluate(None, GOLD, both, label_map="GPE=LOC").after.f1 == 100


def test_no_shared_type_is_an_error_with_both_sets(model):
    other = giving("B-HUMAN I-HUMAN O B-CITY B-DATE O")
    with pytest.raises(InputError, match=r"LOC, PER.*CITY, DATE, HUMAN.*label_map"):
        dat_spark.evaluate(None, GOLD, other)
    with pytest.raises(InputError, match="share no type"):
        dat_spark.compare({"one": model}, GOLD, other)
    with pytest.warns(DatSparkWarning, match=r"never gives PER.*HUMAN"):
        dat_spark.evaluate(None, GOLD, other, label_map=["CITY=LOC"])


def test_numbered_labels_get_a_message_or_their_names():
    numbered = giving("LABEL_1 LABEL_1 LABEL_0 LABEL_2 LABEL_0 LABEL_0")
    with pytest.raises(InputError, match="numbers with no known meaning"):
        dat_spark.evaluate(None, GOLD, numbered)
    names = "LABEL_0=O,LABEL_1=I-PER,LABEL_2=B-LOC"
    assert dat_spark.evaluate(None, GOLD, numbered, label_map=names).after.f1 == 100
