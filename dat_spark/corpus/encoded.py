"""Words as integers, for the hot loops."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dat_spark._util.arrays import (
    Bools,
    Ints,
    Strings,
    contiguous,
    hash_runs,
    hash_strings,
    offsets_of,
)
from dat_spark._util.jit import jit
from dat_spark.corpus.text.words import WordPattern, matcher_of
from dat_spark.errors import InputError

Values = TypeVar("Values", bound=NDArray[Any])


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
        if tokens.type != pa.string():
            tokens = tokens.cast(pa.string())
        encoded = tokens.dictionary_encode()
        return cls(encoded.dictionary, encoded.indices.to_numpy(), offsets_of(lengths.to_numpy()))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def tokens(self) -> pa.StringArray:
        """The words of all the sentences, end to end."""
        return self.words.take(self.ids)

    @cached_property
    def strings(self) -> Strings:
        """`words`, as Python's strings."""
        return np.asarray(self.words.to_numpy(zero_copy_only=False))

    @cached_property
    def lower(self) -> pa.StringArray:
        """`words`, in lower case."""
        return pc.utf8_lower(self.words)

    @cached_property
    def lower_keys(self) -> Ints:
        """The hash of each word in lower case, under which models store what they know of it."""
        return hash_strings(self.lower)

    @property
    def counts(self) -> Ints:
        """How often each of `words` occurs."""
        return np.bincount(self.ids, minlength=len(self.words))

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def is_first(self) -> Bools:
        """Which tokens open a sentence."""
        is_first = np.zeros(len(self.ids) + 1, bool)
        is_first[self.offsets] = True
        return is_first[:-1]

    def by_token(self, fact: Callable[[str], int]) -> Ints:
        """A function of a word, for each token. It is called once for each distinct word."""
        if fact not in self._facts:
            by_word = np.fromiter(map(fact, self.strings), np.int64, len(self.strings))
            self._facts[fact] = by_word[self.ids]
        return self._facts[fact]

    def has(self, *patterns: WordPattern) -> Bools:
        """Which tokens match any of these patterns, which are members of one enumeration."""
        bits = self.by_token(matcher_of(type(patterns[0])))
        return np.asarray(bits & sum(pattern.bit for pattern in patterns), bool)

    @cached_property
    def _facts(self) -> dict[Callable[[str], int], Ints]:
        return {}

    def sums(self, values: Ints | Bools) -> Ints:
        """One value a token, added up by sentence."""
        passed = offsets_of(values)[self.offsets]
        return passed[1:] - passed[:-1]

    def neighbours(self, values: Values, step: int, edge: int = 0) -> Values:
        """For each token, the value `step` tokens on, or `edge` where its sentence has ended."""
        return _neighbours(values, self.offsets, step, edge)

    def sentences_of(self, places: Ints) -> Ints:
        """The sentence that each of these tokens is in."""
        return self.offsets.searchsorted(places, "right") - 1

    def nested(self, values: pa.Array) -> pa.ListArray:
        """One value a token, as one list a sentence."""
        return pa.ListArray.from_arrays(pa.array(self.offsets.astype(np.int32)), values)

    def sentence_hashes(self) -> Ints:
        """A hash of each sentence's words, whatever batch it is in."""
        return hash_runs(hash_strings(self.words)[self.ids], self.offsets)


@jit
def _neighbours(values: Values, offsets: Ints, step: int, edge: int) -> Values:
    result: Values = np.full_like(values, edge)
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        for place in range(max(start, start - step), min(end, end - step)):
            result[place] = values[place + step]
    return result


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
