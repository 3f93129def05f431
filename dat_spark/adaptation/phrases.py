"""Find known phrases among tokens. A phrase is known by its hash, so a model need not spell it."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, hash_step, hash_strings, utf8_of
from dat_spark._util.hash_table import ABSENT, Keys
from dat_spark._util.jit import jit
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.spans import Spans

# In tokens. Stored models rely on it, so changing it needs a new format version.
LONGEST = 8
# The mark of a hashtag, the hyphens that scans and typesetters put at a line's end, and space.
_IGNORED = re.compile(r"[#\xac\xad\s]")
_BETWEEN_TOKENS = "\0"


class Matches(NamedTuple):
    """Phrase `phrases[i]` is the tokens `firsts[i]:stops[i]`."""

    firsts: Ints
    stops: Ints
    phrases: Ints


class Phrases:
    """A phrase is the hash of its tokens, joined by `separator`."""

    def __init__(
        self, keys: Ints | pa.ChunkedArray, separator: str, longest: int = LONGEST
    ) -> None:
        self.keys, self._longest = Keys(keys), longest
        self._separator = np.frombuffer(separator.encode(), np.uint8)

    @classmethod
    def exactly(cls, phrases: list[tuple[str, ...]]) -> Self:
        """These tokens, in this letter case."""
        keys = hash_strings(list(map(_BETWEEN_TOKENS.join, phrases)))
        return cls(keys, _BETWEEN_TOKENS, max(map(len, phrases), default=0))

    def find(self, tokens: Encoded, forms: pa.Array | None = None) -> Matches:
        """`forms` has one for each word. A phrase neither starts nor ends with an empty one."""
        data, bounds = utf8_of(tokens.words if forms is None else forms)
        ids = tokens.ids.astype(np.int64)
        rows = self.keys.rows_of(
            _keys_of_runs(ids, tokens.offsets, data, bounds, self._separator, self._longest)
        )
        firsts, further = (rows < len(self.keys)).nonzero()
        return Matches(firsts, firsts + further + 1, rows[firsts, further])


class Names(Phrases):
    """A name is its characters in lower case, with no spaces.

    So `#NewYork` and `New York` are one name, and a text needs no spaces between its words.
    """

    def __init__(self, keys: Ints | pa.ChunkedArray) -> None:
        super().__init__(keys, "")

    def uses(self, tokens: Encoded) -> Matches:
        forms = pa.array([_IGNORED.sub("", word) for word in tokens.strings], pa.string())
        return self.find(tokens, pc.utf8_lower(forms))


def name_keys(batch: Batch, spans: Spans) -> Ints:
    """For each span, the key by which `Names` knows its text."""
    # Each character keeps its place, and one that a name ignores becomes a zero byte.
    data, _ = utf8_of(pc.utf8_lower(pa.array([_IGNORED.sub("\0", batch.text)], pa.string())))
    return _keys_of_ranges(data, spans.starts, spans.ends)


def sentence_keys(rows: pa.Table) -> Ints:
    """A hash of each row's characters, however they were cut into tokens."""
    return hash_strings(pc.binary_join(rows["tokens"], "").fill_null(""))


@jit
def _keys_of_ranges(data: Any, starts: Ints, ends: Ints) -> Ints:
    """The hash of each range of characters of this UTF-8, without its zero bytes."""
    places = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    keys = np.empty(len(starts), np.int64)
    for number in range(len(starts)):
        state = np.uint64(0)
        for byte in data[places[starts[number]] : places[ends[number]]]:
            if byte:
                state = hash_step(state, byte)
        keys[number] = np.int64(state)
    return keys


@jit
def _keys_of_runs(
    ids: Ints, offsets: Ints, data: Any, bounds: Ints, separator: Any, longest: int
) -> Ints:
    """For each token, the hash of each run of a sentence's tokens that starts there."""
    keys = np.full((len(ids), longest), ABSENT, np.int64)
    for sentence in range(len(offsets) - 1):
        for first in range(offsets[sentence], offsets[sentence + 1]):
            state = np.uint64(0)
            for token in range(first, min(first + longest, offsets[sentence + 1])):
                start, end = bounds[ids[token]], bounds[ids[token] + 1]
                if token == first and start == end:
                    break
                for byte in separator[: len(separator) * (token > first)]:
                    state = hash_step(state, byte)
                for place in range(start, end):
                    state = hash_step(state, data[place])
                if start < end:
                    keys[first, token - first] = np.int64(state)
    return keys
