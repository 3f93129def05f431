"""Select features by best-first search, leaving out each target in turn.

The search sees only the scores that it is given, so it can be the inner loop of a nested
cross-validation.
"""

import heapq
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dat_spark._util.arrays import Floats
from dat_spark.mixture.predictor.features import is_level, measure_of
from dat_spark.mixture.predictor.regression import Regression, Scenario

TuningMetric = Literal["all", "squared_error", "modified_error", "oracle_loss"]
Setting = frozenset[str]

SETTINGS = 500
# The best few are hard to tell apart, and their mean is steadier than any one of them.
_AVERAGED = 10
# For the same reason there are two searches: from nothing, and from a simple default.
_STARTS = (
    frozenset[str](),
    frozenset(
        {"weights", "squares", "mean:target_tokens_unknown"}
        | {"weight_times:jensen_shannon", "square_times:jensen_shannon"}
    ),
)
# The level is learned from one number a target. Among a few targets, some measure fits it by
# chance, so then only those are tried that are known to go with accuracy.
_TARGETS_A_LEVEL_FEATURE = 8
_LIKELY_LEVELS = ("target_tokens_unknown", "perplexity")
_NEGLIGIBLE = 1e-6


class Losses(NamedTuple):
    """Means over the scenarios, with scores as fractions."""

    squared_error: float
    modified_error: float
    """|true - predicted| ** (1 + true)"""
    oracle_loss: float
    """The best score, less that of the mixture with the best prediction."""

    @classmethod
    def of(cls, scenarios: Sequence[Scenario], predictions: Sequence[Floats]) -> "Losses":
        rows = []
        for scenario, predicted in zip(scenarios, predictions, strict=True):
            true, errors = scenario.scores, np.abs(scenario.scores - predicted)
            # A setting that can't tell the mixtures apart gets no credit for their order.
            chosen = true[predicted >= predicted.max() - 1e-12].mean()
            weighted = [scenario.weights @ errors**power for power in (2, 1 + true)]
            rows.append([*weighted, true.max() - chosen])
        return cls(*np.mean(rows, axis=0).tolist())

    def under(self, metric: TuningMetric) -> float:
        """`all` is their product, in which each counts the same whatever its scale."""
        if metric == "all":
            return float(np.prod(np.add(self, _NEGLIGIBLE)))
        return float(getattr(self, metric))


def best_settings(
    regression: Regression, metric: TuningMetric = "all", budget: int = SETTINGS
) -> list[Setting]:
    """The best few of each search, best first."""
    found = [entry for start in _STARTS for entry in _search(regression, start, metric, budget)]
    return [setting for _, setting in sorted(found, key=lambda entry: entry[0])]


def _search(
    regression: Regression, start: Setting, metric: TuningMetric, budget: int
) -> list[tuple[float, Setting]]:
    """Keep adding a feature to, or taking one from, the best setting not yet expanded."""
    most_levels = max(1, regression.targets // _TARGETS_A_LEVEL_FEATURE)
    names = [
        name
        for name in regression.names
        if most_levels > 1 or not is_level(name) or measure_of(name) in _LIKELY_LEVELS
    ]
    losses: dict[Setting, float] = {}
    frontier: list[tuple[float, list[str]]] = []

    def visit(setting: Setting) -> None:
        if setting not in losses and sum(map(is_level, setting)) <= most_levels:
            held_out = regression.held_out(setting)
            losses[setting] = Losses.of(regression.scenarios, held_out).under(metric)
            heapq.heappush(frontier, (losses[setting], sorted(setting)))

    visit(start)
    while frontier and len(losses) < budget:
        setting = frozenset(heapq.heappop(frontier)[1])
        for name in names:
            visit(setting ^ {name})
    best = sorted(losses, key=lambda setting: (losses[setting], len(setting)))[:_AVERAGED]
    return [(losses[setting], setting) for setting in best]
