"""Scores of a whole corpus from a small labelled sample, drawn with unequal probabilities.

The draw is "Priority sampling for estimation of arbitrary subset sums" by Duffield, Lund and
Thorup: sentences are ranked once, and any start of that ranking is a sample with known weights.
Totals are regression estimates, which use what is known of every sentence without labels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from dat_spark._util.arrays import Floats, Ints

# A regression needs this many labelled sentences for each thing that it adjusts for.
_SENTENCES_A_COVARIATE = 20
# Rare heavy sentences make a sample's spread look smaller than it is, which a t with few degrees
# of freedom allows for.
_SENTENCES_A_DEGREE = 10
_LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """From 0 to 100, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class EstimatedScore:
    precision: Estimate
    recall: Estimate
    f1: Estimate


@dataclass(frozen=True)
class Draw:
    """Units in the order in which to label them."""

    sizes: Floats
    priorities: Floats
    order: Ints

    @classmethod
    def of(cls, sizes: Floats, seed: int) -> Self:
        return cls.ranked(sizes, sizes / (1 - np.random.default_rng(seed).random(len(sizes))))

    @classmethod
    def ranked(cls, sizes: Floats, priorities: Floats) -> Self:
        return cls(sizes, priorities, np.argsort(-priorities, kind="stable"))

    def probabilities(self, drawn: int) -> Floats:
        """Of each unit's being among the first `drawn`."""
        if drawn >= len(self.order):
            return np.ones(len(self.order))
        return np.asarray(np.minimum(1, self.sizes / self.priorities[self.order[drawn]]))


class Estimator:
    """`covariates` has a row for each labelled unit, and `totals` are theirs over all units."""

    def __init__(self, probabilities: Floats, covariates: Floats, totals: Floats) -> None:
        usable = len(probabilities) // _SENTENCES_A_COVARIATE
        self._x, totals = covariates[:, :usable], totals[:usable]
        draw_weights = 1 / probabilities
        # A sentence that is always drawn adds no variance, so it has no weight in the regression.
        self._importance = draw_weights * (draw_weights - 1)
        self._inverse = np.linalg.pinv(self._x.T @ (self._x * self._importance[:, None]), 1e-10)
        # The weights are moved until the sample gives the covariates' known totals.
        missing = self._inverse @ (totals - draw_weights @ self._x)
        self._weights = draw_weights + self._importance * (self._x @ missing)
        # A regression fits its own sample too well, so each residual is widened by its leverage.
        leverages = self._importance * ((self._x @ self._inverse) * self._x).sum(axis=1)
        self._scales = self._weights * np.sqrt(1 - probabilities) / np.maximum(1 - leverages, 0.2)
        degrees = max(len(probabilities) / _SENTENCES_A_DEGREE, 2)
        self._quantile = float(stats.t.ppf((1 + _LEVEL) / 2, degrees))

    def score(self, statistics: Ints | Floats) -> EstimatedScore:
        """From each unit's counts of correct, predicted and gold spans."""
        correct, predicted, gold = statistics.T
        pairs = (correct, predicted), (correct, gold), (2 * correct, predicted + gold)
        return EstimatedScore(*(self._estimate(*self._ratio(*pair), 0) for pair in pairs))

    def gain(self, before: Ints | Floats, after: Ints | Floats) -> Estimate:
        """In F1. Both sides are scored on the same sentences, which narrows the interval."""
        (old, first), (new, second) = (
            self._ratio(2 * counts[:, 0], counts[:, 1] + counts[:, 2]) for counts in (before, after)
        )
        return self._estimate(new - old, second - first, -100)

    def _ratio(self, above: Ints | Floats, below: Ints | Floats) -> tuple[float, Floats]:
        """The ratio of two totals, and each unit's influence on it."""
        total = max(float(self._weights @ below), 1e-9)
        ratio = float(self._weights @ above) / total
        return ratio, (above - ratio * below) / total

    def _estimate(self, value: float, influence: Floats, lowest: float) -> Estimate:
        fitted = self._x @ (self._inverse @ (self._x.T @ (self._importance * influence)))
        margin = self._quantile * np.sqrt(((self._scales * (influence - fitted)) ** 2).sum())
        return Estimate(
            *np.clip(100 * (value + margin * np.array([0, -1, 1])), lowest, 100).tolist()
        )
