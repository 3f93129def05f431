"""Exact search: Viterbi for tags, Eisner for projective trees.

Both keep only maxima going forward and find the choices again on the way back, which keeps their
inner loops free of branches.
"""

import numpy as np

from dat_spark._util.jit import jit
from dat_spark.mixture.parser.features import Ids, Scores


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
            if attached[head, candidate] + complete[candidate, end] > top:
                child, top = candidate, attached[head, candidate] + complete[candidate, end]
        heads[child] = head
        split, top = head, -np.inf
        for candidate in range(head, child, step):
            if complete[head, candidate] + complete[child, candidate + step] > top:
                split, top = (
                    candidate,
                    complete[head, candidate] + complete[child, candidate + step],
                )
        spans.append((child, end))
        spans.append((head, split))
        spans.append((child, split + step))
    return heads
