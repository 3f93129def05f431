"""A small convolutional tagger in NumPy: its forward pass, and its gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from dat_spark._util.arrays import Floats, Ints

# Each layer looks so many tokens to either side.
STEPS = (1, 2, 1)


class Trace(NamedTuple):
    """What a forward pass leaves for the backward one: each layer's input and open units."""

    inputs: list[Floats]
    gates: list[Floats]
    neighbours: list[tuple[Ints, Ints]]


@dataclass(frozen=True)
class Network:
    """`layers` are the convolutions and then the output. The last row of each is its bias."""

    layers: Sequence[Floats]

    @classmethod
    def untrained(cls, width: int, labels: int, random: np.random.Generator) -> Self:
        shapes = [*[(3 * width + 1, width)] * len(STEPS), (width + 1, labels)]
        return cls([random.normal(0, s[0] ** -0.5, s).astype(np.float32) for s in shapes])

    def forward(
        self, hidden: Floats, offsets: Ints, kept: Sequence[Floats] = ()
    ) -> tuple[Floats, Trace]:
        """From each token's vector to its labels' probabilities. `kept` are dropout's masks."""
        trace = Trace([], [], [_neighbours(offsets, step) for step in STEPS])
        for number, (left, right) in enumerate(trace.neighbours):
            weights, edged = self.layers[number], _with_zeros(hidden)
            trace.inputs.append(window := np.hstack([edged[left], hidden, edged[right]]))
            units = window @ weights[:-1] + weights[-1]
            trace.gates.append(gate := (units > 0) * kept[number] if kept else units > 0)
            hidden = hidden + units * gate
        trace.inputs.append(hidden)
        return softmax(hidden @ self.layers[-1][:-1] + self.layers[-1][-1], axis=1), trace

    def backward(self, errors: Floats, trace: Trace) -> tuple[Floats, list[Floats]]:
        """From the gradient of the logits, those of the tokens' vectors and of the layers."""
        gradients = [_gradient(trace.inputs[-1], errors)]
        errors = errors @ self.layers[-1][:-1].T
        for number in reversed(range(len(STEPS))):
            inner, (left, right) = errors * trace.gates[number], trace.neighbours[number]
            gradients.insert(0, _gradient(trace.inputs[number], inner))
            before, here, after = np.hsplit(inner @ self.layers[number][:-1].T, 3)
            errors = errors + here + _with_zeros(before)[right] + _with_zeros(after)[left]
        return errors, gradients


def matrices_table(matrices: Sequence[Floats]) -> pa.Table:
    values = pa.array([matrix.ravel() for matrix in matrices], pa.list_(pa.float32()))
    return pa.table({"columns": [matrix.shape[1] for matrix in matrices], "values": values})


def matrices_in(table: pa.Table) -> list[Floats]:
    """In double precision, so that the size of a batch changes no digit that is kept."""
    pairs = zip(table["columns"].to_pylist(), table["values"], strict=True)
    return [np.array(row.values, np.float64).reshape(-1, columns) for columns, row in pairs]


def _neighbours(offsets: Ints, step: int) -> tuple[Ints, Ints]:
    """The token `step` before each and the one after, or -1 beyond its sentence."""
    places, lengths = np.arange(offsets[-1]), np.diff(offsets)
    starts, ends = np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:], lengths)
    left, right = places - step, places + step
    return np.where(left >= starts, left, -1), np.where(right < ends, right, -1)


def _with_zeros(rows: Floats) -> Floats:
    return np.vstack([rows, np.zeros((1, rows.shape[1]), rows.dtype)])


def _gradient(inputs: Floats, errors: Floats) -> Floats:
    return np.vstack([inputs.T @ errors, errors.sum(axis=0)])
