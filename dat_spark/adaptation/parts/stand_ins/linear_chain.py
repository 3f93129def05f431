"""A conditional random field over the states of `Examples`, with no weights on transitions.

A token's score for a state is the sum of what the words of its window give to it. Only runs of
open tokens are computed: any other token is outside all spans. `gains` are the exponentials of a
run's scores. State 0 is outside, and then come the types alone, first, inside and last in a span.
"""

from typing import Any, NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark._util.jit import jit, jit_leaf

_RATE, _DECAY, _FIRST_SQUARES = 0.1, 0.001, 0.1
# A token whose right state is this probable changes no weight.
_CONVERGED = 0.997


class Features(NamedTuple):
    """For each word, its rows of weights and their values. The last word is a sentence's edge.

    Column c speaks of the token `steps[positions[c]]` before the word; `steps[0]` is 0.
    """

    rows: Ints
    values: Floats
    positions: Ints
    steps: Ints


class Text(NamedTuple):
    ids: Ints
    offsets: Ints
    is_open: Bools


@jit_leaf
def _posteriors(gains: Floats, size: int, types: int, forward: Floats, backward: Floats) -> None:
    """Forward and backward values whose product is each state's probability. Rescales `gains`."""
    is_chain = gains.shape[1] > 1 + types
    for token in range(size):
        ended = 1.0
        if token and is_chain:
            ended = forward[token - 1, 0]
            for alone in range(1, 1 + types):
                ended += forward[token - 1, alone] + forward[token - 1, alone + 3 * types]
        total = 0.0
        for state in range(1 + types):
            forward[token, state] = ended * gains[token, state]
            total += forward[token, state]
        for first in range(1 + types, 1 + 2 * types if is_chain else 0):
            inside, last = first + types, first + 2 * types
            if token == size - 1:
                gains[token, first] = gains[token, inside] = 0.0
            begun = forward[token - 1, first] + forward[token - 1, inside] if token else 0.0
            forward[token, first] = ended * gains[token, first]
            forward[token, inside] = begun * gains[token, inside]
            forward[token, last] = begun * gains[token, last]
            total += forward[token, first] + forward[token, inside] + forward[token, last]
        scale = 1 / total
        for state in range(gains.shape[1]):
            forward[token, state] *= scale
            gains[token, state] *= scale
            backward[token, state] = 1.0
    for token in range(size - 1 if is_chain else 0, 0, -1):
        opening = 0.0
        for state in range(1 + 2 * types):
            opening += gains[token, state] * backward[token, state]
        backward[token - 1, 0] = opening
        for alone in range(1, 1 + types):
            first, inside, last = alone + types, alone + 2 * types, alone + 3 * types
            going_on = gains[token, inside] * backward[token, inside]
            going_on += gains[token, last] * backward[token, last]
            backward[token - 1, alone] = backward[token - 1, last] = opening
            backward[token - 1, first] = backward[token - 1, inside] = going_on


@jit
def _runs(text: Text, sentences: Ints) -> list[tuple[Any, ...]]:
    """The start and stop of each run of open tokens, and those of its sentence."""
    runs = []
    for sentence in sentences:
        start = first = text.offsets[sentence]
        end = text.offsets[sentence + 1]
        for stop in range(first, end + 1):
            if stop == end or not text.is_open[stop]:
                if start < stop:
                    runs.append((np.int64(start), stop, first, end))
                start = stop + 1
    return runs


@jit
def _buffers(text: Text, states: int) -> tuple[Floats, Floats, Floats]:
    longest = np.diff(text.offsets).max() if len(text.offsets) > 1 else 0
    return np.empty((longest, states)), np.empty((longest, states)), np.empty((longest, states))


@jit
def position_scores(features: Features, weights: Floats, max_score: float) -> Floats:
    """What each word adds, from each place in the window, to each state's log odds against O."""
    scores = np.zeros((len(features.rows), len(features.steps), weights.shape[1]), np.float32)
    for word in range(len(scores)):
        for column, position in enumerate(features.positions):
            row, value = features.rows[word, column], features.values[word, column]
            if value:
                for state in range(weights.shape[1]):
                    scores[word, position, state] += value * (weights[row, state] - weights[row, 0])
        for position in range(len(features.steps)):
            for state in range(weights.shape[1]):
                scores[word, position, state] = min(scores[word, position, state], max_score)
    return scores


@jit_leaf
def _gather(ids: Ints, start: int, stop: int, factors: Floats, steps: Ints, gains: Floats) -> None:
    """Fill `gains` for a run of the sentence `ids`."""
    for token in range(start, stop):
        for state in range(factors.shape[2]):
            gains[token - start, state] = factors[ids[token], 0, state]
        for position in range(1, len(steps)):
            near = token + steps[position]
            word = ids[near] if 0 <= near < len(ids) else len(factors) - 1
            for state in range(factors.shape[2]):
                gains[token - start, state] *= factors[word, position, state]


@jit
def likely_spans(
    text: Text, factors: Floats, steps: Ints, types: int, min_probability: float
) -> tuple[Ints, Floats]:
    """Start, end and type of the likeliest spans that don't overlap, and their probabilities.

    `factors` is the exponential of `position_scores`.
    """
    gains, forward, backward = _buffers(text, factors.shape[2])
    spans, probabilities, count = np.empty((len(text.ids), 3), np.int64), np.empty(len(text.ids)), 0
    room = int(len(gains) / min_probability) + 1
    found, chances = np.empty((room, 3), np.int64), np.empty(room)
    for start, stop, first, end in _runs(text, np.arange(len(text.offsets) - 1)):
        _gather(text.ids[first:end], start - first, stop - first, factors, steps, gains)
        _posteriors(gains, stop - start, types, forward, backward)
        run = gains[: stop - start]
        size = _candidates(run, forward, backward, types, min_probability, found, chances)
        for _ in range(size):
            best = chances[:size].argmax()
            if not chances[best]:
                break
            low, high, kind = found[best, 0], found[best, 1], found[best, 2]
            spans[count], probabilities[count] = (start + low, start + high, kind), chances[best]
            count += 1
            for other in range(size):
                chances[other] *= found[other, 1] <= low or found[other, 0] >= high
    return spans[:count], probabilities[:count]


@jit_leaf
def _candidates(
    gains: Floats,
    forward: Floats,
    backward: Floats,
    types: int,
    min_probability: float,
    found: Ints,
    probabilities: Floats,
) -> int:
    """Write a run's likely spans to `found`, and return their number."""
    count = 0
    for start in range(len(gains)):
        for kind in range(types):
            first, inside, last = 1 + kind + types, 1 + kind + 2 * types, 1 + kind + 3 * types
            probability, end = forward[start, 1 + kind] * backward[start, 1 + kind], start + 1
            begun = forward[start, first] if first < gains.shape[1] else 0.0
            while True:
                if probability > min_probability:
                    found[count, 0], found[count, 1], found[count, 2] = start, end, kind
                    probabilities[count] = probability
                    count += 1
                if not begun or begun * backward[end - 1, first] <= min_probability:
                    break
                probability = begun * gains[end, last] * backward[end, last]
                begun, end = begun * gains[end, inside], end + 1
    return count


def untrained(rows: int, states: int) -> tuple[Floats, Floats]:
    """Weights, and AdaGrad's sums of squared gradients."""
    shape = rows, states
    return np.zeros(shape, np.float32), np.full(shape, _FIRST_SQUARES, np.float32)


@jit
def train_epoch(
    text: Text,
    features: Features,
    states: Ints,
    importance: Floats,
    order: Ints,
    types: int,
    weights: Floats,
    squares: Floats,
) -> None:
    """One pass of AdaGrad over the sentences in `order`."""
    width, edge = weights.shape[1], len(features.rows) - 1
    gains, forward, backward = _buffers(text, width)
    words = np.empty((len(gains), len(features.steps)), np.int64)
    scores, errors = np.empty(width, np.float32), np.empty(width, np.float32)
    for start, stop, first, end in _runs(text, order):
        for token in range(stop - start):
            for position, step in enumerate(features.steps):
                near = start + token + step
                words[token, position] = text.ids[near] if first <= near < end else edge
            scores[:] = 0
            for column, position in enumerate(features.positions):
                word = words[token, position]
                row, value = features.rows[word, column], features.values[word, column]
                for state in range(width):
                    scores[state] += value * weights[row, state]
            highest = scores.max()
            for state in range(width):
                gains[token, state] = np.exp(max(scores[state] - highest, -30.0))
        _posteriors(gains, stop - start, types, forward, backward)
        for token in range(stop - start):
            right = states[start + token]
            if forward[token, right] * backward[token, right] > _CONVERGED:
                continue
            for state in range(width):
                error = forward[token, state] * backward[token, state] - (state == right)
                errors[state] = error * importance[start + token]
            for column, position in enumerate(features.positions):
                word = words[token, position]
                row, value = features.rows[word, column], features.values[word, column]
                for state in range(width if value else 0):
                    slope = errors[state] * value + _DECAY * weights[row, state]
                    squares[row, state] += slope * slope
                    weights[row, state] -= _RATE * slope / np.sqrt(squares[row, state])
