from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence.profile import count
from dat_spark.mixture.predictor import evidence as evidence_module
from dat_spark.mixture.predictor.choice import choose
from dat_spark.mixture.predictor.ensemble_predictor import (
    EnsemblePredictor,
    GainModel,
    load_predictor,
)
from dat_spark.mixture.predictor.evidence import (
    DOCUMENT,
    DOCUMENT_TOKENS,
    Ensemble,
    Evidence,
    Trial,
    cross_validation_trials,
    sampled_counts,
    with_documents,
)
from dat_spark.mixture.scoring import score_mixtures
from dat_spark.mixture.training import train_models
from dat_spark.mixture.weights import sample_mixtures
from dat_spark.spark.dataset import SparkDataset
from tests.mixture.treebanks import DOMAINS, in_dialect, treebank

UNIFORM = np.full(4, 0.25)


@pytest.fixture(scope="module")
def models(engine):
    return train_models(engine, {name: in_dialect(name) for name in DOMAINS})


@pytest.fixture(scope="module")
def tests():
    return {name: in_dialect(name, 500, seed=1) for name in DOMAINS}


@pytest.fixture(scope="module")
def predictor(models, tests):
    return EnsemblePredictor.fit(models, {name: LocalDataset.of(t) for name, t in tests.items()})


def text(name, seed=2):
    return {name: LocalDataset.of(in_dialect(name, seed=seed))}


def planted(seed, slope, noise, name=None):
    """Trial on one target, where a source's benefit falls by `slope` with its log distance."""
    random = np.random.default_rng(seed)
    distances = random.uniform(0.05, 0.5, (3, 4))
    divergences = {"target_tokens_unknown": distances, "cosine_top_50": 1 - distances}
    mixtures = np.vstack([UNIFORM, sample_mixtures(4, 40, seed)])
    scores = 70 - slope * np.log(distances) @ mixtures.T - 2 * (mixtures**2).sum(axis=1)
    evidence = Evidence(np.arange(4), np.ones(4, bool), divergences)
    scores += random.normal(0, noise, scores.shape)
    return Trial(name or str(seed), evidence, mixtures, scores, np.full(3, 1000))


@given(st.integers(10, 1000))
def test_the_chosen_mixture_gains_more_than_any_other(seed):
    model, new = GainModel.fit([planted(i, 2, 0.1) for i in range(5)], 4), planted(seed, 2, 0)
    weights, gains = model.best(new.evidence)
    assert weights.sum(axis=1) == pytest.approx(1)
    assert weights.min() >= 0
    assert (gains >= model.gains(new.evidence, new.mixtures).max(axis=1) - 0.05).all()
    assert gains == pytest.approx(new.scores.max(axis=1) - new.scores[:, 0], abs=0.6)


@pytest.mark.parametrize(("slopes", "falls_back"), [([9, -7, 9, -7, 1], True), ([1] * 5, False)])
def test_a_gain_within_its_error_keeps_the_uniform_mixture(slopes, falls_back):
    """A near source is as much better on average in both cases, but in one the targets disagree."""
    model = GainModel.fit([planted(0, slope, 0, str(i)) for i, slope in enumerate(slopes)], 4)
    new = planted(0, 0, 0)
    weights, gains = model.best(new.evidence)
    assert model.gains(new.evidence, new.mixtures).max() > 0
    kept = (weights == UNIFORM).all(axis=1)
    assert kept.any() == falls_back
    assert ((gains == 0) == kept).all()


def test_a_far_source_is_never_favoured_for_being_far():
    model = GainModel.fit([planted(i, -2, 0.1) for i in range(5)], 4)
    assert model.coefficients[0] == 0


def test_short_documents_are_joined_and_long_ones_split():
    ids = [*(str(i // 7) for i in range(700)), *["long"] * 1000]
    numbered = with_documents("x", with_columns(treebank("d0", 1700), document_id=ids))
    numbers = numbered[DOCUMENT].to_numpy()
    sizes = np.bincount(numbers, [len(tokens) for tokens in numbered["tokens"]])
    assert DOCUMENT_TOKENS / 2 <= sizes.min() <= sizes.max() <= 2.5 * DOCUMENT_TOKENS
    assert all(start % 7 == 0 for start in np.flatnonzero(np.diff(numbers[:700])) + 1)


def test_each_target_is_also_scored_by_models_that_lack_it(engine, models, tests, predictor):
    trials = cross_validation_trials(engine, models, predictor.sources, tests)
    held_out = [t for t in trials if DOMAINS.index(t.target) not in t.evidence.sources]
    assert sorted(trial.target for trial in held_out) == DOMAINS
    assert len(trials) == 2 * len(DOMAINS)


@pytest.mark.parametrize("name", ["d0", "d1"])
def test_the_choice_beats_the_uniform_mixture(engine, predictor, name):
    choices = choose(predictor, text(name))
    mixtures = np.vstack([choices.weights, np.full(5, 0.2)])
    gold = {name: in_dialect(name, seed=2)}
    chosen, uniform = score_mixtures(engine, predictor.ensemble.mixer, mixtures, gold)["las"][0]
    (row,) = choices.table.to_pylist()
    assert chosen > uniform
    assert row["low"] <= chosen <= row["high"]


def test_a_far_domain_is_predicted_to_score_less(predictor):
    near, far = (choose(predictor, text(name)).table.to_pylist()[0] for name in ("d2", "d9"))
    assert far["predicted"] < near["predicted"] - 10
    assert "the interval may not hold" in far["note"]


def test_no_label_of_the_text_is_read(predictor):
    bare = {"d1": text("d1")["d1"].select("tokens")}
    assert choose(predictor, bare).table == choose(predictor, text("d1")).table


def test_groups_get_their_own_evidence_and_small_ones_wider_intervals(predictor):
    parts = [in_dialect("d0", 400, seed=2), in_dialect("d3", 60, seed=2), in_dialect("d2", 2)]
    crawl = {"crawl": LocalDataset.of(pa.concat_tables(parts), 100)}
    rows = {row["group"]: row for row in choose(predictor, crawl, "document").table.to_pylist()}
    alone = choose(predictor, {"d3": LocalDataset.of(parts[1])}).table.to_pylist()[0]
    assert (rows["d3"]["mixture"], rows["d3"]["low"]) == (alone["mixture"], alone["low"])
    assert rows["d2"]["mixture"] == rows[None]["mixture"]
    below = {name: row["predicted"] - row["low"] for name, row in rows.items()}
    assert below["d3"] > below["d0"]


def test_a_profile_is_judged_by_its_words(predictor):
    choices = choose(predictor, {}, profiles={"d0": count(text("d0")["d0"])})
    assert choices.weights.argmax() == 0


def test_a_large_text_is_sampled_alike_on_spark(spark, models, monkeypatch):
    monkeypatch.setattr(evidence_module, "SAMPLE_SENTENCES", 100)
    corpus, ensemble = (
        pa.concat_tables([treebank("d1", 900), treebank("d7", 50)]),
        Ensemble.of(models),
    )
    local, cluster = (
        sampled_counts(ensemble, rows, {"": 950, "d7": 50}, "document")
        for rows in (LocalDataset.of(corpus), SparkDataset.of(spark.range(0)).distribute(corpus, 2))
    )
    assert (local == cluster).all()
    assert 300 < local[0, 0] < 600
    assert local[1, 0] == sum(map(len, corpus["tokens"][900:]))


def test_it_is_stored_with_its_models(predictor, tmp_path):
    replace(predictor, tokenisation="ptb").save(tmp_path / "predictor")
    loaded = load_predictor(tmp_path / "predictor")
    assert choose(loaded, text("d6")).table == choose(predictor, text("d6")).table
    assert loaded.tokenisation == "ptb"
