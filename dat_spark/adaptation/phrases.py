"""Find known phrases in a batch, however their letters were split into tokens."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, hash_strings
from dat_spark._util.hash_table import Keys
from dat_spark.corpus.encoded import Encoded


class Matches(NamedTuple):
    """Phrase `rows[i]` is the tokens `starts[i]:ends[i]` of sentence `sentences[i]`."""

    sentences: Ints
    starts: Ints
    ends: Ints
    rows: Ints


class Phrases:
    """A phrase is the keys of its tokens, joined by `separator`."""

    def __init__(self, phrases: pa.Array, longest: int, separator: str) -> None:
        self._keys, self._longest, self._separator = Keys(hash_strings(phrases)), longest, separator
        self._firsts = Keys(np.unique(self._first_parts(phrases)))

    def find(self, batch: Encoded, keys: pa.Array) -> Matches:
        """`keys` has one for each word. A phrase neither starts nor ends with an empty one."""
        is_filled = (np.array(pc.binary_length(keys)) > 0)[batch.ids]
        limits = np.repeat(batch.offsets[1:], batch.lengths)
        may_start = self._firsts.rows_of(self._first_parts(keys)) < len(self._firsts)
        starts = np.flatnonzero(is_filled & may_start[batch.ids])
        joined, parts = keys.take(batch.ids[starts]), [np.empty((3, 0), np.int64)]
        for length in range(1, self._longest + 1 if len(self._keys) else 0):
            rows = self._keys.rows_of(hash_strings(joined))
            is_found = (rows < len(self._keys)) & is_filled[starts + length - 1]
            parts.append(np.array([starts, starts + length, rows])[:, is_found])
            goes_on = starts + length < limits[starts]
            starts = starts[goes_on]
            following = keys.take(batch.ids[starts + length])
            joined = pc.binary_join_element_wise(joined.filter(goes_on), following, self._separator)
        starts, ends, rows = np.concatenate(parts, axis=1)
        sentences = batch.sentences_of(starts)
        return Matches(
            sentences, starts - batch.offsets[sentences], ends - batch.offsets[sentences], rows
        )

    def rows_of(self, phrases: pa.Array) -> Ints:
        """-1 for one that is not known."""
        rows = self._keys.rows_of(hash_strings(phrases))
        return np.where(rows < len(self._keys), rows, -1)

    def _first_parts(self, keys: pa.Array) -> Ints:
        """The hash of what a phrase must share with its first token."""
        if not self._separator:
            return hash_strings(pc.utf8_slice_codeunits(keys, 0, 1))
        return hash_strings(pc.list_element(pc.split_pattern(keys, self._separator), 0))
