"""The student, a small convolutional tagger in NumPy: its inputs, its passes and its training.

Stored weights rely on what `inputs_of` shows it of each token, so that never changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dat_spark._util.arrays import (
    Floats,
    Ints,
    column_matrix,
    hash_strings,
    matrix_column,
    offsets_of,
    places_of,
)
from dat_spark._util.hash_table import Keys, padded
from dat_spark._util.jit import jit
from dat_spark.adaptation.forms import AFFIXES, LOWER, OUTLINE, SKELETON, features, forms_of
from dat_spark.corpus.encoded import Encoded
from dat_spark.frozen.marginals import softmax

_DIMENSIONS = 192
# Vectors are stored as int8, in which this is 1.
_ONE = 32
_LONGEST_PREFIX = 12
# The columns of `Inputs.keys` that stand for one word.
_IS_WHOLE_WORD = np.isin(np.arange(AFFIXES.stop + 3), [LOWER, SKELETON, AFFIXES.stop])

# Each layer looks so many tokens to either side.
_STEPS = (1, 2, 1)

_WIDTH = 64
# A layer multiplies so many tokens at a time. A product's last digits depend on its shape, so with
# one shape they are the same in every batch.
_TILE_TOKENS = 64
_BATCH_SENTENCES = 32
_FEWEST_STEPS, _MOST_STEPS = 400, 12_000
_RATE, _FEATURE_RATE = 3e-3, 0.03
_DROPOUT = 0.2
# Words are hidden from it so often, so that it learns from their neighbours too.
_FEATURE_DROPOUT = 0.3


class Inputs(NamedTuple):
    """Token i is the word `ids[i]`, which has a row of `keys` and a row of `vectors`."""

    ids: Ints
    offsets: Ints
    keys: Ints
    vectors: Ints


class WordVectors:
    """The frozen model's own, which tell the student of words that the target never had."""

    def __init__(self, table: pa.Table) -> None:
        self.table, self._keys = table, Keys(table["word"])
        self.matrix: Floats = padded(column_matrix(table["vector"]).astype(np.float32) / _ONE)

    @classmethod
    def of(cls, known: tuple[list[str], Floats] | None) -> Self:
        """Reduced to their principal components."""
        words, matrix = known or ([], np.zeros((0, 1), np.float32))
        if words:
            matrix = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)
            matrix = matrix - matrix.mean(axis=0)
            matrix = matrix @ np.linalg.eigh(matrix.T @ matrix)[1][:, ::-1][:, :_DIMENSIONS]
            matrix = matrix / max(matrix.std(), 1e-9)
        vectors = matrix_column(np.clip(np.rint(_ONE * matrix), -127, 127).astype(np.int8))
        return cls(pa.table({"word": hash_strings(words), "vector": vectors}))

    def rows_of(self, words: pa.Array) -> tuple[Ints, Ints]:
        """For each word its own row, or else its longest prefix's, and the letters left over."""
        rows, lengths = self._keys.rows_of(hash_strings(words)), pc.utf8_length(words).to_numpy()
        rest = np.where(rows < len(self._keys), 0, lengths)
        for size in range(_LONGEST_PREFIX, 1, -1):
            if len(missing := np.flatnonzero((rows == len(self._keys)) & (lengths > size))):
                prefixes = pc.utf8_slice_codeunits(words.take(missing), 0, size)
                rows[missing] = self._keys.rows_of(hash_strings(prefixes))
                rest[missing] = lengths[missing] - size
        return rows, np.minimum(rest, 5)


def inputs_of(written: Encoded, translated: Encoded, vectors: WordVectors) -> Inputs:
    """A word is a pair of a token's translation and of how it was written."""
    pairs, ids = np.unique(translated.ids.astype(np.int64) << 32 | written.ids, return_inverse=True)
    words, originals = translated.words.take(pairs >> 32), written.words.take(pairs & 0xFFFF_FFFF)
    (rows, rest), (lower_rows, lower_rest) = map(vectors.rows_of, (words, pc.utf8_lower(words)))
    others = [hash_strings(words), forms_of(originals)[:, OUTLINE], 8 * rest + lower_rest]
    keys = features([*forms_of(words).T, *others])
    return Inputs(ids, translated.offsets, keys, np.column_stack([rows, lower_rows]))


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
        shapes = [*[(3 * width + 1, width)] * len(_STEPS), (width + 1, labels)]
        return cls([random.normal(0, s[0] ** -0.5, s).astype(np.float32) for s in shapes])

    def forward(
        self, hidden: Floats, offsets: Ints, kept: Sequence[Floats] = ()
    ) -> tuple[Floats, Trace]:
        """From each token's vector to its labels' probabilities. `kept` are dropout's masks."""
        trace = Trace([], [], [_neighbours(offsets, step) for step in _STEPS])
        for number, (left, right) in enumerate(trace.neighbours):
            weights = self.layers[number]
            windows = _beside(hidden, left, right)
            trace.inputs.append(windows[: len(hidden)])
            tiles = windows.reshape(-1, _TILE_TOKENS, windows.shape[1]) @ weights[:-1]
            units = tiles.reshape(-1, hidden.shape[1])[: len(hidden)]
            units += weights[-1]
            gate: Any = (units > 0) * kept[number] if kept else units > 0
            trace.gates.append(gate)
            units *= gate
            hidden = np.add(units, hidden, out=units)
        trace.inputs.append(hidden)
        return softmax(hidden @ self.layers[-1][:-1] + self.layers[-1][-1]), trace

    def backward(self, errors: Floats, trace: Trace) -> tuple[Floats, list[Floats]]:
        """From the gradient of the logits, those of the tokens' vectors and of the layers."""
        gradients = [_gradient(trace.inputs[-1], errors)]
        errors = errors @ self.layers[-1][:-1].T
        for number in reversed(range(len(_STEPS))):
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


@jit
def _beside(hidden: Floats, left: Ints, right: Ints) -> Floats:
    """Each token's vector between those of its two neighbours, and zeros to fill the last tile."""
    width = hidden.shape[1]
    window = np.empty((len(hidden) + -len(hidden) % _TILE_TOKENS, 3 * width), hidden.dtype)
    window[len(hidden) :] = 0
    for token in range(len(hidden)):
        for place, other in enumerate((left[token], token, right[token])):
            for unit in range(width):
                window[token, place * width + unit] = hidden[other, unit] if other >= 0 else 0
    return window


def _with_zeros(rows: Floats) -> Floats:
    return np.vstack([rows, np.zeros((1, rows.shape[1]), rows.dtype)])


def _gradient(inputs: Floats, errors: Floats) -> Floats:
    return np.vstack([inputs.T @ errors, errors.sum(axis=0)])


@dataclass(frozen=True)
class Weights:
    """A token's vector is its features' rows, and its word vectors times `projection`."""

    features: Floats
    projection: Floats
    network: Network

    @classmethod
    def untrained(cls, inputs: int, labels: int) -> Self:
        """For `inputs` values of word vectors. Its one row of features is for those it lacks."""
        random = np.random.default_rng(0)
        projection = random.normal(0, 0.3 * inputs**-0.5, (inputs, _WIDTH)).astype(np.float32)
        return cls(np.zeros((1, _WIDTH)), projection, Network.untrained(_WIDTH, labels, random))

    def embedded(self, rows: Ints, vectors: Floats) -> Floats:
        projected = vectors.reshape(len(rows), len(self.projection)) @ self.projection
        return np.asarray(_indicators(rows, len(self.features)) @ self.features + projected)


class Schedule(NamedTuple):
    """How often it reads its examples, and the share of the full learning rates that it takes."""

    passes: int
    rate: float


def trained(
    start: Weights,
    text: Inputs,
    keys: Keys,
    vectors: Floats,
    targets: Floats,
    sentences: Ints,
    schedule: Schedule,
) -> Weights:
    """On these sentences of the text. `start` has a row of features for each key, and one more."""
    random, rows = np.random.default_rng(0), keys.rows_of(text.keys)
    features, projection, *layers = (
        np.array(matrix, np.float32)
        for matrix in (start.features, start.projection, *start.network.layers)
    )
    weights = Weights(features, projection, Network(layers))
    adam = _Adam([weights.projection, *weights.network.layers])
    squares = np.full(len(weights.features), 1e-4, np.float32)
    steps = schedule.passes * len(sentences) // _BATCH_SENTENCES
    steps = int(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS))
    passes = -(-steps * _BATCH_SENTENCES // len(sentences))
    order = np.concatenate([random.permutation(sentences) for _ in range(passes)])

    def kept(shape: tuple[int, ...]) -> Floats:
        return (random.random(shape, np.float32) >= _DROPOUT) / np.float32(1 - _DROPOUT)

    for step, batch in enumerate(order[: steps * _BATCH_SENTENCES].reshape(steps, -1)):
        lengths = text.offsets[batch + 1] - text.offsets[batch]
        tokens, _ = places_of(text.offsets[batch], text.offsets[batch + 1])
        shown = rows[text.ids[tokens]]
        is_hidden = random.random((len(shown), 1)) < _FEATURE_DROPOUT
        shown[is_hidden & _IS_WHOLE_WORD] = len(keys)
        dense = vectors[text.vectors[text.ids[tokens]]].reshape(len(tokens), -1)
        first, *masks = (kept((len(tokens), features.shape[1])) for _ in range(1 + len(_STEPS)))
        hidden = weights.embedded(shown, dense) * first
        found, trace = weights.network.forward(hidden, offsets_of(lengths), masks)
        errors, gradients = weights.network.backward(found - targets[tokens], trace)
        errors *= first
        # The rates hold for half of the steps, and then fall to 0.
        decay = schedule.rate * min(1.0, 2 * (1 - step / steps))
        adam.step([dense.T @ errors, *gradients], _RATE * decay)
        # Few features are in a batch, so they take AdaGrad's steps, which leave the others alone.
        used, local = np.unique(shown, return_inverse=True)
        slopes = _indicators(local.reshape(shown.shape), len(used)).T @ errors
        squares[used] += (slopes**2).mean(axis=1)
        weights.features[used] -= _FEATURE_RATE * decay * slopes / np.sqrt(squares[used, None])
    return weights


class _Adam:
    def __init__(self, weights: list[Floats]) -> None:
        self._weights, self._steps = weights, 0
        self._means, self._squares = ([np.zeros_like(w) for w in weights] for _ in range(2))

    def step(self, gradients: list[Floats], rate: float) -> None:
        self._steps += 1
        rate *= (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for number, gradient in enumerate(gradients):
            mean, square = self._means[number], self._squares[number]
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            self._weights[number] -= rate * mean / (np.sqrt(square) + 1e-8)


def _indicators(rows: Ints, size: int) -> sparse.csr_matrix:
    bounds = np.arange(len(rows) + 1) * rows.shape[1]
    cells = np.ones(rows.size, np.float32), rows.ravel(), bounds
    return sparse.csr_matrix(cells, (len(rows), size))
