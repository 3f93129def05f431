"""Exact search, Viterbi for tags and Eisner for projective trees, under many mixtures at once.

Scores are linear in the weights, so each component's are computed once and only their weighted sum
and the search are repeated for each mixture. Arc scores depend on the tags; they are cached by the
tags that an arc can see, on which most mixtures agree.

Both searches keep only maxima going forward and find the choices again on the way back, which
keeps their inner loops free of branches.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from dat_spark._util.jit import jit, jit_leaf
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

# The hints of LLVM's prefetch.
_READ, _KEEP_NEAR, _DATA = 0, 3, 1
# How many taggings of an arc the cache holds. It must be a power of two.
_CACHE_WAYS = 16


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


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """`prefetch(array, place)` starts to load `array.flat[place]`. It never fails.

    Weights are read at random, so without it most of the time goes in waiting for memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(hint) for hint in (_READ, _KEEP_NEAR, _DATA)]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        call = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, *hints])

    return types.void(array, types.intp), generate


@jit
def best_tags(emissions: Scores, transitions: Scores) -> Ids:
    """The best sequence under emissions[token, tag] and transitions[previous tag, tag]."""
    size, tags = emissions.shape
    best = emissions.copy()
    arriving = np.empty(tags, np.float32)
    for i in range(1, size):
        arriving[:] = -np.inf
        for previous in range(tags):
            so_far = best[i - 1, previous]
            for tag in range(tags):
                arriving[tag] = max(arriving[tag], so_far + transitions[previous, tag])
        for tag in range(tags):
            best[i, tag] += arriving[tag]
    path = np.empty(size, np.int32)
    for i in range(size - 1, -1, -1):
        if i + 1 < size:
            for tag in range(tags):
                best[i, tag] += transitions[tag, path[i + 1]]
        path[i] = best[i].argmax()
    return path


@jit
def best_tree(arcs: Scores) -> Ids:
    """The heads of the best single-rooted tree under arcs[head, dependent].

    The diagonal scores each token as the root, and the root comes back as its own head.
    """
    size = len(arcs)
    # Both are indexed [head, other end of the span].
    complete = np.zeros((size, size), np.float32)
    attached = np.zeros((size, size), np.float32)
    for width in range(1, size):
        for left in range(size - width):
            right = left + width
            # Unsigned indices spare a check for negative ones in each step.
            first, last, one = np.uint64(left), np.uint64(right), np.uint64(1)
            joined = np.float32(-np.inf)
            for split in range(first, last):
                joined = max(joined, complete[left, split] + complete[right, split + one])
            attached[left, right] = joined + arcs[left, right]
            attached[right, left] = joined + arcs[right, left]
            rightward = leftward = np.float32(-np.inf)
            for split in range(first, last):
                after = split + one
                rightward = max(rightward, attached[left, after] + complete[after, right])
                leftward = max(leftward, attached[right, split] + complete[split, left])
            complete[left, right] = rightward
            complete[right, left] = leftward
    root, top = 0, np.float32(-np.inf)
    for token in range(size):
        total = complete[token, 0] + complete[token, size - 1] + arcs[token, token]
        if total > top:
            root, top = token, total
    return _trace(complete, attached, root)


@jit
def _trace(complete: Scores, attached: Scores, root: int) -> Ids:
    heads = np.full(len(complete), root, np.int32)
    spans = [(root, 0), (root, len(complete) - 1)]
    while spans:
        head, end = spans.pop()
        if head == end:
            continue
        step = 1 if end > head else -1
        child, top = end, -np.inf
        for candidate in range(head + step, end + step, step):
            total = attached[head, candidate] + complete[candidate, end]
            if total > top:
                child, top = candidate, total
        heads[child] = head
        split, top = head, -np.inf
        for candidate in range(head, child, step):
            total = complete[head, candidate] + complete[child, candidate + step]
            if total > top:
                split, top = candidate, total
        spans.append((child, end))
        spans.append((head, split))
        spans.append((child, split + step))
    return heads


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
            if last < 0 or not np.array_equal(codes[m, start:end], codes[last, start:end]):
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
