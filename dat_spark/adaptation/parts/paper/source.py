"""The source's snippets, ranked by how well their pivots predict a label."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, column_matrix, matrix_column
from dat_spark.adaptation.parts.paper.snippets import HOLE, Cutter, SourceGroups
from dat_spark.adaptation.pivots import count_words
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import NUMBERS
from dat_spark.corpus.text.labels import is_outside
from dat_spark.errors import InputError

_SNIPPETS = pa.schema([("frame", NUMBERS), ("words", NUMBERS), ("label", pa.int32())])
_NEAR = pa.schema([("pair", pa.int64()), ("count", pa.int64())])
_WINDOW = (-2, -1, 1, 2)


@dataclass(frozen=True)
class SourceSnippets:
    """Every occurrence of a snippet with a source-specific word, in corpus order."""

    frames: Ints
    words: Ints
    # The label of each one's first source-specific word.
    labels: Ints

    @classmethod
    def of(cls, source: Dataset, cutter: Cutter, labels: Vocabulary | None = None) -> Self:
        step = partial(_snippets, source.share(cutter), labels)
        table = source.map(step, _SNIPPETS).collect()
        frames = column_matrix(table["frame"], cutter.length + 2 * cutter.context)
        return cls(frames, column_matrix(table["words"], cutter.length), table["label"].to_numpy())

    def __len__(self) -> int:
        return len(self.frames)

    def grouped(self, kept: Ints | slice = slice(None)) -> SourceGroups:
        return SourceGroups.of(self.frames[kept], self.words[kept])


def ranked_snippets(source: Dataset, cutter: Cutter, counts: Ints) -> tuple[SourceSnippets, Ints]:
    """The snippets of a labelled source, and their order from best to worst.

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

    snippets = SourceSnippets.of(source, cutter, labels)
    wanted = np.maximum(classes[snippets.labels], 0)[:, None]
    pivots = snippets.frames[:, cutter.inside]
    words = np.maximum(pivots, 0)
    scores: Floats = np.where(pivots == HOLE, 0, near_counts[wanted, words] / counts[words])
    return snippets, np.argsort(-scores.sum(axis=1), kind="stable")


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
