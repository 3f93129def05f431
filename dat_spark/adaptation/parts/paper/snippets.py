"""Snippets, and the keys by which they align.

A pivot translates only to itself and context words must be equal. So two snippets can align only
if they have the same frame: their words and context, with a hole for each domain-specific word.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import (
    Bools,
    Floats,
    Ints,
    column_matrix,
    hash_rows,
    matrix_column,
    offsets_of,
    places_in,
)
from dat_spark.adaptation.pivots import count_words
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import NUMBERS
from dat_spark.corpus.text.labels import is_outside
from dat_spark.errors import InputError

# Beside the ids of the source's words, a frame holds these.
FOREIGN, EDGE, HOLE = -1, -2, -3

# `label` is that of the snippet's first source-specific word.
_SNIPPETS = pa.schema([("frame", NUMBERS), ("words", NUMBERS), ("label", pa.int32())])
_NEAR = pa.schema([("pair", pa.int64()), ("count", pa.int64())])
_WINDOW = (-2, -1, 1, 2)


@dataclass(frozen=True)
class Cutter:
    """Cuts sentences into snippets of `length` words with `context` more on each side."""

    vocabulary: Vocabulary
    is_pivot: Bools
    length: int
    context: int

    @property
    def inside(self) -> slice:
        """The columns of a frame that are the snippet's own words."""
        return slice(self.context, self.context + self.length)

    def cut(self, batch: Encoded) -> tuple[Ints, Ints, Ints]:
        """The snippets with a domain-specific word, in corpus order.

        Returns the places of their tokens and their frames, a row each, and every token's id.
        """
        ids = self.vocabulary.ids_of(batch.words, FOREIGN)[batch.ids]
        patterns = np.where(np.append(self.is_pivot, False)[ids], ids, HOLE)
        ends = np.repeat(batch.offsets[1:], np.diff(batch.offsets))
        starts = np.flatnonzero(np.arange(len(ids)) + self.length <= ends)
        holes_before = offsets_of(patterns == HOLE)
        starts = starts[holes_before[starts + self.length] > holes_before[starts]]
        frames = [
            patterns[starts + step]
            if 0 <= step < self.length
            else batch.neighbours(ids, step, EDGE)[starts]
            for step in range(-self.context, self.length + self.context)
        ]
        return starts[:, None] + np.arange(self.length), np.column_stack(frames), ids


@dataclass(frozen=True)
class SourceGroups:
    """The source's distinct snippets, grouped by frame.

    Group g has the key `keys[g]`, the frame `frames[g]` and the rows `bounds[g]:bounds[g + 1]` of
    `words` and `counts`. `words` has a column for each place in a snippet, and `HOLE` for a pivot.
    """

    keys: Ints
    frames: Ints
    bounds: Ints
    words: Ints
    counts: Ints

    @classmethod
    def of(cls, snippets: pa.Table, cutter: Cutter) -> Self:
        frames = column_matrix(snippets["frame"], cutter.length + 2 * cutter.context)
        words = column_matrix(snippets["words"], cutter.length)
        keys, firsts, groups = np.unique(hash_rows(frames), return_index=True, return_inverse=True)
        hashes = hash_rows(np.column_stack([groups, words]))
        _, rows, counts = np.unique(hashes, return_index=True, return_counts=True)
        order = np.lexsort((words[rows].max(axis=1, initial=HOLE), groups[rows]))
        bounds = offsets_of(np.bincount(groups[rows], minlength=len(keys)))
        return cls(keys, frames[firsts], bounds, words[rows[order]].astype(np.int32), counts[order])

    @property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    def groups_of(self, frames: Ints) -> Ints:
        """The group of each frame, or -1 if the source lacks it."""
        return places_in(self.keys, hash_rows(frames))


def source_snippets(source: Dataset, cutter: Cutter, labels: Vocabulary | None = None) -> pa.Table:
    """Every occurrence of a snippet with a source-specific word, in corpus order."""
    return source.map(partial(_snippets, source.share(cutter), labels), _SNIPPETS).collect()


def ranked_snippets(source: Dataset, cutter: Cutter, counts: Ints) -> pa.Table:
    """Those of a labelled source, from best to worst by how well their pivots predict a label.

    A snippet scores the sum, over its pivots, of the share of that word's occurrences that lie
    within two words of the label: any entity where labels have an O, else the snippet's own.
    """
    labels, _ = count_words(source, "labels")
    outside = np.array(list(map(is_outside, labels.words.to_pylist())), bool)
    classes = np.where(outside, -1, 0) if outside.any() else np.arange(len(labels))
    step = partial(_near_labels, source.share(cutter), labels, classes)
    near = source.map(step, _NEAR).sum_by("pair").collect()
    near_counts = np.zeros((classes.max() + 2, len(counts)))
    near_counts.flat[near["pair"].to_numpy()] = near["count"].to_numpy()

    snippets = source_snippets(source, cutter, labels)
    wanted = np.maximum(classes[snippets["label"]], 0)[:, None]
    pivots = column_matrix(snippets["frame"], cutter.length + 2 * cutter.context)[:, cutter.inside]
    words = np.maximum(pivots, 0)
    scores: Floats = np.where(pivots == HOLE, 0, near_counts[wanted, words] / counts[words])
    return snippets.take(np.argsort(-scores.sum(axis=1), kind="stable"))


def _snippets(shared: Shared[Cutter], labels: Vocabulary | None, batch: pa.Table) -> pa.Table:
    cutter = shared()
    places, frames, ids = cutter.cut(Encoded.of(batch["tokens"]))
    is_hole = frames[:, cutter.inside] == HOLE
    first_holes = places[:, 0] + is_hole.argmax(axis=1)
    label_ids = np.zeros(len(ids), np.int32) if labels is None else _label_ids(batch, labels)
    words = matrix_column(np.where(is_hole, ids[places], HOLE))
    return pa.table([matrix_column(frames), words, label_ids[first_holes]], _SNIPPETS.names)


def _near_labels(
    shared: Shared[Cutter], labels: Vocabulary, classes: Ints, batch: pa.Table
) -> pa.Table:
    """For each class of labels and word, the occurrences that have the class in their window."""
    vocabulary, encoded = shared().vocabulary, Encoded.of(batch["tokens"])
    token_classes = classes[_label_ids(batch, labels)]
    near = np.sort([encoded.neighbours(token_classes, step, -1) for step in _WINDOW], axis=0)
    is_first = np.diff(near, axis=0, prepend=-1) > 0
    pairs = near * len(vocabulary) + vocabulary.ids_of(encoded.words)[encoded.ids]
    return pa.table(list(np.unique(pairs[is_first], return_counts=True)), _NEAR.names)


def _label_ids(batch: pa.Table, labels: Vocabulary) -> Ints:
    if batch["labels"].null_count:
        raise InputError("top_k needs labels on every source sentence; use top_k='all'")
    encoded = Encoded.of(batch["labels"])
    return np.asarray(labels.ids_of(encoded.words)[encoded.ids])
