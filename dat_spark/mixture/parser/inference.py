"""Tag and parse sentences under many mixtures at once.

Scores are linear in the weights, so each component's are computed once and only their weighted sum
and the search are repeated for each mixture. Arc scores depend on the tags; they are cached by the
tags that an arc can see, on which most mixtures agree.
"""

from typing import NamedTuple

import numpy as np

from dat_spark._util.jit import jit, jit_leaf
from dat_spark.mixture.parser.decoding import best_tags, best_tree
from dat_spark.mixture.parser.features import (
    LABEL_BUCKETS,
    MAX_ARC_FEATURES,
    Hashes,
    Ids,
    Scores,
    arc_features,
    tag_contexts,
    tags_between,
)
from dat_spark.mixture.parser.prefetch import prefetch

_CACHE_WAYS = 16  # a power of two


class Rows(NamedTuple):
    """A compressed sparse matrix [bucket, component * labels + label]."""

    starts: Ids
    columns: Ids
    values: Scores
    labels: int


class Trees(NamedTuple):
    """As [mixture, token]. Heads count from 0 in their sentence, and the root is its own."""

    heads: Ids
    relations: Ids
    head_margins: Scores
    """By how much the head outscores the next best one; below 0 if the tree ruled that one out."""
    relation_margins: Scores


@jit_leaf
def _sum_rows(rows: Rows, buckets: Ids, out: Scores) -> None:
    for bucket in buckets:
        prefetch(rows.starts, bucket & (LABEL_BUCKETS - 1))
    for bucket in buckets:
        first = rows.starts[bucket & (LABEL_BUCKETS - 1)]
        prefetch(rows.columns, first)
        prefetch(rows.values, first)
    for column in range(len(out)):
        out[column] = 0
    for bucket in buckets:
        row = bucket & (LABEL_BUCKETS - 1)
        for entry in range(np.uint32(rows.starts[row]), np.uint32(rows.starts[row + 1])):
            out[np.uint32(rows.columns[entry])] += rows.values[entry]


@jit_leaf
def _blend(by_component: Scores, weights: Scores, out: Scores) -> None:
    for i in range(len(out)):
        out[i] = 0
    for component, weight in enumerate(weights):
        if weight:
            scores = by_component[component * len(out) : (component + 1) * len(out)]
            for i in range(len(out)):
                out[i] += weight * scores[i]


@jit_leaf
def _margin(scores: Scores, chosen: int) -> float:
    rival = np.float32(-np.inf)
    for other in range(len(scores)):
        if other != chosen:
            rival = max(rival, scores[other])
    return float(scores[chosen] - rival)


@jit
def tag_sentences(
    features: Ids, offsets: Hashes, tagger: Rows, transitions: Scores, mixtures: Scores
) -> Ids:
    """Tags as [mixture, token], given each token's features and each mixture's transitions."""
    components, labels = mixtures.shape[1], tagger.labels
    tags = np.empty((len(mixtures), len(features)), np.int32)
    of_token = np.empty(components * labels, np.float32)
    for sentence in range(len(offsets) - 1):
        start, size = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
        by_component = np.empty((components, size, labels), np.float32)
        for i in range(size):
            _sum_rows(tagger, features[start + i], of_token)
            for component in range(components):
                for tag in range(labels):
                    by_component[component, i, tag] = of_token[component * labels + tag]
        emissions = np.empty((size, labels), np.float32)
        for m in range(len(mixtures)):
            _blend(by_component.ravel(), mixtures[m], emissions.ravel())
            for i, tag in enumerate(best_tags(emissions, transitions[m])):
                tags[m, start + i] = tag
    return tags


@jit
def parse_sentences(
    words: Hashes,
    offsets: Hashes,
    codes: Hashes,
    orders: Hashes,
    arcs: Scores,
    labeller: Rows,
    mixtures: Scores,
    out: Trees,
) -> None:
    """Fill `out`, given the tag codes as [mixture, token].

    `orders[sentence]` says in which order to take the mixtures. It changes only the speed.
    """
    components, ways = mixtures.shape[1], _CACHE_WAYS if len(mixtures) > 1 else 1
    blended_relations = np.empty(labeller.labels, np.float32)
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        tokens, size = words[start:end], end - start
        found = np.empty((size, MAX_ARC_FEATURES), np.int32)
        arc_keys, relation_keys = np.full(ways * size * size, -1), np.full(ways * size, -1)
        arc_cache = np.empty((len(arc_keys), components), np.float32)
        relation_cache = np.empty((len(relation_keys), components * labeller.labels), np.float32)
        by_component = np.empty((components, size, size), np.float32)
        blended = np.empty((size, size), np.float32)
        contexts, between, last = np.full(size, -1), np.zeros((size, size), np.int64), -1
        for m in orders[sentence]:
            if last < 0 or _differ(codes[m, start:end], codes[last, start:end]):
                contexts = tag_contexts(codes[m, start:end])
                between = tags_between(codes[m, start:end])
                tagged = (tokens, contexts, between)
                _score_arcs(arcs, tagged, ways, arc_keys, arc_cache, found, by_component)
            last = m
            _blend(by_component.ravel(), mixtures[m], blended.ravel())
            for i, head in enumerate(best_tree(blended)):
                key = _arc_key(head, i, contexts, between)
                slot = ((key >> 32) & (ways - 1)) * size + i
                if relation_keys[slot] != key:
                    relation_keys[slot] = key
                    count = arc_features(tokens, contexts, between[head, i], head, i, found[0])
                    _sum_rows(labeller, found[0, :count], relation_cache[slot])
                _blend(relation_cache[slot], mixtures[m], blended_relations)
                relation = int(blended_relations.argmax())
                out.heads[m, start + i], out.relations[m, start + i] = head, relation
                out.head_margins[m, start + i] = _margin(blended[:, i], head)
                out.relation_margins[m, start + i] = _margin(blended_relations, relation)


@jit_leaf
def _differ(first: Hashes, second: Hashes) -> bool:
    differences = 0
    for i in range(len(first)):
        differences += first[i] != second[i]
    return differences > 0


@jit_leaf
def _score_arcs(
    arcs: Scores,
    sentence: tuple[Hashes, Hashes, Hashes],
    ways: int,
    keys: Hashes,
    cache: Scores,
    found: Ids,
    out: Scores,
) -> None:
    """Scores as [component, head, dependent]. The last column of `found` counts its features."""
    words, contexts, between = sentence
    size, components = len(words), arcs.shape[1]
    for head in range(size):
        for i in range(size):
            key, row = _arc_key(head, i, contexts, between), found[i]
            slot = (((key >> 32) & (ways - 1)) * size + head) * size + i
            row[-2], row[-1] = slot, 0
            if keys[slot] != key:
                keys[slot] = key
                row[-1] = arc_features(words, contexts, between[head, i], head, i, row)
                for feature in range(row[-1]):
                    prefetch(arcs, row[feature] * components)
        for i in range(size):
            slot, count = found[i, -2], found[i, -1]
            for component in range(components):
                if count:
                    total = np.float32(0)
                    for feature in range(count):
                        total += arcs[np.uint32(found[i, feature]), component]
                    cache[slot, component] = total
                out[component, head, i] = cache[slot, component]


@jit_leaf
def _arc_key(head: int, dependent: int, contexts: Hashes, between: Hashes) -> int:
    """A 63-bit hash of all that an arc's features depend on within one sentence."""
    ends = ((head << 12 | dependent) << 18 | contexts[head]) << 18 | contexts[dependent]
    key = ends * 0x2545F4914F6CDD1D ^ between[head, dependent] * 0x5851F42D4C957F2D
    return int(((key ^ (key >> 29)) * 0x3C79AC492BA7B653) & 0x7FFFFFFFFFFFFFFF)
