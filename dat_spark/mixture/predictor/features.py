"""The features of the accuracy regression. Stored predictors refer to them by name.

Each is a number that depends on a source's weight times one that depends on the target's
divergence from that source. So the predictions of many mixtures on many targets are one product
of matrices.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.divergence.catalogue import MEASURES

# A measure's values as [target, source], by its name.
Divergences = Mapping[str, Floats]

LEVEL = "mean"


def _square_shares(weights: Floats) -> Floats:
    """Independent scores add up in variance, so this is nearer to a source's influence."""
    return np.asarray(weights**2 / (weights**2).sum(axis=1, keepdims=True))


# Each form of feature, and what it makes of the weights.
_SOURCE_FORMS: dict[str, Callable[[Floats], Floats]] = {
    "weights": np.asarray,
    "used": np.sign,
    "sources_used": np.sign,
    "self_trained_share": np.asarray,
    "entropy": entr,
    "squares": np.square,
    "square_shares": _square_shares,
    "concentration": np.square,
}
# These are named FORM:MEASURE.
_DIVERGENCE_FORMS: dict[str, Callable[[Floats], Floats]] = {
    "weight_over": np.asarray,
    "weight_times": np.asarray,
    "square_times": np.square,
    "share_times": _square_shares,
    LEVEL: lambda weights: np.full(weights.shape, 1 / weights.shape[1]),
}
# In these, each source has a coefficient of its own. In the others, their terms are added up.
_PER_SOURCE = {"weights", "used", "squares", "square_shares", "weight_over"}


@dataclass(frozen=True)
class Features:
    self_trained: Bools
    floors: Mapping[str, Floats]
    """For each measure, the least divergence from each source that a weight is divided by."""

    @classmethod
    def of(cls, self_trained: Bools, divergences: Divergences) -> Self:
        """A ratio is unbounded near zero, so it is trusted only as far as two targets reach."""
        floors = {}
        for measure in divergences:
            distances = _distances(measure, divergences)
            least = 0.1 * np.abs(distances).mean() or 1.0
            floors[measure] = np.maximum(np.sort(distances, axis=0)[1], least)
        return cls(self_trained, floors)

    @property
    def names(self) -> list[str]:
        return list(_SOURCE_FORMS) + [
            f"{form}:{measure}"
            for measure in self.floors
            for form in _DIVERGENCE_FORMS
            if not (form == LEVEL and MEASURES[measure].depends_on_size)
        ]

    def of_mixtures(self, name: str, weights: Floats) -> Floats:
        """The first factor, as [mixture, source]."""
        values = (_SOURCE_FORMS | _DIVERGENCE_FORMS)[name.partition(":")[0]](weights)
        return values * self.self_trained if name == "self_trained_share" else values

    def of_targets(self, name: str, divergences: Divergences) -> Floats:
        """The second factor, as [target, source]."""
        form, _, measure = name.partition(":")
        if not measure:
            return np.ones_like(next(iter(divergences.values())))
        distances = _distances(measure, divergences)
        if form == "weight_over":
            return 1 / np.maximum(distances, self.floors[measure])
        # Centred, so that they tell the sources apart and leave the level to `LEVEL`.
        return distances if form == LEVEL else distances - distances.mean(axis=1, keepdims=True)

    def columns(
        self, name: str, weights: Floats, divergences: Divergences, targets: Ints
    ) -> Floats:
        """The feature's columns for rows that pair these weights with these targets."""
        terms = self.of_mixtures(name, weights) * self.of_targets(name, divergences)[targets]
        return terms if name.partition(":")[0] in _PER_SOURCE else terms.sum(axis=1, keepdims=True)


def measure_of(name: str) -> str:
    """The measure that a feature takes, or nothing."""
    return name.partition(":")[2]


def is_level(name: str) -> bool:
    """Whether the feature is the same for all mixtures on a target."""
    return name.startswith(f"{LEVEL}:")


def _distances(measure: str, divergences: Divergences) -> Floats:
    values = divergences[measure]
    distances = values if measure == "length_difference" else MEASURES[measure].distance(values)
    if not MEASURES[measure].depends_on_size:
        return distances
    # Relative to the other sources, so that a crawl is comparable with a test set.
    return np.asarray(distances / np.maximum(distances.mean(axis=1, keepdims=True), 1e-12))
