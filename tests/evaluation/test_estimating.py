import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import ConfigError, ThresholdError
from tests.english import PEOPLE, PLACES, capitals, english

USUAL = english(300)
NIGHTS = {"sound": english(200, seed=5), "lower": english(200, 6, str.lower)}


def voting(sentences):
    return capitals(sentences)


def by_list(sentences):
    types = dict.fromkeys(PEOPLE, "B-PERSON") | dict.fromkeys(PLACES, "B-GPE")
    return [[types.get(word.title(), "O") for word in words] for words in sentences]


def estimates(model, tagger=capitals, nights=NIGHTS, **options):
    texts = {name: rows.select(["tokens"]) for name, rows in nights.items()}
    rows = dat_spark.measure_divergence(
        USUAL, texts, model=model, tagger=tagger, perplexity=False, **options
    )
    return {
        (row["target"], row["measure"].removeprefix("estimated_")): row["value"]
        for row in rows.to_pylist()
        if row["measure"].startswith("estimated")
    }


@pytest.fixture(scope="module")
def repairing():
    return dat_spark.learn(USUAL, NIGHTS["lower"].select(["tokens"]), tagger=capitals)


def test_it_shows_what_the_adaptation_saves(repairing):
    found = estimates(repairing)
    assert found["lower", "f1_alone"] < 20 < 60 < found["sound", "f1_alone"]
    for night in NIGHTS:
        assert 50 < found[night, "f1_low"] < found[night, "f1"] < found[night, "f1_high"] <= 100


def test_it_reads_no_label_of_the_night(repairing):
    wrong = pa.array([["B-PER"] * len(words) for words in NIGHTS["sound"]["tokens"].to_pylist()])
    rows = NIGHTS["sound"].select(["tokens"]).append_column("labels", wrong)
    table = dat_spark.measure_divergence(USUAL, rows, model=repairing, tagger=capitals)
    [value] = [row["value"] for row in table.to_pylist() if row["measure"] == "estimated_f1"]
    assert value == estimates(repairing)["sound", "f1"]


def test_a_model_with_no_confidence_needs_a_reference():
    model = dat_spark.learn(None, USUAL, method="none")
    assert set(estimates(model, voting).values()) == {None}
    found = estimates(model, voting, reference_tagger=by_list)
    assert found["lower", "f1"] + 30 < found["sound", "f1"] == found["sound", "f1_alone"]
    with pytest.raises(ConfigError, match="whose F1 is estimated"):
        dat_spark.measure_divergence(USUAL, USUAL, reference_tagger=by_list)


def test_a_users_own_types_are_judged_by_the_labels():
    def renamed(rows):
        labels = [
            [x.replace("PER", "GUEST").replace("LOC", "CITY") for x in own]
            for own in rows["labels"].to_pylist()
        ]
        return rows.select(["tokens"]).append_column("labels", pa.array(labels))

    model = dat_spark.learn(
        None, USUAL.select(["tokens"]), tagger=capitals, labelled=renamed(USUAL[:100])
    )
    true = dat_spark.evaluate(model, renamed(NIGHTS["sound"]), capitals).after.f1
    assert estimates(model)["sound", "f1"] == pytest.approx(true, abs=5)


def test_a_limit_may_be_set_on_it(repairing):
    with pytest.raises(ThresholdError, match="estimated_f1_alone of lower") as raised:
        estimates(repairing, fail_below="estimated_f1_alone=0.5x")
    assert len(raised.value.summary["alerts"]) == 1


def test_assess_gives_it_too(repairing):
    lower = NIGHTS["lower"].select(["tokens"])
    found = dat_spark.assess(lower, capitals, repairing).estimated_f1
    assert found.alone < 20 < 60 < found.f1
    assert dat_spark.assess(USUAL.select(["tokens"]), capitals).estimated_f1.alone > 60
