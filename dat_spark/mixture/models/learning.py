"""The training loops: averaged AdaGrad on a structured hinge loss.

Every model is trained to the same margin, which is what puts all sources' scores on one scale.
"""

import numpy as np

from dat_spark._util.jit import jit
from dat_spark.mixture.models.decoding import best_tags, best_tree
from dat_spark.mixture.models.features import (
    ARC_BUCKETS,
    LABEL_BUCKETS,
    MAX_ARC_FEATURES,
    Hashes,
    Ids,
    Scores,
    arc_features,
    tag_contexts,
    tags_between,
    token_features,
    transition_feature,
)

_RATE = 0.03
_WEIGHT, _SQUARES, _LATE = range(3)


@jit
def _nudge(state: Scores, bucket: int, label: int, sign: float, progress: float) -> None:
    state[_SQUARES, bucket, label] += 1
    step = sign * _RATE / np.sqrt(state[_SQUARES, bucket, label])
    state[_WEIGHT, bucket, label] += step
    state[_LATE, bucket, label] += step * progress


def new_state(buckets: int, labels: int) -> Scores:
    return np.zeros((3, buckets, labels), np.float32)


def averaged(state: Scores) -> Scores:
    """The mean of the weights over the whole run, as [bucket, label]."""
    weights: Scores = state[_WEIGHT] - state[_LATE]
    return weights


@jit
def learn_tags(
    state: Scores, words: Hashes, offsets: Hashes, order: Hashes, gold: Ids, codes: Hashes
) -> None:
    after = np.array([transition_feature(code) for code in codes])
    for visit, sentence in enumerate(order):
        progress = visit / len(order)
        truth = gold[offsets[sentence] : offsets[sentence + 1]]
        features = token_features(words[offsets[sentence] : offsets[sentence + 1]])
        emissions = np.ones((len(truth), len(codes)), np.float32)
        for i in range(len(truth)):
            emissions[i, truth[i]] = 0
            for bucket in features[i]:
                for tag in range(len(codes)):
                    emissions[i, tag] += state[_WEIGHT, bucket, tag]
        guess = best_tags(emissions, state[_WEIGHT][after])
        for i in range(len(truth)):
            if guess[i] != truth[i]:
                for bucket in features[i]:
                    _nudge(state, bucket, truth[i], 1.0, progress)
                    _nudge(state, bucket, guess[i], -1.0, progress)
            if i and (guess[i] != truth[i] or guess[i - 1] != truth[i - 1]):
                _nudge(state, after[truth[i - 1]], truth[i], 1.0, progress)
                _nudge(state, after[guess[i - 1]], guess[i], -1.0, progress)


@jit
def learn_arcs(
    state: Scores, words: Hashes, offsets: Hashes, order: Hashes, gold: Ids, codes: Hashes
) -> None:
    found = np.empty(MAX_ARC_FEATURES, np.int64)
    for visit, sentence in enumerate(order):
        start, end = offsets[sentence], offsets[sentence + 1]
        tokens, truth = words[start:end], gold[start:end]
        contexts, between = tag_contexts(codes[start:end]), tags_between(codes[start:end])
        arcs = np.empty(between.shape, np.float32)
        for head in range(len(truth)):
            for i in range(len(truth)):
                score = 0.0 if head == truth[i] else 1.0
                for f in range(arc_features(tokens, contexts, between[head, i], head, i, found)):
                    score += state[_WEIGHT, found[f] & (ARC_BUCKETS - 1), 0]
                arcs[head, i] = score
        guess = best_tree(arcs)
        for i in range(len(truth)):
            if guess[i] == truth[i]:
                continue
            for head, sign in ((truth[i], 1.0), (guess[i], -1.0)):
                for f in range(arc_features(tokens, contexts, between[head, i], head, i, found)):
                    _nudge(state, found[f] & (ARC_BUCKETS - 1), 0, sign, visit / len(order))


@jit
def learn_relations(
    state: Scores,
    words: Hashes,
    offsets: Hashes,
    order: Hashes,
    gold: Ids,
    codes: Hashes,
    heads: Ids,
) -> None:
    found = np.empty(MAX_ARC_FEATURES, np.int64)
    for visit, sentence in enumerate(order):
        start, end = offsets[sentence], offsets[sentence + 1]
        contexts, between = tag_contexts(codes[start:end]), tags_between(codes[start:end])
        for i in range(end - start):
            head, truth = heads[start + i], gold[start + i]
            count = arc_features(words[start:end], contexts, between[head, i], head, i, found)
            buckets = found[:count] & (LABEL_BUCKETS - 1)
            scores = np.ones(state.shape[2], np.float32)
            scores[truth] = 0
            for bucket in buckets:
                for relation in range(len(scores)):
                    scores[relation] += state[_WEIGHT, bucket, relation]
            guess = int(scores.argmax())
            if guess != truth:
                for bucket in buckets:
                    _nudge(state, bucket, truth, 1.0, visit / len(order))
                    _nudge(state, bucket, guess, -1.0, visit / len(order))
