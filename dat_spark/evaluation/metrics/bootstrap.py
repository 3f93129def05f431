"""The paired bootstrap over sentences."""

from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Ints
from dat_spark.evaluation.metrics.scores import f1_of


@dataclass(frozen=True)
class Gain:
    """A difference in score, its 95% interval, and the two-sided p-value of no difference."""

    value: float
    low: float
    high: float
    p_value: float


def paired_bootstrap(before: Ints, after: Ints, samples: int = 1000, seed: int = 0) -> Gain:
    """Compare two systems by their `Scorer.statistics` on the same sentences."""
    # Sentences with equal statistics are alike to the draw, so its cost does not grow with them.
    rows, counts = np.unique(np.hstack([before, after]), axis=0, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(before), counts / len(before), samples)
    totals = draws @ rows
    gains = f1_of(totals[:, 3:]) - f1_of(totals[:, :3])
    low, high = np.percentile(gains, [2.5, 97.5])
    against = min(int((gains <= 0).sum()), int((gains >= 0).sum()))
    value = f1_of(after.sum(axis=0)) - f1_of(before.sum(axis=0))
    return Gain(float(value), float(low), float(high), min(1.0, 2 * (against + 1) / (samples + 1)))
