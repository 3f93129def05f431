import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.adaptation.parts.student.network import Network
from dat_spark.errors import ConfigError, DatSparkWarning, InputError
from tests.english import Capitals, capitals, english, entities_in, texts_of


def with_new_names(sentences, seed):
    """The frozen model's answer on a new word depends on its capital, and is hard to foresee."""
    draw = random.Random(seed)

    def written(word):
        new = "".join(draw.choices("abcdeABC", k=5))
        return new if draw.random() < 0.05 else word

    return english(sentences, seed, written).select(["tokens"])


class Counting(Capitals):
    identity, tokens = "counting", 0

    def probabilities(self, sentences):
        self.tokens += sum(map(len, sentences))
        return super().probabilities(sentences)


TARGET, NEW = with_new_names(1500, 1), with_new_names(400, 2)


@pytest.fixture(scope="module")
def budgeted(tmp_path_factory):
    path = tmp_path_factory.mktemp("student") / "model"
    dat_spark.learn(None, TARGET, tagger=Counting(), method="none", budget=0.25, model=path)
    return dat_spark.load(path)


@pytest.mark.parametrize("rows", [NEW, pa.table({"text": [" ".join(texts_of(NEW))]})])
def test_the_frozen_model_reads_about_its_budget(budgeted, unchanged, rows):
    found = dat_spark.tag(budgeted, rows, tagger := Counting())
    assert 0.12 < tagger.tokens / len(NEW["tokens"].combine_chunks().flatten()) < 0.35
    pairs = zip(
        entities_in(found), entities_in(dat_spark.tag(unchanged, rows, capitals)), strict=True
    )
    assert np.mean([ours == theirs for ours, theirs in pairs]) > 0.93
    givers = {e["given_by"] for entities in found["entities"].to_pylist() for e in entities}
    assert givers == {"student", "frozen model"}


def test_a_reviewers_answer_is_given_by_the_user(budgeted):
    model = budgeted.reviewed(pa.table({"phrase": ["Oslo"], "answer": ["TOWN"]}), ["TOWN"])
    found = dat_spark.pipeline(model, Counting())(
        "Yesterday we met Anna in Oslo about the letter ."
    )
    assert [entity["given_by"] == "user" for entity in found] == [False, True]


def test_agreement_is_reported_for_each_budget(budgeted):
    curve = list(budgeted.facts["agreement_by_budget"].values())
    assert curve == sorted(curve)
    assert curve[0] < curve[-1]
    assert budgeted.facts["agreement"] == budgeted.facts["agreement_by_budget"]["0.25"]


@given(st.lists(st.integers(0, 399), min_size=1, max_size=8))
def test_an_answer_does_not_depend_on_its_batch(budgeted, rows):
    together = dat_spark.tag(budgeted, NEW.take(rows), Counting())["entities"].to_pylist()
    assert (
        together[:1]
        == dat_spark.tag(budgeted, NEW.take(rows[:1]), Counting())["entities"].to_pylist()
    )


def test_what_the_user_states_later_holds_in_the_students_sentences(budgeted):
    model = budgeted.controlled(patterns=[("weather", "THING"), ("Anna", "O")])
    entities = [
        e for own in dat_spark.tag(model, NEW, Counting())["entities"].to_pylist() for e in own
    ]
    weather = [e["given_by"] for e in entities if e["text"] == "weather"]
    assert weather == ["user"] * " ".join(texts_of(NEW)).count("weather")
    assert "Anna" not in {entity["text"] for entity in entities}


def test_the_ends_of_the_budget(unchanged):
    with pytest.warns(DatSparkWarning, match="rests on only"):
        none, whole = (
            dat_spark.learn(None, NEW[:60], tagger=Counting(), method="none", budget=b)
            for b in (0, 1)
        )
    assert any(entities_in(dat_spark.tag(none, NEW, tagger := Counting())))
    assert tagger.tokens == 0
    assert entities_in(dat_spark.tag(whole, NEW, tagger)) == entities_in(
        dat_spark.tag(unchanged, NEW, tagger)
    )


def test_an_agreement_chooses_the_least_budget_that_has_it():
    loose, strict = (
        dat_spark.learn(None, TARGET, tagger=Counting(), method="none", agreement=wanted).facts
        for wanted in (90, 100)
    )
    assert (loose["agreement"] >= 90, strict["agreement"]) == (True, 100)
    assert loose["budget"] < strict["budget"]


def test_a_small_target_is_filled_up_from_the_source():
    def agreement(source):
        model = dat_spark.learn(source, NEW[:100], tagger=Counting(), method="none", budget=0)
        ours = entities_in(dat_spark.tag(model, NEW[100:], Counting()))
        return np.mean([own == theirs for own, theirs in zip(ours, full, strict=True)])

    unchanged = dat_spark.learn(None, NEW, method="none")
    full = entities_in(dat_spark.tag(unchanged, NEW[100:], capitals))
    with pytest.warns(DatSparkWarning, match="rests on only"):
        assert agreement(TARGET) > agreement(None)


def test_a_budget_that_cannot_be_met_is_refused():
    with pytest.raises(ConfigError, match="from 0 to 1"):
        dat_spark.learn(None, NEW, tagger=capitals, budget=25)
    with pytest.raises(ConfigError, match="an F1 up to 100"):
        dat_spark.learn(None, NEW, tagger=capitals, agreement=0.95)
    with pytest.raises(ConfigError, match="each decides the other"):
        dat_spark.learn(None, NEW, tagger=capitals, agreement=95, budget=0.25)
    with pytest.raises(ConfigError, match="needs the `tagger`"):
        dat_spark.learn(None, NEW, budget=0.25)
    with pytest.raises(InputError, match="at least 50 sentences"):
        dat_spark.learn(None, NEW[:10], tagger=capitals, budget=0.25)


def test_the_networks_gradients_are_those_of_its_loss():
    draw, offsets, step = np.random.default_rng(0), np.array([0, 4, 5, 8]), 1e-6
    network = Network([layer.astype(float) for layer in Network.untrained(4, 3, draw).layers])
    hidden, targets = draw.normal(size=(8, 4)), draw.dirichlet([1, 1, 1], 8)

    def loss():
        return -(targets * np.log(network.forward(hidden, offsets)[0])).sum()

    found, trace = network.forward(hidden, offsets)
    of_hidden, of_layers = network.backward(found - targets, trace)
    for values, gradient in zip([hidden, *network.layers], [of_hidden, *of_layers], strict=True):
        direction, before = draw.normal(size=values.shape), loss()
        values += step * direction
        assert (loss() - before) / step == pytest.approx((gradient * direction).sum(), rel=1e-3)
        values -= step * direction
