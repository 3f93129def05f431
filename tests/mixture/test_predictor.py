from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import entr

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.divergence.measuring import measure_corpora
from dat_spark.divergence.profile import Sources, count
from dat_spark.errors import InputError
from dat_spark.mixture.predictor.choice import choose
from dat_spark.mixture.predictor.divergence_predictor import Predictor
from dat_spark.mixture.predictor.ensemble_predictor import load_predictor
from dat_spark.mixture.predictor.regression import Features, Losses, Regression, Scenario
from dat_spark.mixture.scoring import Scores
from dat_spark.mixture.weights import mixtures_to_score
from tests.mixture.treebanks import DOMAINS, treebank

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "predictor"
SOURCES = ["d0", "d2", "d4"]
MIXTURES = mixtures_to_score(np.zeros(3, bool), 60)


def texts(names, seed=0):
    return {name: LocalDataset.of(treebank(name, seed=seed)) for name in names}


def planted(unknown, weights):
    """A truth that the features can express, as [target, mixture]."""
    return 90 - 40 * unknown @ weights.T + 3 * entr(weights).sum(axis=1)


def scores_of(values, sources=SOURCES, mixtures=MIXTURES):
    target_of = np.repeat(np.arange(len(values)), len(mixtures))
    weights = np.tile(mixtures, (len(values), 1))
    return Scores(sources, DOMAINS[: len(values)], target_of, weights, values.ravel())


@pytest.fixture(scope="module")
def sources():
    return Sources.of(texts(SOURCES))


@pytest.fixture(scope="module")
def measured(sources):
    return measure_corpora(sources, texts(DOMAINS, seed=1))


@pytest.fixture(scope="module")
def truth(measured):
    return planted(measured.values["target_tokens_unknown"], MIXTURES)


@pytest.fixture(scope="module")
def predictor(sources, measured, truth):
    return Predictor.fit(scores_of(truth), sources, measured)


@pytest.mark.parametrize("metric", ["all", "squared_error", "modified_error", "oracle_loss"])
def test_the_choice_on_an_unscored_target_is_near_the_best(sources, measured, truth, metric):
    fitted = Predictor.fit(scores_of(truth[:4]), sources, measured, metric=metric)
    predicted = fitted.predict(measured.values, MIXTURES)[4]
    assert truth[4].max() - truth[4, predicted.argmax()] < 1 < truth[4].max() - truth[4].mean()


def test_a_planted_truth_is_recovered(predictor, measured, truth):
    assert np.abs(predictor.predict(measured.values, MIXTURES) - truth).mean() < truth.std() / 10
    assert "weight_times:target_tokens_unknown" in predictor.facts["best_features"]
    assert predictor.facts["held_out_error"] < predictor.facts["error_of_the_mean"] / 5


def test_no_score_on_a_held_out_target_reaches_its_predictions(measured, truth):
    def held_out(values):
        features = Features.of(np.zeros(3, bool), measured.values)
        regression = Regression(scores_of(values), features, measured.values, {})
        pairs = zip(regression.scenarios, regression.held_out(features.names[:5]), strict=True)
        return {scenario.target: predicted for scenario, predicted in pairs}

    changed = truth.copy()
    changed[1] = 30 + 3 * (truth[1] - truth[1].min())[::-1] / 2
    before, after = held_out(truth), held_out(changed)
    assert np.array_equal(before[1], after[1])
    assert not np.allclose(before[3], after[3])


def test_the_tuning_metrics():
    scenario = Scenario(0, np.empty((0, 2)), np.array([0.5, 1.0]), np.array([0.5, 0.5]))
    losses = Losses.of([scenario], [np.array([0.75, 0.5])])
    assert losses == pytest.approx([(0.25**2 + 0.5**2) / 2, (0.25**1.5 + 0.5**2) / 2, 0.5])
    assert Losses.of([scenario], [np.ones(2)]).oracle_loss == 0.25


def test_the_features_of_the_slides():
    divergences = {"target_tokens_unknown": np.array([[0.2, 0.4], [0.2, 0.4], [0.0, 0.8]])}
    features = Features.of(np.array([False, True]), divergences)
    expected = {
        "weights": [[0.25, 0.75], [1, 0]],
        "used": [[1, 1], [1, 0]],
        "sources_used": [[2], [1]],
        "self_trained_share": [[0.75], [0]],
        "entropy": [[0.25 * np.log(4) + 0.75 * np.log(4 / 3)], [0]],
        # No divergence counts as less than the second smallest, so zero divides nothing.
        "weight_over:target_tokens_unknown": [[0.25 / 0.2, 0.75 / 0.4], [1 / 0.2, 0]],
    }
    for name, columns in expected.items():
        found = features.columns(name, np.array(expected["weights"]), divergences, np.array([0, 2]))
        assert found == pytest.approx(np.array(columns))


def test_one_frozen_model_scored_in_fractions():
    sources = Sources.of(texts(["d0"]), perplexity=False)
    measured = measure_corpora(sources, texts(DOMAINS, seed=1))
    truth = 0.9 - 0.5 * measured.values["target_tokens_unknown"]
    noisy = truth + np.array([[0.01], [-0.01], [0], [0.01], [-0.01]])
    fitted = Predictor.fit(scores_of(noisy, ["d0"], np.ones((1, 1))), sources, measured)
    (row,) = choose(fitted, texts(["d1"], seed=2)).table.to_pylist()
    assert row["low"] < truth[1, 0] < row["high"] < row["low"] + 0.2
    assert row["mixture"] == "d0=1"


def test_identical_targets_and_scores_give_that_score(sources):
    measured = measure_corpora(sources, dict.fromkeys(DOMAINS, texts(["d0"])["d0"]))
    fitted = Predictor.fit(scores_of(np.full((5, len(MIXTURES)), 70.0)), sources, measured)
    assert choose(fitted, texts(["d3"])).table["predicted"].to_pylist() == pytest.approx(
        [70], abs=0.01
    )


def test_too_few_domains(sources, measured, truth):
    with pytest.raises(InputError, match="at least 4 target domains, and these are on 3"):
        Predictor.fit(scores_of(truth[:3]), sources, measured)


def test_each_group_gets_its_own_mixture(predictor):
    parts = [treebank("d0", seed=7), treebank("d4", seed=7), treebank("d2", 2), treebank("d40")]
    choices = choose(predictor, {"crawl": LocalDataset.of(pa.concat_tables(parts))}, "document")
    rows = {row["group"]: row for row in choices.table.to_pylist()}
    assert rows["d0"]["mixture"].startswith("d0=")
    assert rows["d4"]["mixture"].startswith("d4=")
    assert rows["d4"]["note"] is None
    assert rows["d2"]["mixture"] == rows[None]["mixture"]
    assert "under 200 tokens" in rows["d2"]["note"]
    assert "the interval may not hold" in rows["d40"]["note"]
    assert sum(choices.weights_table()["weight"].to_pylist()) == pytest.approx(len(rows))


def test_a_profile_without_the_predictors_perplexity_is_refused(predictor, sources):
    needy = replace(predictor, sources=sources, coefficients={"mean:perplexity": np.ones(1)})
    with pytest.raises(InputError, match="counted without this predictor"):
        choose(needy, {}, profiles={"crawl": count(texts(["d0"])["d0"])})


def test_a_predictor_is_stored(predictor, tmp_path):
    predictor.save(tmp_path / "predictor")
    loaded, new = load_predictor(tmp_path / "predictor"), texts(["d1"], seed=3)
    assert choose(loaded, new).table == choose(predictor, new).table


def test_version_1_opens():
    loaded = load_predictor(FIXTURE)
    unknown = measure_corpora(loaded.sources, texts(["d1"], 3)).values["target_tokens_unknown"]
    choices = choose(loaded, texts(["d1"], seed=3))
    expected = planted(unknown, choices.weights).item()
    assert choices.table["predicted"].to_pylist() == pytest.approx([expected], abs=0.5)
