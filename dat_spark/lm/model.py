"""A back-off trigram model, with probabilities as logarithms to base 10, as in ARPA files."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, hash_strings
from dat_spark._util.hash_table import ABSENT, find, find_all, hashed
from dat_spark._util.jit import jit, jit_leaf
from dat_spark.corpus.encoded import Encoded, Vocabulary

MARKERS = ["<unk>", "<s>", "</s>"]
UNKNOWN, START, END = range(3)
PLACES = ("first", "second", "third")
# What ARPA files write for the logarithm of 0.
LOG_ZERO = -99.0

_TABLES = ("unigrams", "bigrams", "trigrams")


class Lookup(NamedTuple):
    """The model as open-addressing hash tables.

    A bigram's key is made of its two words, and a trigram's of its first bigram's slot and its
    last word, so a scorer that carries the slot along never hashes a history.
    """

    unigram_scores: Floats
    unigram_backoffs: Floats
    bigram_keys: Ints
    bigram_scores: Floats
    bigram_backoffs: Floats
    trigram_keys: Ints
    trigram_scores: Floats


@dataclass(frozen=True, eq=False)
class LanguageModel:
    """Three tables. A word's id is its row in `unigrams`, which starts with `MARKERS`.

    unigrams: word, log_probability, backoff
    bigrams: first, second, log_probability, backoff
    trigrams: first, second, third, log_probability
    """

    unigrams: pa.Table
    bigrams: pa.Table
    trigrams: pa.Table

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.unigrams["word"])

    @classmethod
    def from_tables(cls, tables: Mapping[str, pa.Table], prefix: str = "lm_") -> Self:
        return cls(*(tables[prefix + name] for name in _TABLES))

    def to_tables(self, prefix: str = "lm_") -> dict[str, pa.Table]:
        return {prefix + name: getattr(self, name) for name in _TABLES}

    @cached_property
    def id(self) -> str:
        """Profiles store it, so it ignores Arrow's layout and the digits that vary by processor."""
        digest = hashlib.sha256(hash_strings(self.vocabulary.words).astype("<i8").tobytes())
        for table in (self.unigrams.drop_columns("word"), self.bigrams, self.trigrams):
            for column in table.columns:
                digest.update(np.rint(column.to_numpy() * 1e4).astype("<i8").tobytes())
        return digest.hexdigest()[:16]

    def ids_of(self, words: pa.Array | pa.ChunkedArray) -> Ints:
        """A marker that occurs as a word of the text is an unknown word like any other."""
        ids = self.vocabulary.ids_of(words, UNKNOWN)
        return np.where(ids <= END, UNKNOWN, ids).astype(ids.dtype)

    def score(self, sentences: Encoded | pa.Array | pa.ChunkedArray) -> Floats:
        """The log probability of each sentence, with its end."""
        batch = sentences if isinstance(sentences, Encoded) else Encoded.of(sentences)
        return _score(self.lookup, self.ids_of(batch.words)[batch.ids], batch.offsets)

    @cached_property
    def lookup(self) -> Lookup:
        def column(table: pa.Table, name: str) -> Ints:
            return np.array(table[name], np.int64)

        def placed(table: pa.Table, name: str, slots: Ints, size: int) -> Floats:
            values = np.zeros(size)
            values[slots] = table[name].to_numpy()
            return values

        pairs, triples = self.bigrams, self.trigrams
        bigram_keys, bigram_slots = hashed(column(pairs, "first"), column(pairs, "second"))
        histories = find_all(bigram_keys, column(triples, "first"), column(triples, "second"))
        trigram_keys, trigram_slots = hashed(histories, column(triples, "third"))
        return Lookup(
            np.array(self.unigrams["log_probability"], np.float64),
            np.array(self.unigrams["backoff"], np.float64),
            bigram_keys,
            placed(pairs, "log_probability", bigram_slots, len(bigram_keys)),
            placed(pairs, "backoff", bigram_slots, len(bigram_keys)),
            trigram_keys,
            placed(triples, "log_probability", trigram_slots, len(trigram_keys)),
        )


@jit_leaf
def advance(model: Lookup, history: int, previous: int, word: int) -> tuple[float, int]:
    """Score a word, given the word before it and the slot of the two before it.

    Returns the score and the next history.
    """
    bigram = find(model.bigram_keys, previous, word)
    backoff = 0.0
    if history != ABSENT:
        trigram = find(model.trigram_keys, history, word)
        if trigram != ABSENT:
            return model.trigram_scores[trigram], bigram
        backoff = model.bigram_backoffs[history]
    if bigram != ABSENT:
        return backoff + model.bigram_scores[bigram], bigram
    return backoff + model.unigram_backoffs[previous] + model.unigram_scores[word], bigram


@jit
def _score(model: Lookup, ids: Ints, offsets: Ints) -> Floats:
    totals = np.zeros(len(offsets) - 1)
    for sentence in range(len(totals)):
        history, previous, end = ABSENT, START, offsets[sentence + 1]
        for token in range(offsets[sentence], end + 1):
            word = ids[token] if token < end else END
            score, history = advance(model, history, previous, word)
            totals[sentence] += score
            previous = word
    return totals
