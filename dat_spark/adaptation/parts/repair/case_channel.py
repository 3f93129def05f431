"""P(T|S) for case. Each sentence has a hidden style, with its own odds of each written case."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark._util.jit import jit
from dat_spark.adaptation.casing import (
    CASES,
    LOWER,
    OPENING,
    POSITIONS,
    SHORT,
    TITLE,
    UPPER,
    CasedText,
)
from dat_spark.adaptation.parts.repair.case_model import CaseModel, Potentials
from dat_spark.corpus.encoded import Encoded

STYLES = ("edited", "lower", "upper", "headline", "careless")
EDITED, ALL_LOWER, ALL_UPPER, HEADLINE, CARELESS = range(len(STYLES))

# Where EM starts. A row is a true case, and a column the written one.
_FIRST_SHARES = (0.6, 0.15, 0.05, 0.1, 0.1)
_FIRST_CHANNELS = (
    ((0.99, 0.009, 0.001), (0.005, 0.99, 0.005), (0.005, 0.005, 0.99)),
    ((0.998, 0.001, 0.001), (0.98, 0.019, 0.001), (0.98, 0.001, 0.019)),
    ((0.02, 0.005, 0.975), (0.005, 0.02, 0.975), (0.001, 0.001, 0.998)),
    ((0.05, 0.92, 0.03), (0.005, 0.965, 0.03), (0.005, 0.045, 0.95)),
    ((0.85, 0.08, 0.07), (0.3, 0.6, 0.1), (0.3, 0.05, 0.65)),
)
_FIRST_OPENINGS = {
    EDITED: (0.03, 0.96, 0.01),
    ALL_LOWER: (0.7, 0.29, 0.01),
    CARELESS: (0.3, 0.6, 0.1),
}
_FIRST_SHORT_IN_HEADLINE = (0.55, 0.43, 0.02)
# How many tokens those are worth, which keeps each style what its name says.
_PRIOR_TOKENS = 200
_ROUNDS = 8


class Posteriors(NamedTuple):
    """Of each token's true case and each sentence's style, and expected `CaseChannel.written`."""

    cases: Floats
    styles: Floats
    counts: Floats


@dataclass(frozen=True)
class CaseChannel:
    """`written` has the odds by style, position, true case and written case."""

    shares: list[float]
    written: list[list[list[list[float]]]]

    @classmethod
    def fit(cls, sample: Encoded, model: CaseModel) -> Self:
        """By EM. With an empty sample, it is where EM starts."""
        first_written = np.repeat(np.array(_FIRST_CHANNELS)[:, None], POSITIONS, axis=1)
        for style, row in _FIRST_OPENINGS.items():
            first_written[style, OPENING, LOWER] = row
        first_written[ALL_LOWER, OPENING, TITLE] = _FIRST_OPENINGS[ALL_LOWER]
        first_written[HEADLINE, SHORT, LOWER] = _FIRST_SHORT_IN_HEADLINE
        channel, text = cls(list(_FIRST_SHARES), first_written.tolist()), CasedText.of(sample)
        potentials = model.potentials(text)
        for _ in range(_ROUNDS):
            _, styles, counts = channel.posteriors(text, potentials)
            # Rounded, so that a model's id does not depend on the processor's last digits.
            shares = styles.sum(axis=0).round(3) + _FIRST_SHARES
            written = counts.round(3) + _PRIOR_TOKENS * first_written
            written /= written.sum(axis=3, keepdims=True)
            channel = cls((shares / shares.sum()).tolist(), written.tolist())
        return channel

    def posteriors(self, cased: CasedText, potentials: Potentials) -> Posteriors:
        """The E step."""
        cases, styles, counts = _forward_backward(
            cased.text.offsets,
            cased.positions,
            cased.cases,
            _transitions(*potentials),
            potentials.cases,
            np.array(self.shares),
            self._emissions,
        )
        return Posteriors(cases, styles, counts[..., :CASES])

    @cached_property
    def _emissions(self) -> Floats:
        """A lone capital is a title or upper case, and a token with no case fits every true one."""
        written = np.array(self.written)
        lone = written[..., [TITLE, UPPER]].sum(axis=3, keepdims=True)
        return np.concatenate([written, lone, np.ones_like(lone)], axis=3)


@jit
def _transitions(
    cases: Floats, as_first: Floats, as_second: Floats, pair_cells: Ints, pair_count: float
) -> Floats:
    """For each token, P(the case before it, its own | the two words) over P(the case before it)."""
    transitions = np.zeros((len(cases), CASES, CASES))
    for second in range(1, len(cases)):
        first, total = second - 1, 0.0
        for a in range(CASES):
            for b in range(CASES):
                weight = as_first[first, a, b] * as_second[second, b, a] * cases[second, b]
                transitions[second, a, b] = weight
                total += cases[first, a] * weight
        for a in range(CASES):
            for b in range(CASES):
                transitions[second, a, b] *= pair_count / total
                if cases[first, a] > 0 and cases[second, b] > 0:
                    transitions[second, a, b] += pair_cells[second, a * CASES + b] / cases[first, a]
    return transitions


@jit
def _forward_backward(
    offsets: Ints,
    positions: Ints,
    written: Ints,
    transitions: Floats,
    cases: Floats,
    shares: Floats,
    emissions: Floats,
) -> tuple[Floats, Floats, Floats]:
    posteriors, styles = np.zeros((len(cases), CASES)), np.zeros((len(offsets) - 1, len(shares)))
    counts, forward = np.zeros(emissions.shape), np.zeros((len(shares), len(cases), CASES))
    backward, earlier = np.ones(CASES), np.ones(CASES)
    for sentence in range(len(styles)):
        start, end, best = offsets[sentence], offsets[sentence + 1], -np.inf
        for style in range(len(shares)):
            likelihood = np.log(shares[style])
            for place in range(start, end):
                total = 0.0
                for b in range(CASES):
                    weight = cases[place, b] if place == start else 0.0
                    for a in range(CASES if place > start else 0):
                        weight += forward[style, place - 1, a] * transitions[place, a, b]
                    weight *= emissions[style, positions[place], b, written[place]]
                    forward[style, place, b] = weight
                    total += weight
                for b in range(CASES):
                    forward[style, place, b] /= total
                likelihood += np.log(total)
            styles[sentence, style], best = likelihood, max(best, likelihood)
        total = 0.0
        for style in range(len(shares)):
            styles[sentence, style] = np.exp(styles[sentence, style] - best)
            total += styles[sentence, style]
        for style in range(len(shares)):
            styles[sentence, style] /= total
            if styles[sentence, style] < 1e-4:
                continue
            for b in range(CASES):
                backward[b] = 1.0
            for place in range(end - 1, start - 1, -1):
                mass = 0.0
                for b in range(CASES):
                    mass += forward[style, place, b] * backward[b]
                for b in range(CASES):
                    share = styles[sentence, style] * forward[style, place, b] * backward[b] / mass
                    posteriors[place, b] += share
                    counts[style, positions[place], b, written[place]] += share
                    earlier[b] = backward[b] * emissions[style, positions[place], b, written[place]]
                for a in range(CASES):
                    backward[a] = 0.0
                    for b in range(CASES):
                        backward[a] += transitions[place, a, b] * earlier[b] / mass
    return posteriors, styles, counts
