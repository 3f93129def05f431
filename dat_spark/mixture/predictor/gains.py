"""A mixture's score on a text, as the level of the uniform mixture plus what the mixture gains.

A correction helps in proportion to its weight, and adds noise in proportion to the square:

    score(w) = level + sum over the sources of (benefit * w - cost * w²)

A source's benefit is a constant of its own, plus multiples of the logarithms of its distance from
the text and of its disagreement with the ensemble there. The cost is the same for all. The level
is a ridge regression over documents, in which every trial counts the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.mixture.predictor.evidence import SIGNALS, Evidence
from dat_spark.mixture.predictor.regression import ridge
from dat_spark.mixture.training.sampling import whole_shares

MEASURES = ("cosine_top_50", "target_tokens_unknown")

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


@dataclass(frozen=True)
class Results:
    """A trial as the regressions take it."""

    target: str
    evidence: Evidence
    mixtures: Floats
    scores: Floats
    """In percent, as [text, mixture]. The first mixture is the uniform one."""
    tokens: Ints

    @property
    def shares(self) -> Floats:
        """Each text's share of the tokens."""
        return np.asarray(self.tokens / self.tokens.sum())


@dataclass(frozen=True)
class GainModel:
    coefficients: Floats
    """Of the benefit's terms, then each source's constant, then the cost."""
    jackknife: Floats
    """The same without each target in turn, as [target, coefficient]."""

    @classmethod
    def fit(cls, results: Sequence[Results], sources: int) -> Self:
        moments = np.array([_moments(each, sources) for each in results])
        targets = np.array([each.target for each in results])
        others = [moments[targets != target].sum(axis=0) for target in dict.fromkeys(targets)]
        terms = _benefit_terms(results[0].evidence).shape[2]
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


def fit_level(results: Sequence[Results]) -> Floats:
    """The coefficients of `level_terms`."""
    rows = np.vstack([np.c_[level_terms(each.evidence), each.scores[:, 0]] for each in results])
    weights = np.concatenate([each.shares for each in results]) / len(results)
    return ridge(rows.T * weights @ rows, np.arange(rows.shape[1] - 1), _LEVEL_RIDGE)


def level_terms(evidence: Evidence) -> Floats:
    """As [text, term]. The first is the intercept."""
    if evidence.rates is None:
        terms = [evidence.distances(m)[:, evidence.labelled].min(1) for m in reversed(MEASURES)]
    else:
        signals, disputed = np.hsplit(evidence.rates, [len(SIGNALS)])
        terms = [*signals.T, disputed[:, evidence.labelled].mean(axis=1)]
    return np.column_stack([np.ones(len(terms[0])), *terms])


def _benefit_terms(evidence: Evidence) -> Floats:
    """As [text, source, term]."""
    # One coefficient for both measures: ten domains are too few to tell them apart.
    terms = [sum(np.log(evidence.distances(measure) + _SMOOTHING) for measure in MEASURES)]
    if evidence.rates is not None:
        terms.append(np.log(evidence.rates[:, len(SIGNALS) :] + _SMOOTHING))
    return np.stack(terms, axis=2)


def _moments(results: Results, sources: int) -> Floats:
    """The weighted products of the regression's columns, the last being the gain."""
    evidence, gains = results.evidence, results.scores - results.scores[:, :1]
    linear, squares = (results.mixtures**power - evidence.uniform**power for power in (1, 2))
    by_source = linear @ np.eye(sources)[evidence.sources]
    columns = [
        linear @ _benefit_terms(evidence),
        np.broadcast_to(by_source, (len(gains), *by_source.shape)),
        np.broadcast_to(-squares.sum(axis=1, keepdims=True), (*gains.shape, 1)),
        gains[..., None],
    ]
    rows = np.concatenate(columns, axis=2).reshape(gains.size, -1)
    # By the mean over the documents, so that no document's luck sets its own weight.
    mean = results.shares @ gains
    focus = np.exp((mean - mean.max()) / _FOCUS)
    weights = np.outer(results.shares, focus / focus.sum()).ravel()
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
