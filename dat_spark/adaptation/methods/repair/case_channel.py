"""P(T|S) for case. Each sentence has a hidden style, with its own odds of each written case."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, column_matrix, matrix_column
from dat_spark._util.jit import jit
from dat_spark.adaptation.methods.repair.case_model import Potentials
from dat_spark.adaptation.methods.repair.cases import (
    CASES,
    LOWER,
    OPENING,
    POSITIONS,
    SHORT,
    TITLE,
    UPPER,
    CasedText,
)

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


class Posteriors(NamedTuple):
    """Of each token's true case and each sentence's style, and expected `CaseChannel.written`."""

    cases: Floats
    styles: Floats
    counts: Floats


@dataclass(frozen=True)
class CaseChannel:
    shares: Floats
    # By style, position, true case and written case.
    written: Floats

    @classmethod
    def first(cls) -> Self:
        written = np.repeat(np.array(_FIRST_CHANNELS)[:, None], POSITIONS, axis=1)
        for style, row in _FIRST_OPENINGS.items():
            written[style, OPENING, LOWER] = row
        written[ALL_LOWER, OPENING, TITLE] = _FIRST_OPENINGS[ALL_LOWER]
        written[HEADLINE, SHORT, LOWER] = _FIRST_SHORT_IN_HEADLINE
        return cls(np.array(_FIRST_SHARES), written)

    @classmethod
    def fitted(cls, styles: Floats, counts: Floats) -> Self:
        """The M step, from summed `Posteriors`."""
        first = cls.first()
        shares, written = styles + first.shares, counts + _PRIOR_TOKENS * first.written
        return cls(shares / shares.sum(), written / written.sum(axis=3, keepdims=True))

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        written = column_matrix(table["written"]).reshape(-1, POSITIONS, CASES, CASES)
        return cls(table["share"].to_numpy(), written)

    def to_table(self) -> pa.Table:
        written = matrix_column(self.written.reshape(len(STYLES), -1))
        return pa.table({"style": STYLES, "share": self.shares, "written": written})

    def posteriors(self, cased: CasedText, potentials: Potentials) -> Posteriors:
        """The E step."""
        # A lone capital is a title or upper case, and a token with no case fits every true one.
        lone = self.written[..., [TITLE, UPPER]].sum(axis=3, keepdims=True)
        emissions = np.concatenate([self.written, lone, np.ones_like(lone)], axis=3)
        text = cased.text
        cases, styles, counts = _forward_backward(
            text.ids.astype(np.int64),
            text.offsets,
            cased.positions,
            cased.cases,
            _transitions(text.ids.astype(np.int64), *potentials),
            potentials.cases,
            np.array(self.shares),
            emissions,
        )
        return Posteriors(cases, styles, counts[..., :CASES])


@jit
def _transitions(
    ids: Ints,
    cases: Floats,
    as_first: Floats,
    as_second: Floats,
    pairs: Ints,
    pair_cells: Ints,
    pair_count: float,
) -> Floats:
    """For each token, P(the case before it, its own | the two words) over P(the case before it)."""
    transitions = np.zeros((len(ids), CASES, CASES))
    for place in range(1, len(ids)):
        first, second, total = ids[place - 1], ids[place], 0.0
        for a in range(CASES):
            for b in range(CASES):
                weight = as_first[first, a, b] * as_second[second, b, a] * cases[second, b]
                transitions[place, a, b] = weight
                total += cases[first, a] * weight
        for a in range(CASES):
            for b in range(CASES):
                transitions[place, a, b] *= pair_count / total
                if cases[first, a] > 0 and cases[second, b] > 0:
                    seen = pair_cells[pairs[place], a * CASES + b]
                    transitions[place, a, b] += seen / cases[first, a]
    return transitions


@jit
def _forward_backward(
    ids: Ints,
    offsets: Ints,
    positions: Ints,
    written: Ints,
    transitions: Floats,
    cases: Floats,
    shares: Floats,
    emissions: Floats,
) -> tuple[Floats, Floats, Floats]:
    posteriors, styles = np.zeros((len(ids), CASES)), np.zeros((len(offsets) - 1, len(shares)))
    counts, forward = np.zeros(emissions.shape), np.zeros((len(shares), len(ids), CASES))
    backward, earlier = np.ones(CASES), np.ones(CASES)
    for sentence in range(len(styles)):
        start, end, best = offsets[sentence], offsets[sentence + 1], -np.inf
        for style in range(len(shares)):
            likelihood = np.log(shares[style])
            for place in range(start, end):
                total = 0.0
                for b in range(CASES):
                    weight = cases[ids[place], b] if place == start else 0.0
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
