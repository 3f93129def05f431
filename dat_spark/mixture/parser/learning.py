"""Train a model on a treebank, from nothing or as a correction to another model.

The loops are averaged AdaGrad on a structured hinge loss. Every model is trained to the same
margin, which puts all sources' scores on one scale. `order` is always the sentences to visit, as
[epoch, visit].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.jit import jit, jit_leaf
from dat_spark.corpus.encoded import Encoded
from dat_spark.mixture.parser.features import (
    ARC_BUCKETS,
    LABEL_BUCKETS,
    MAX_ARC_FEATURES,
    MAX_TOKENS,
    Hashes,
    Ids,
    Scores,
    arc_features,
    describe_words,
    relation_features,
    tag_codes,
    tag_contexts,
    tags_between,
    token_features,
    transition_features,
)
from dat_spark.mixture.parser.inference import best_tags, best_tree, prefetch
from dat_spark.mixture.parser.source import (
    ARCS,
    LABELLER,
    PARAMETERS,
    PARTS,
    TAGGER,
    Matrices,
    trainable,
)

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


@dataclass(frozen=True)
class Schedule:
    epochs: int
    rate: float
    margin: float = 1.0
    initial_squares: float = 0.0
    """AdaGrad's initial accumulator, which damps a feature's first steps."""


def train_parameters(
    treebank: pa.Table,
    start: Matrices,
    schedule: Schedule,
    seed: int = 0,
    parts: Sequence[str] = PARTS,
) -> pa.Table:
    """What training adds to `start`, which must know the treebank's labels, as `PARAMETERS`."""
    treebank, random = trainable(treebank), np.random.default_rng(seed)
    text, codes = Encoded.of(treebank["tokens"]), tag_codes(start.labels[TAGGER])
    words, offsets = describe_words(text), text.offsets.astype(np.int64)
    order = np.array([random.permutation(len(text)) for _ in range(schedule.epochs)])
    tags = _numbered(treebank["labels"], start.labels[TAGGER])
    heads = _local_heads(treebank)

    def fit(
        part: str, buckets: Hashes, learn: Callable[..., None], *data: Ids | Hashes
    ) -> pa.Table:
        """The learner has a row for each of `buckets`."""
        matrix = start.weights[part]  # Selecting all its rows would take longer than copying it.
        weights: Scores = (matrix[buckets] if len(buckets) < matrix.shape[0] else matrix).toarray()
        sums = np.zeros((*weights.shape, 2), np.float32)
        if schedule.initial_squares:  # Zeros that are never written cost no memory.
            sums[..., 0] = schedule.initial_squares
        learn(Learner(weights, sums, schedule.rate, schedule.margin), order, offsets, *data)
        rows, places = np.divmod(np.flatnonzero(sums[..., 1] != 0), weights.shape[1])
        labels = pa.array(start.labels[part]).take(places)
        columns = [pa.repeat(part, len(rows)), labels, buckets[rows], sums[rows, places, 1]]
        return pa.table(columns, schema=PARAMETERS)

    learned = []
    if TAGGER in parts:
        features, after = token_features(words, offsets), transition_features(codes)
        buckets, row_of = _used_buckets(features, after)
        learned.append(fit(TAGGER, buckets, learn_tags, row_of[features], row_of[after], tags))
    if ARCS in parts:
        learned.append(fit(ARCS, np.arange(ARC_BUCKETS), learn_arcs, words, codes[tags], heads))
    if LABELLER in parts:
        features, starts = relation_features(words, offsets, codes[tags], heads)
        buckets, row_of = _used_buckets(features)
        relations = _numbered(treebank["relations"], start.labels[LABELLER])
        learned.append(fit(LABELLER, buckets, learn_relations, row_of[features], starts, relations))
    return pa.concat_tables(learned)


def _numbered(column: pa.ChunkedArray, labels: Sequence[str]) -> Ids:
    return np.array(pc.index_in(pc.list_flatten(column), pa.array(labels)), np.int32)


def _local_heads(treebank: pa.Table) -> Ids:
    """Each token's head counted from 0 in its sentence, with the root as its own head."""
    lengths = pc.list_value_length(treebank["heads"]).to_numpy()
    heads = pc.list_flatten(treebank["heads"]).to_numpy()
    positions = np.arange(len(heads)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.asarray(np.where(heads == 0, positions, heads - 1), np.int32)


def _used_buckets(*features: Ids | Hashes) -> tuple[Hashes, Ids]:
    """The buckets that occur, and each bucket's place among them. A small treebank uses few."""
    is_used = np.zeros(LABEL_BUCKETS, bool)
    for buckets in features:
        is_used[buckets] = True
    return np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - np.int32(1)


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
