"""Fit the student to a probability of each label for each token, by Adam."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dat_spark._util.arrays import Floats, Ints, offsets_of, places_of
from dat_spark._util.hash_table import Keys
from dat_spark.adaptation.parts.student.features import IS_WHOLE_WORD, Text
from dat_spark.adaptation.parts.student.network import STEPS, Network

WIDTH = 96
_BATCH_SENTENCES = 32
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 8, 400, 12_000
_RATE, _FEATURE_RATE = 3e-3, 0.03
_DROPOUT = 0.2
# Words are hidden from it so often, so that it learns from their neighbours too.
_FEATURE_DROPOUT = 0.3


@dataclass(frozen=True)
class Weights:
    """A token's vector is its features' rows, and its word vectors times `projection`."""

    features: Floats
    projection: Floats
    network: Network

    def embedded(self, rows: Ints, vectors: Floats) -> Floats:
        projected = vectors.reshape(len(rows), len(self.projection)) @ self.projection
        return np.asarray(_indicators(rows, len(self.features)) @ self.features + projected)


def trained(text: Text, keys: Keys, vectors: Floats, targets: Floats, sentences: Ints) -> Weights:
    """On these sentences of the text. The last row of `features` is for those that it lacks."""
    random, rows = np.random.default_rng(0), keys.rows_of(text.keys)
    size = vectors.shape[1] * text.vectors.shape[1]
    weights = Weights(
        np.zeros((len(keys) + 1, WIDTH), np.float32),
        random.normal(0, 0.3 * size**-0.5, (size, WIDTH)).astype(np.float32),
        Network.untrained(WIDTH, targets.shape[1], random),
    )
    adam = _Adam([weights.projection, *weights.network.layers])
    squares = np.full(len(weights.features), 1e-4, np.float32)
    steps = int(np.clip(_PASSES * len(sentences) // _BATCH_SENTENCES, _FEWEST_STEPS, _MOST_STEPS))
    passes = -(-steps * _BATCH_SENTENCES // len(sentences))
    order = np.concatenate([random.permutation(sentences) for _ in range(passes)])

    def kept(shape: tuple[int, ...]) -> Floats:
        return (random.random(shape, np.float32) >= _DROPOUT) / np.float32(1 - _DROPOUT)

    for step, batch in enumerate(order[: steps * _BATCH_SENTENCES].reshape(steps, -1)):
        lengths = text.offsets[batch + 1] - text.offsets[batch]
        tokens, _ = places_of(text.offsets[batch], text.offsets[batch + 1])
        shown = rows[text.ids[tokens]]
        is_hidden = random.random((len(shown), 1)) < _FEATURE_DROPOUT
        shown[is_hidden & IS_WHOLE_WORD] = len(keys)
        dense = vectors[text.vectors[text.ids[tokens]]].reshape(len(tokens), -1)
        first, *masks = (kept((len(tokens), WIDTH)) for _ in range(1 + len(STEPS)))
        found, trace = weights.network.forward(
            weights.embedded(shown, dense) * first, offsets_of(lengths), masks
        )
        errors, gradients = weights.network.backward(found - targets[tokens], trace)
        errors *= first
        # The rates hold for half of the steps, and then fall to 0.
        decay = min(1.0, 2 * (1 - step / steps))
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
        for weights, mean, square, gradient in zip(
            self._weights, self._means, self._squares, gradients, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weights -= rate * mean / (np.sqrt(square) + 1e-8)


def _indicators(rows: Ints, size: int) -> sparse.csr_matrix:
    bounds = np.arange(len(rows) + 1) * rows.shape[1]
    return sparse.csr_matrix(
        (np.ones(rows.size, np.float32), rows.ravel(), bounds), (len(rows), size)
    )
