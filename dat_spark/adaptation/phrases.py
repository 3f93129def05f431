"""Find known phrases in a batch, however their letters were split into tokens."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, hash_step, hash_strings, utf8_of
from dat_spark._util.hash_table import Keys
from dat_spark._util.jit import jit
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
        self._keys, self._longest = Keys(hash_strings(phrases)), longest
        self._separator = np.frombuffer(separator.encode(), np.uint8)

    def find(self, batch: Encoded, keys: pa.Array) -> Matches:
        """`keys` has one for each word. A phrase neither starts nor ends with an empty one.

        Shorter matches come first.
        """
        data, bounds = utf8_of(keys)
        is_filled, parts = (np.diff(bounds) > 0)[batch.ids], [np.empty((3, 0), np.int64)]
        limits, starts = np.repeat(batch.offsets[1:], batch.lengths), np.flatnonzero(is_filled)
        hashes, ids = np.zeros(len(starts), np.uint64), batch.ids.astype(np.int64)
        for length in range(1, self._longest + 1 if len(self._keys) else 0):
            separator = self._separator[: len(self._separator) * (length > 1)]
            _extend(hashes, separator, ids[starts + length - 1], data, bounds)
            rows = self._keys.rows_of(hashes.view(np.int64))
            found = np.flatnonzero((rows < len(self._keys)) & is_filled[starts + length - 1])
            parts.append(np.array([starts[found], starts[found] + length, rows[found]]))
            goes_on = starts + length < limits[starts]
            starts, hashes = starts[goes_on], hashes[goes_on]
        starts, ends, rows = np.concatenate(parts, axis=1)
        sentences = batch.sentences_of(starts)
        return Matches(
            sentences, starts - batch.offsets[sentences], ends - batch.offsets[sentences], rows
        )

    def rows_of(self, phrases: pa.Array) -> Ints:
        """-1 for one that is not known."""
        rows = self._keys.rows_of(hash_strings(phrases))
        return np.where(rows < len(self._keys), rows, -1)


@jit
def _extend(hashes: Any, separator: Any, words: Ints, data: Any, bounds: Ints) -> None:
    """Make each hash that of its text with the separator and one more word."""
    for number, word in enumerate(words):
        state = hashes[number]
        for byte in separator:
            state = hash_step(state, byte)
        for place in range(bounds[word], bounds[word + 1]):
            state = hash_step(state, data[place])
        hashes[number] = state
