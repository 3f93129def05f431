"""The contexts of a token, from both neighbours together down to one word nearby."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dat_spark._util.arrays import Bools, Ints, offsets_of
from dat_spark._util.hash_table import mix
from dat_spark._util.jit import jit
from dat_spark.adaptation.span_tagger.constants import CURRENT
from dat_spark.adaptation.span_tagger.forms import FLAGS, LOWER, OUTLINE
from dat_spark.corpus.encoded import Encoded

_REACH = 3
_EDGE = -2
_COMMON_WORDS = 100


def context_keys(text: Encoded, forms: Ints, source_counts: Ints, places: Ints) -> Ints:
    """A row of keys for the token at each place. A rare neighbour counts only by its outline."""
    identities = np.where(source_counts >= CURRENT.known_count, forms[:, LOWER], forms[:, OUTLINE])
    return _context_keys(text.ids, text.offsets, identities, forms[:, FLAGS].copy(), places)


@jit
def _context_keys(ids: Ints, offsets: Ints, identities: Ints, flags: Ints, places: Ints) -> Ints:
    keys = np.empty((len(places), 13), np.int64)
    near, near_flags = np.empty(2 * _REACH + 1, np.int64), np.empty(2 * _REACH + 1, np.int64)
    sentence = 0
    for row, place in enumerate(places):
        while offsets[sentence + 1] <= place:
            sentence += 1
        for step in range(-_REACH, _REACH + 1):
            is_inside = offsets[sentence] <= place + step < offsets[sentence + 1]
            near[step] = identities[ids[place + step]] if is_inside else _EDGE
            near_flags[step] = flags[ids[place + step]] if is_inside else _EDGE
        for column, side in enumerate((-1, 1)):
            keys[row, column] = mix(near[side], column)
            keys[row, 2 + column] = mix(mix(near[side], near[2 * side]), 2 + column)
            keys[row, 4 + column] = mix(near[2 * side], 4 + column)
            keys[row, 6 + column] = mix(near[3 * side], 4 + column)
            keys[row, 8 + column] = mix(near_flags[side], 8 + column)
            keys[row, 10 + column] = mix(near_flags[2 * side], 10 + column)
        keys[row, 12] = mix(mix(near[-1], near[1]), 12)
    return keys


@dataclass(frozen=True)
class SourceSimilarity:
    """Does text read like the source? It does if it has nearly as many of its commonest words."""

    common_count: int
    common_share: float

    @classmethod
    def of(cls, text: Encoded, source_counts: Ints) -> Self:
        common_count = int(np.sort(source_counts)[-_COMMON_WORDS:][0])
        return cls(common_count, float((source_counts >= common_count)[text.ids].mean()))

    def measure(self, text: Encoded, source_counts: Ints) -> tuple[Ints, Ints]:
        """For each sentence: how many tokens are common, and how many neighbours a token has."""
        common_before = offsets_of((source_counts >= self.common_count)[text.ids])
        return np.diff(common_before[text.offsets]), np.diff(text.offsets) - 1

    def is_familiar(self, common: Ints, neighbours: Ints, share: float) -> Bools:
        return common > share * self.common_share * neighbours
