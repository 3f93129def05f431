"""Snippets, and the keys by which they align.

A pivot translates only to itself and context words must be equal. So two snippets can align only
if they have the same frame: their words and context, with a hole for each domain-specific word.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dat_spark._util.arrays import Bools, Ints, hash_rows, offsets_of, places_in
from dat_spark.corpus.encoded import Encoded, Vocabulary

# Beside the ids of the source's words, a frame holds these.
FOREIGN, EDGE, HOLE = -1, -2, -3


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
    def of(cls, frames: Ints, words: Ints) -> Self:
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
