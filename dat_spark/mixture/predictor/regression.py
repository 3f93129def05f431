"""The regression of scores on features, fitted from sums so that leaving out a target is cheap.

Choosing takes the differences between mixtures on one target, and above all between the good
ones. So rows are weighted by their score and centred by target, and each target's mean enters as
one more row of low weight, which sets the level.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark.mixture.predictor.features import Divergences, Features
from dat_spark.mixture.predictor.scores import Scores

# A row's weight falls by e for each this share of full marks below its target's best.
_FOCUS = 0.025
_LEVEL_WEIGHT = 0.01
_RIDGE = 1e-3
_TINY = 1e-9

Teachers = Mapping[str, Sequence[str]]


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
        self._without = {
            left_out: np.sum([sums for target, sums in moments if target != left_out], axis=0)
            for left_out, _ in moments
        }

    @property
    def targets(self) -> int:
        return len(self._without)

    def held_out(self, setting: Collection[str]) -> list[Floats]:
        """Each scenario's predictions by a fit that has seen no score on its target."""
        places = self._columns(setting)
        fits = {target: _solve(sums, places) for target, sums in self._without.items()}
        return [fits[scenario.target] @ scenario.columns[places] for scenario in self.scenarios]

    def fit(self, settings: Sequence[Collection[str]]) -> tuple[float, dict[str, Floats]]:
        """The mean of the settings' fits on all targets: its intercept and its coefficients."""
        total = np.zeros(len(self._scales))
        for places in map(self._columns, settings):
            total[places] += _solve(self._all, places)
        slopes = total / len(settings) / self._scales
        used = [name for name in self.names if any(name in setting for setting in settings)]
        intercept = float(slopes[0] - slopes @ self._centres)
        return intercept, {name: slopes[self._places[name]] for name in used}

    def _columns(self, setting: Collection[str]) -> Ints:
        return np.concatenate([[0], *(self._places[name] for name in sorted(setting))])


def foreign_sources(sources: Sequence[str], teachers: Teachers, target: str) -> Bools:
    """Which sources are out of the target's domain: not named like it, and not taught by it."""
    return np.array([target not in (source, *teachers.get(source, ())) for source in sources])


def _cases(scores: Scores, teachers: Teachers) -> Iterator[tuple[int, Bools]]:
    """Each target's rows and, if it is a source too, those that are out of domain."""
    for target in np.unique(scores.target_of):
        rows = scores.target_of == target
        yield int(target), rows
        is_native = ~foreign_sources(scores.sources, teachers, scores.targets[target])
        foreign = rows & ~scores.weights[:, is_native].any(axis=1)
        if 0 < foreign.sum() < rows.sum():
            yield int(target), foreign


def _weights(scores: Floats) -> Floats:
    focused = np.exp((scores - scores.max()) / _FOCUS)
    # One row's share is spread over all. Else, where the scores are few and far apart, the best
    # would be the only one that counts.
    even = 1 / len(scores)
    return np.asarray((1 - even) * focused / focused.sum() + even / len(scores))


def _solve(moments: Floats, places: Ints) -> Floats:
    products = moments[np.ix_(places, places)]
    variances = products.diagonal() - products[0] ** 2 / products[0, 0]
    return np.linalg.solve(products + np.diag(_RIDGE * variances + _TINY), moments[places, -1])
