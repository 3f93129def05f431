"""Words as integers, for the hot loops."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous, hash_runs, hash_strings, offsets_of
from dat_spark.errors import InputError


@dataclass(frozen=True, eq=False)
class Encoded:
    """A batch of sentences: sentence i is `words[ids[offsets[i]:offsets[i + 1]]]`."""

    words: pa.StringArray
    ids: Ints
    offsets: Ints

    @classmethod
    def of(cls, sentences: pa.Array | pa.ChunkedArray) -> Self:
        """Encode a column of lists of strings. A null list counts as an empty sentence."""
        sentences = contiguous(sentences)
        tokens = sentences.flatten()
        if tokens.null_count:
            raise InputError("a sentence has a null in place of a word or label")
        lengths = sentences.value_lengths()
        if lengths.null_count:
            lengths = lengths.fill_null(0)
        encoded = tokens.cast(pa.string()).dictionary_encode()
        return cls(encoded.dictionary, encoded.indices.to_numpy(), offsets_of(lengths.to_numpy()))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def tokens(self) -> pa.StringArray:
        """The words of all the sentences, end to end."""
        return self.words.take(self.ids)

    @property
    def counts(self) -> Ints:
        """How often each of `words` occurs."""
        return np.bincount(self.ids, minlength=len(self.words))

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def sums(self, values: Ints | Bools) -> Ints:
        """One value a token, added up by sentence."""
        return np.diff(offsets_of(values)[self.offsets])

    def neighbours(self, values: Ints, step: int, edge: int) -> Ints:
        """For each token, the value `step` tokens on, or `edge` where its sentence has ended."""
        result = np.roll(values, -step)
        starts, ends = self.offsets[:-1], self.offsets[1:]
        for distance in range(abs(step)):
            places = ends - 1 - distance if step > 0 else starts + distance
            result[places[ends - starts > distance]] = edge
        return result

    def sentences_of(self, places: Ints) -> Ints:
        """The sentence that each of these tokens is in."""
        return np.searchsorted(self.offsets, places, side="right") - 1

    def nested(self, values: pa.Array) -> pa.ListArray:
        """One value a token, as one list a sentence."""
        return pa.ListArray.from_arrays(pa.array(self.offsets.astype(np.int32)), values)

    def sentence_hashes(self) -> Ints:
        """A hash of each sentence's words, whatever batch it is in."""
        return hash_runs(hash_strings(self.words)[self.ids], self.offsets)


class Vocabulary:
    """Distinct words with fixed ids."""

    def __init__(self, words: pa.Array | pa.ChunkedArray) -> None:
        self.words: pa.StringArray = contiguous(words)

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words.to_pylist())}

    def ids_of(self, words: pa.Array | pa.ChunkedArray, missing: int = -1) -> Ints:
        # Arrow hashes the whole vocabulary on every call, which a short query can't repay.
        if len(words) * 8 < len(self.words):
            return np.array([self._ids.get(word, missing) for word in words.to_pylist()], np.int32)
        return np.array(pc.index_in(words, self.words).fill_null(missing), np.int32)
