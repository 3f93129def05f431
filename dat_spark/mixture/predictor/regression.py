"""The regression of scores on features, and the search for the features to use.

Choosing takes the differences between mixtures on one target, and above all between the good
ones. So rows are weighted by their score and centred by target, and each target's mean enters as
one more row of low weight, which sets the level. The fit is made from sums, so that leaving out a
target is cheap.

Stored predictors refer to the features by name. Each is a number that depends on a source's weight
times one that depends on the target's divergence from that source. So the predictions of many
mixtures on many targets are one product of matrices.

Features are selected by best-first search, leaving out each target in turn. The search sees only
the scores that it is given, so it can be the inner loop of a nested cross-validation.
"""

import heapq
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import entr

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.mixture.scoring import Scores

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


# A row's weight falls by e for each this share of full marks below its target's best.
_FOCUS = 0.025
_LEVEL_WEIGHT = 0.01
_RIDGE = 1e-3
_TINY = 1e-9

Teachers = Mapping[str, Sequence[str]]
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


@dataclass(frozen=True)
class Scenario:
    """The mixtures that are available for one target, and how they scored."""

    target: int
    columns: Floats
    """As [column, mixture]."""
    scores: Floats
    weights: Floats

    @property
    def moments(self) -> Floats:
        rows = np.vstack([self.columns, self.scores])
        mean = rows @ self.weights
        centred = rows - mean[:, None]
        return np.asarray(centred * self.weights @ centred.T + _LEVEL_WEIGHT * np.outer(mean, mean))


class Regression:
    """Column 0 is the intercept. Scores are fractions, and the other columns are standardised."""

    def __init__(
        self, scores: Scores, features: Features, divergences: Divergences, teachers: Teachers
    ) -> None:
        self.names = features.names
        blocks = [
            features.columns(name, scores.weights, divergences, scores.target_of)
            for name in self.names
        ]
        starts = 1 + offsets_of(np.array([block.shape[1] for block in blocks]))
        self._places = {name: np.arange(*starts[i : i + 2]) for i, name in enumerate(self.names)}
        raw = np.hstack([np.ones((len(scores.values), 1)), *blocks])
        self._centres = np.append(0, raw[:, 1:].mean(axis=0))
        self._scales = np.where(raw.std(axis=0) > _TINY, raw.std(axis=0), 1)
        columns = ((raw - self._centres) / self._scales).T
        values = scores.values / scores.full_marks

        self.scenarios = []
        for target, rows in _cases(scores, teachers):
            selected = np.ascontiguousarray(columns[:, rows])
            self.scenarios.append(Scenario(target, selected, values[rows], _weights(values[rows])))
        moments = [(scenario.target, scenario.moments) for scenario in self.scenarios]
        self._all = np.sum([sums for _, sums in moments], axis=0)
        # For each target, the sums of all the others.
        self.without = {
            left_out: np.sum([sums for target, sums in moments if target != left_out], axis=0)
            for left_out, _ in moments
        }

    def held_out(self, setting: Collection[str]) -> list[Floats]:
        """Each scenario's predictions by a fit that has seen no score on its target."""
        places = self._columns(setting)
        fits = {target: ridge(sums, places) for target, sums in self.without.items()}
        return [fits[scenario.target] @ scenario.columns[places] for scenario in self.scenarios]

    def fit(self, settings: Sequence[Collection[str]]) -> tuple[float, dict[str, Floats]]:
        """The mean of the settings' fits on all targets: its intercept and its coefficients."""
        total = np.zeros(len(self._scales))
        for places in map(self._columns, settings):
            total[places] += ridge(self._all, places)
        slopes = total / len(settings) / self._scales
        used = [name for name in self.names if any(name in setting for setting in settings)]
        intercept = float(slopes[0] - slopes @ self._centres)
        return intercept, {name: slopes[self._places[name]] for name in used}

    def _columns(self, setting: Collection[str]) -> Ints:
        return np.concatenate([[0], *(self._places[name] for name in sorted(setting))])


def _cases(scores: Scores, teachers: Teachers) -> Iterator[tuple[int, Bools]]:
    """Each target's rows and, if it is a source too, those that are out of domain."""
    for target in np.unique(scores.target_of):
        rows = scores.target_of == target
        yield int(target), rows
        # A source is in the target's domain if it is named like the target, or was taught by it.
        name = scores.targets[target]
        is_native = [name in (source, *teachers.get(source, ())) for source in scores.sources]
        foreign = rows & ~scores.weights[:, is_native].any(axis=1)
        if 0 < foreign.sum() < rows.sum():
            yield int(target), foreign


def _weights(scores: Floats) -> Floats:
    focused = np.exp((scores - scores.max()) / _FOCUS)
    # One row's share is spread over all. Else, where the scores are few and far apart, the best
    # would be the only one that counts.
    even = 1 / len(scores)
    return np.asarray((1 - even) * focused / focused.sum() + even / len(scores))


def ridge(moments: Floats, places: Ints, penalty: float = _RIDGE) -> Floats:
    """The coefficients of some columns, each penalised in proportion to its variance.

    `moments` are the weighted products of all columns: first the intercept, and last the score.
    """
    products = moments[np.ix_(places, places)]
    variances = products.diagonal() - products[0] ** 2 / products[0, 0]
    return np.linalg.solve(products + np.diag(penalty * variances + _TINY), moments[places, -1])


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
    most_levels = max(1, len(regression.without) // _TARGETS_A_LEVEL_FEATURE)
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
