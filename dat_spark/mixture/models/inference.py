"""Tag and parse one sentence under many mixtures at once.

Scores are linear in the weights, so each source's are computed once and only their weighted sum
and the search are repeated for each mixture. Arc scores depend on the tags; they are cached by the
tags that an arc can see, on which most mixtures agree.
"""

from typing import NamedTuple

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
)

_CACHE_WAYS = 32


class Rows(NamedTuple):
    """A compressed sparse matrix [bucket, source * labels + label]."""

    starts: Ids
    columns: Ids
    values: Scores
    labels: int


@jit
def _sum_rows(rows: Rows, hashes: Hashes, out: Scores) -> None:
    out[:] = 0
    for value in hashes:
        bucket = value & (LABEL_BUCKETS - 1)
        for entry in range(rows.starts[bucket], rows.starts[bucket + 1]):
            out[rows.columns[entry]] += rows.values[entry]


@jit
def _blend(by_source: Scores, weights: Scores, out: Scores) -> None:
    out[:] = 0
    for source, weight in enumerate(weights):
        if weight:
            scores = by_source[source * len(out) : (source + 1) * len(out)]
            for i in range(len(out)):
                out[i] += weight * scores[i]


@jit
def tag_sentence(words: Hashes, tagger: Rows, transitions: Scores, mixtures: Scores) -> Ids:
    """Tags as [mixture, token], given each mixture's transitions."""
    features = token_features(words)
    by_source = np.empty((len(words), mixtures.shape[1] * tagger.labels), np.float32)
    for i in range(len(words)):
        _sum_rows(tagger, features[i], by_source[i])
    shape = (len(words), mixtures.shape[1], tagger.labels)
    source_first = by_source.reshape(shape).transpose(1, 0, 2).copy().ravel()
    emissions = np.empty((len(words), tagger.labels), np.float32)
    tags = np.empty((len(mixtures), len(words)), np.int32)
    for m, weights in enumerate(mixtures):
        _blend(source_first, weights, emissions.ravel())
        tags[m] = best_tags(emissions, transitions[m])
    return tags


@jit
def _sum_arc_rows(arcs: Scores, hashes: Hashes, count: int, cache: Scores, slot: int) -> None:
    for source in range(arcs.shape[1]):
        total = np.float32(0)
        for f in range(count):
            total += arcs[hashes[f] & (ARC_BUCKETS - 1), source]
        cache[slot, source] = total


@jit
def parse_sentence(
    words: Hashes, codes: Hashes, order: Hashes, arcs: Scores, labeller: Rows, mixtures: Scores
) -> tuple[Ids, Ids]:
    """Heads and relations as [mixture, token], given each mixture's tag codes.

    `order` says in which order to take the mixtures. It changes only the speed.
    """
    size, sources, ways = len(words), mixtures.shape[1], min(len(mixtures), _CACHE_WAYS)
    heads, relations = np.empty(codes.shape, np.int32), np.empty(codes.shape, np.int32)
    found = np.empty(MAX_ARC_FEATURES, np.int64)
    arc_keys, relation_keys = np.full(ways * size * size, -1), np.full(ways * size, -1)
    arc_cache = np.empty((len(arc_keys), sources), np.float32)
    relation_cache = np.empty((len(relation_keys), sources * labeller.labels), np.float32)
    contexts, between = np.full(size, -1), np.zeros((size, size), np.int64)
    by_source = np.empty((sources, size, size), np.float32)
    blended_arcs = np.empty((size, size), np.float32)
    blended_relations = np.empty(labeller.labels, np.float32)
    for m in order:
        if (tag_contexts(codes[m]) != contexts).any():
            contexts, between = tag_contexts(codes[m]), tags_between(codes[m])
            for arc in range(size * size):
                head, i = divmod(arc, size)
                key = _arc_key(head, i, contexts[head], contexts[i], between[head, i])
                slot = arc * ways + (key >> 32) % ways
                if arc_keys[slot] != key:
                    arc_keys[slot] = key
                    count = arc_features(words, contexts, between[head, i], head, i, found)
                    _sum_arc_rows(arcs, found, count, arc_cache, slot)
                for source in range(sources):
                    by_source[source, head, i] = arc_cache[slot, source]
        _blend(by_source.ravel(), mixtures[m], blended_arcs.ravel())
        heads[m] = best_tree(blended_arcs)
        for i, head in enumerate(heads[m]):
            key = _arc_key(head, i, contexts[head], contexts[i], between[head, i])
            slot = i * ways + (key >> 32) % ways
            if relation_keys[slot] != key:
                relation_keys[slot] = key
                count = arc_features(words, contexts, between[head, i], head, i, found)
                _sum_rows(labeller, found[:count], relation_cache[slot])
            _blend(relation_cache[slot], mixtures[m], blended_relations)
            relations[m, i] = blended_relations.argmax()
    return heads, relations


@jit
def _arc_key(head: int, dependent: int, at_head: int, at_dependent: int, between: int) -> int:
    """A 63-bit hash of all that an arc's features depend on within one sentence."""
    ends = ((head << 12 | dependent) << 18 | at_head) << 18 | at_dependent
    key = ends * 0x2545F4914F6CDD1D ^ between * 0x5851F42D4C957F2D
    return ((key ^ (key >> 29)) * 0x3C79AC492BA7B653) & 0x7FFFFFFFFFFFFFFF
