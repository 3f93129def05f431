"""Choose a mixture of sources that share a model, and predict its score, from their evidence.

A correction helps in proportion to its weight, and adds noise in proportion to the square:

    score(w) = level + sum over the sources of (benefit * w - cost * w²)

A source's benefit is a constant of its own, plus multiples of the logarithms of its distance from
the text and of its disagreement with the ensemble there. The cost is the same for all. The level
is a ridge regression over documents, in which every trial counts the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.options import Style
from dat_spark.divergence.profile import Sources
from dat_spark.io.location import PathLike
from dat_spark.io.stored import Stored
from dat_spark.mixture.parser.source import SourceModel
from dat_spark.mixture.predictor.divergence_predictor import (
    FORMAT,
    Chosen,
    Predictor,
    as_arrays,
    as_lists,
    margin_per_error,
)
from dat_spark.mixture.predictor.evidence import (
    SIGNALS,
    Ensemble,
    Evidence,
    Trial,
    cross_validation_trials,
)
from dat_spark.mixture.predictor.regression import ridge
from dat_spark.mixture.training import source_texts
from dat_spark.mixture.weights import whole_shares

_MEASURES = ("cosine_top_50", "target_tokens_unknown")

# A mixture's row counts less by e for each this many points below the best. The choice is made
# among good mixtures, and poor ones are far off the parabola.
_FOCUS = 3.5
_RIDGE = 0.01
_SOURCE_RIDGE = 0.3
_LEVEL_RIDGE = 0.2
_SMOOTHING = 0.01
_LEAST_COST = 0.05
# Weights are whole percentages, so that the printed mixture is the one that is used.
_STEPS = 100
_REGRESSIONS = ("with_models", "from_words")
_PLAIN_FIELDS = ("most_unknown", "tokenisation", "facts")


@dataclass(frozen=True)
class GainModel:
    coefficients: Floats
    """Of the benefit's terms, then each source's constant, then the cost."""
    jackknife: Floats
    """The same without each target in turn, as [target, coefficient]."""

    @classmethod
    def fit(cls, trials: Sequence[Trial], sources: int) -> Self:
        moments = np.array([_moments(each, sources) for each in trials])
        targets = np.array([each.target for each in trials])
        others = [moments[targets != target].sum(axis=0) for target in dict.fromkeys(targets)]
        terms = _benefit_terms(trials[0].evidence).shape[2]
        is_own = np.isin(np.arange(len(moments[0]) - 1), terms + np.arange(sources))
        fits = [_bounded_ridge(sums, is_own) for sums in (moments.sum(axis=0), *others)]
        return cls(fits[0], np.array(fits[1:]))

    def gains(self, evidence: Evidence, mixtures: Floats) -> Floats:
        """In points, as [text, mixture], for mixtures[mixture, source]."""
        benefit, cost = self._parabolas(evidence, self.coefficients)
        uniform = evidence.uniform
        return np.asarray(
            benefit @ (mixtures - uniform).T - cost * (mixtures**2 - uniform**2).sum(axis=1)
        )

    def best(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Each text's weights and gain; the uniform ones where the gain is within its error."""
        uniform, fits = evidence.uniform, [self.coefficients, *self.jackknife]
        parabolas = [self._parabolas(evidence, coefficients) for coefficients in fits]
        weights = whole_shares(_maximum(*parabolas[0]), _STEPS) / _STEPS
        gain, *others = (
            (benefit * (weights - uniform) - cost * (weights**2 - uniform**2)).sum(axis=1)
            for benefit, cost in parabolas
        )
        is_clear = gain > np.std(others, axis=0) * (len(others) - 1) ** 0.5
        return np.where(is_clear[:, None], weights, uniform), np.where(is_clear, gain, 0)

    def _parabolas(self, evidence: Evidence, coefficients: Floats) -> tuple[Floats, float]:
        """The benefit as [text, source], and the cost."""
        terms = _benefit_terms(evidence)
        slopes, constants = np.split(coefficients[:-1], [terms.shape[2]])
        return terms @ slopes + constants[evidence.sources], float(coefficients[-1])


def _fit_level(trials: Sequence[Trial]) -> Floats:
    """The coefficients of `_level_terms`."""
    rows = np.vstack([np.c_[_level_terms(each.evidence), each.scores[:, 0]] for each in trials])
    weights = np.concatenate([each.shares for each in trials]) / len(trials)
    return ridge(rows.T * weights @ rows, np.arange(rows.shape[1] - 1), _LEVEL_RIDGE)


def _level_terms(evidence: Evidence) -> Floats:
    """As [text, term]. The first is the intercept."""
    if evidence.rates is None:
        terms = [evidence.distances(m)[:, evidence.labelled].min(1) for m in reversed(_MEASURES)]
    else:
        signals, disputed = np.hsplit(evidence.rates, [len(SIGNALS)])
        terms = [*signals.T, disputed[:, evidence.labelled].mean(axis=1)]
    return np.column_stack([np.ones(len(terms[0])), *terms])


def _benefit_terms(evidence: Evidence) -> Floats:
    """As [text, source, term]."""
    # One coefficient for both measures: ten domains are too few to tell them apart.
    terms = [sum(np.log(evidence.distances(measure) + _SMOOTHING) for measure in _MEASURES)]
    if evidence.rates is not None:
        terms.append(np.log(evidence.rates[:, len(SIGNALS) :] + _SMOOTHING))
    return np.stack(terms, axis=2)


def _moments(trial: Trial, sources: int) -> Floats:
    """The weighted products of the regression's columns, the last being the gain."""
    evidence, gains = trial.evidence, trial.scores - trial.scores[:, :1]
    linear, squares = (trial.mixtures**power - evidence.uniform**power for power in (1, 2))
    by_source = linear @ np.eye(sources)[evidence.sources]
    columns = [
        linear @ _benefit_terms(evidence),
        np.broadcast_to(by_source, (len(gains), *by_source.shape)),
        np.broadcast_to(-squares.sum(axis=1, keepdims=True), (*gains.shape, 1)),
        gains[..., None],
    ]
    rows = np.concatenate(columns, axis=2).reshape(gains.size, -1)
    # By the mean over the documents, so that no document's luck sets its own weight.
    mean = trial.shares @ gains
    focus = np.exp((mean - mean.max()) / _FOCUS)
    weights = np.outer(trial.shares, focus / focus.sum()).ravel()
    return np.asarray(rows.T * weights @ rows)


def _bounded_ridge(moments: Floats, is_own: Bools) -> Floats:
    """Distance and disagreement can only count against a source, and the cost is positive.

    Without the bounds, the focus on good mixtures can hide how often a dissenting source is wrong.
    """
    products, variances = moments[:-1, :-1], moments.diagonal()[:-1]
    penalties = np.where(is_own, _SOURCE_RIDGE * variances[is_own].sum(), _RIDGE * variances)
    root = np.linalg.cholesky(products + np.diag(penalties + 1e-9))
    lower, upper = np.full(len(root), -np.inf), np.where(is_own, np.inf, 0)
    lower[-1], upper[-1] = _LEAST_COST, np.inf
    goal = np.linalg.solve(root, moments[:-1, -1])
    return np.asarray(optimize.lsq_linear(root.T, goal, (lower, upper), "bvls").x)


def _maximum(benefit: Floats, cost: float) -> Floats:
    """The best weights that add up to 1: those above zero all have the same slope there."""
    ranked = -np.sort(-benefit, axis=1)
    slopes = (ranked.cumsum(axis=1) - 2 * cost) / np.arange(1, benefit.shape[1] + 1)
    return np.asarray(np.maximum(benefit - slopes.max(axis=1, keepdims=True), 0) / (2 * cost))


class _Regressions(NamedTuple):
    """A score is the level of the uniform mixture plus the mixture's gain."""

    gain: Floats
    jackknife: Floats
    level: Floats
    variances: Floats
    """Of the error on a long text, and what a text of n tokens adds to that, times n."""

    def margins(self, tokens: Ints) -> Floats:
        variances = self.variances[0] + self.variances[1] / tokens
        return np.asarray(margin_per_error(len(self.jackknife)) * np.sqrt(variances))


def _fit(trials: Sequence[Trial], sources: int) -> tuple[_Regressions, dict[str, float]]:
    """With its errors in points, each on the targets that a fit has not seen."""
    gain, domains, of_mean, losses = GainModel.fit(trials, sources), [], [], []
    documents: list[float] = []
    targets = dict.fromkeys(each.target for each in trials)
    for target, coefficients in zip(targets, gain.jackknife, strict=True):
        others = [each for each in trials if each.target != target]
        level, held_out = _fit_level(others), replace(gain, coefficients=coefficients)
        for each in (each for each in trials if each.target == target):
            errors = each.scores[:, 0] - _level_terms(each.evidence) @ level
            domains.append(each.shares @ errors)
            documents.extend((errors - domains[-1]) ** 2 * each.tokens)
            true = each.shares @ each.scores
            of_mean.append(true[0] - np.mean([own.shares @ own.scores[:, 0] for own in others]))
            best = (each.shares @ held_out.gains(each.evidence, each.mixtures)).argmax()
            losses.append(true.max() - true[best])
    variances = np.array([np.mean(np.square(domains)), np.mean(documents)])
    return _Regressions(gain.coefficients, gain.jackknife, _fit_level(trials), variances), {
        "held_out_error": float(variances[0] ** 0.5),
        "error_of_the_mean": float(np.mean(np.square(of_mean)) ** 0.5),
        "oracle_loss": float(np.mean(losses)),
    }


@dataclass(frozen=True)
class EnsemblePredictor:
    sources: Sources
    ensemble: Ensemble
    with_models: _Regressions
    from_words: _Regressions
    """For a stored profile, which has word counts and no sentences to parse."""
    most_unknown: float
    """The highest share of unknown words that a scored target had against its nearest source."""
    tokenisation: Style | None
    facts: dict[str, Any]

    full_marks = 100.0

    @classmethod
    def fit(
        cls,
        models: Mapping[str, SourceModel],
        targets: Mapping[str, Dataset],
        metric: str = "las",
        tokenisation: Style | None = None,
    ) -> Self:
        """By cross-validation on the targets, which are treebanks. `metric` is what it predicts."""
        sources, ensemble = Sources.of(source_texts(models), perplexity=False), Ensemble.of(models)
        engine = next(iter(targets.values()))
        treebanks = {name: target.collect() for name, target in targets.items()}
        trials = cross_validation_trials(engine, models, sources, treebanks, metric)
        with_models, errors = _fit(trials, len(models))
        plain = [replace(each, evidence=replace(each.evidence, rates=None)) for each in trials]
        from_words, _ = _fit(plain, len(models))
        most_unknown = max(
            float(each.shares @ each.evidence.distances("target_tokens_unknown").min(axis=1))
            for each in trials
        )
        facts = {
            "targets": list(treebanks),
            "scores": sum(each.scores.size for each in trials),
            "best_features": [*_MEASURES, *SIGNALS, "arcs_disputed"],
            **errors,
        }
        return cls(sources, ensemble, with_models, from_words, most_unknown, tokenisation, facts)

    @property
    def self_trained(self) -> Bools:
        return ~self.ensemble.labelled

    @property
    def margin(self) -> float:
        """Half the width of the interval for a long text."""
        return float(self.with_models.margins(np.array(np.inf)))

    def choose(self, evidence: Evidence, tokens: Ints, candidates: Floats | None) -> Chosen:
        """The best of all mixtures for each text, or the best of `candidates`."""
        fitted = self.from_words if evidence.rates is None else self.with_models
        model = GainModel(fitted.gain, fitted.jackknife)
        if candidates is None:
            weights, gain = model.best(evidence)
        else:
            each = model.gains(evidence, candidates)
            weights, gain = candidates[each.argmax(axis=1)], each.max(axis=1)
        return Chosen(weights, _level_terms(evidence) @ fitted.level + gain, fitted.margins(tokens))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        sources, source_tables = self.sources.to_stored()
        ensemble, ensemble_tables = self.ensemble.to_stored()
        details = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        details |= {name: as_lists(getattr(self, name)._asdict()) for name in _REGRESSIONS}
        details |= {"sources": sources, "ensemble": ensemble}
        FORMAT.save(path, details, source_tables | ensemble_tables, overwrite)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        details = stored.details
        return cls(
            Sources.from_stored(details["sources"], stored.tables),
            Ensemble.from_stored(details["ensemble"], stored.tables),
            _Regressions(**as_arrays(details["with_models"])),
            _Regressions(**as_arrays(details["from_words"])),
            **{name: details[name] for name in _PLAIN_FIELDS},
        )


AnyPredictor = Predictor | EnsemblePredictor


def load_predictor(path: PathLike) -> AnyPredictor:
    """Whichever kind `mixture fit` saved there."""
    stored = FORMAT.load(path)
    return (EnsemblePredictor if "ensemble" in stored.details else Predictor).from_stored(stored)
