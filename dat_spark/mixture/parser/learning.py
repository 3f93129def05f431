"""The training loops: averaged AdaGrad on a structured hinge loss.

Every model is trained to the same margin, which puts all sources' scores on one scale. `order`
is always the sentences to visit, as [epoch, visit].
"""

from typing import NamedTuple

import numpy as np

from dat_spark._util.jit import jit, jit_leaf
from dat_spark.mixture.parser.decoding import best_tags, best_tree
from dat_spark.mixture.parser.features import (
    MAX_ARC_FEATURES,
    MAX_TOKENS,
    Hashes,
    Ids,
    Scores,
    arc_features,
    tag_contexts,
    tags_between,
)
from dat_spark.mixture.parser.prefetch import prefetch

_CACHE_LINE_FLOATS = 16
_EPOCHS_SKIPPED = 4.0  # for each unit by which a wrong answer stays clear of the margin
_SKIPPED_ARC = -4.0


class Learner(NamedTuple):
    weights: Scores
    """As [row, label]."""
    sums: Scores
    """As [row, label, 2]: the squared gradients, and the mean change of the weight over the run."""
    rate: float
    margin: float


@jit_leaf
def _update(learner: Learner, rows: Ids, label: int, sign: float, remaining: float) -> None:
    """A step for each row. It counts in the average for the share of the run that remains."""
    weights, sums = learner.weights, learner.sums
    for row in rows:
        prefetch(sums, 2 * (row * weights.shape[1] + label))
    for row in rows:
        sums[row, label, 0] += np.float32(1)
        step = np.float32(sign * learner.rate) / np.sqrt(sums[row, label, 0])
        weights[row, label] += step
        sums[row, label, 1] += step * np.float32(remaining)


@jit_leaf
def _label_scores(weights: Scores, rows: Ids, scores: Scores) -> None:
    for row in rows:
        for label in range(0, len(scores), _CACHE_LINE_FLOATS):
            prefetch(weights, row * len(scores) + label)
    for label in range(len(scores)):
        scores[label] = 0
    for row in rows:
        for label in range(len(scores)):
            scores[label] += weights[np.uint32(row), label]


@jit_leaf
def _next_epoch(epoch: int, violation: float) -> int:
    """When to look again. As in LIBLINEAR's shrinking, what is far from the margin can wait."""
    return epoch + 1 + int(min(max(-violation * _EPOCHS_SKIPPED, 0.0), 100.0))


@jit
def learn_tags(
    learner: Learner, order: Hashes, offsets: Hashes, rows: Ids, after: Ids, gold: Ids
) -> None:
    """`rows` are each token's features, and `after` each tag's feature as the previous one."""
    transitions = np.empty((len(after), len(after)), np.float32)
    for visit, sentence in enumerate(order.ravel()):
        remaining = 1 - visit / order.size
        start, end = offsets[sentence], offsets[sentence + 1]
        truth = gold[start:end]
        emissions = np.empty((len(truth), len(after)), np.float32)
        for i in range(len(truth)):
            _label_scores(learner.weights, rows[start + i], emissions[i])
            emissions[i, truth[i]] -= learner.margin
        for previous, row in enumerate(after):
            for tag in range(len(after)):
                transitions[previous, tag] = learner.weights[row, tag]
        guess = best_tags(emissions, transitions)
        for i in range(len(truth)):
            wrong = guess[i] != truth[i]
            follows_wrong = i > 0 and guess[i - 1] != truth[i - 1]
            if wrong:
                _update(learner, rows[start + i], truth[i], 1.0, remaining)
                _update(learner, rows[start + i], guess[i], -1.0, remaining)
            if follows_wrong or (wrong and i > 0):
                _update(learner, after[truth[i - 1] :][:1], truth[i], 1.0, remaining)
                _update(learner, after[guess[i - 1] :][:1], guess[i], -1.0, remaining)


@jit_leaf
def _score_heads(
    weights: Scores,
    sentence: tuple[Hashes, Hashes, Hashes],
    dependent: int,
    heads: Ids,
    found: Ids,
    scores: Scores,
) -> None:
    """All features are found before any weight is read, so that memory has time to deliver."""
    words, contexts, between = sentence
    for place, head in enumerate(heads):
        row = found[place]
        row[-1] = arc_features(words, contexts, between[dependent, head], head, dependent, row)
        for feature in range(row[-1]):
            prefetch(weights, row[feature])
    for place in range(len(heads)):
        score = np.float32(0)
        for feature in range(found[place, -1]):
            score += weights[np.uint32(found[place, feature])]
        scores[place] = score


@jit
def learn_arcs(
    learner: Learner, order: Hashes, offsets: Hashes, words: Hashes, codes: Hashes, gold: Ids
) -> None:
    """`gold` has each token's head in its sentence."""
    first_arcs = np.zeros(len(offsets), np.int64)
    for i in range(len(offsets) - 1):
        first_arcs[i + 1] = first_arcs[i] + (offsets[i + 1] - offsets[i]) ** 2
    due, weights = np.zeros(first_arcs[-1], np.uint8), learner.weights.ravel()
    found = np.empty((MAX_TOKENS, MAX_ARC_FEATURES), np.int32)
    heads, scores = np.empty(MAX_TOKENS, np.int32), np.empty(MAX_TOKENS, np.float32)
    for visit, sentence in enumerate(order.ravel()):
        epoch, remaining = visit // order.shape[1], 1 - visit / order.size
        start, end = offsets[sentence], offsets[sentence + 1]
        tokens, truth, size = words[start:end], gold[start:end], end - start
        contexts, between = tag_contexts(codes[start:end]), tags_between(codes[start:end])
        violations, violated = np.full((size, size), _SKIPPED_ARC, np.float32), False
        for i in range(size):
            first, count = first_arcs[sentence] + i * size, 1
            heads[0], violations[truth[i], i] = truth[i], 0
            for head in range(size):
                if head != truth[i] and due[first + head] <= epoch:
                    heads[count] = head
                    count += 1
            if count > 1:
                _score_heads(weights, (tokens, contexts, between), i, heads[:count], found, scores)
            for place in range(1, count):
                violation = scores[place] + learner.margin - scores[0]
                violations[heads[place], i] = violation
                due[first + heads[place]] = _next_epoch(epoch, violation)
                violated |= violation > 0
        guess = best_tree(violations) if violated else truth
        for i in range(size):
            if guess[i] != truth[i]:
                for head, sign in ((truth[i], 1.0), (guess[i], -1.0)):
                    count = arc_features(tokens, contexts, between[i, head], head, i, found[0])
                    _update(learner, found[0, :count], 0, sign, remaining)


@jit
def learn_relations(
    learner: Learner, order: Hashes, offsets: Hashes, rows: Ids, starts: Hashes, gold: Ids
) -> None:
    """Token i has the features `rows[starts[i]:starts[i + 1]]`."""
    scores, due = np.empty(learner.weights.shape[1], np.float32), np.zeros(len(gold), np.uint8)
    for visit, sentence in enumerate(order.ravel()):
        epoch, remaining = visit // order.shape[1], 1 - visit / order.size
        for i in range(offsets[sentence], offsets[sentence + 1]):
            if due[i] > epoch:
                continue
            features = rows[starts[i] : starts[i + 1]]
            _label_scores(learner.weights, features, scores)
            to_beat, scores[gold[i]] = scores[gold[i]] - learner.margin, -np.inf
            guess = int(scores.argmax())
            due[i] = _next_epoch(epoch, scores[guess] - to_beat)
            if scores[guess] > to_beat:
                _update(learner, features, gold[i], 1.0, remaining)
                _update(learner, features, guess, -1.0, remaining)
