"""A back-off trigram model, with probabilities as logarithms to base 10, as in ARPA files.

It is estimated by interpolated modified Kneser-Ney, as in "An Empirical Study of Smoothing
Techniques for Language Modeling" by Chen and Goodman.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints, contiguous, hash_strings
from dat_spark._util.hash_table import ABSENT, Keys, find, find_all, hashed
from dat_spark._util.jit import jit, jit_leaf
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.errors import InputError

MARKERS = ["<unk>", "<s>", "</s>"]
UNKNOWN, START, END = range(3)
PLACES = ("first", "second", "third")
# What ARPA files write for the logarithm of 0.
LOG_ZERO = -99.0

_TABLES = ("unigrams", "bigrams", "trigrams")

TRIGRAM_COUNTS = pa.schema([*((name, pa.string()) for name in PLACES), ("count", pa.int64())])

# For counts of 0, 1, 2 and more, where the corpus is too small or too regular to estimate them.
_FIXED_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])

UNKNOWN_LOG_PROBABILITY = -9.0
_SCHEMA = pa.schema({"key": pa.int64(), "log_probability": pa.float64()})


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


def train_language_model(corpus: Dataset) -> LanguageModel:
    counts = corpus.select("tokens").map(count_trigrams, TRIGRAM_COUNTS)
    return estimate(counts.sum_by(*PLACES).collect())


def count_trigrams(batch: pa.Table) -> pa.Table:
    """Count each word and each sentence end with the two words before it."""
    encoded = Encoded.of(batch["tokens"])
    is_marker = np.array(pc.is_in(encoded.words, pa.array(MARKERS)))
    ids = np.where(is_marker, UNKNOWN, np.arange(len(is_marker)) + len(MARKERS))[encoded.ids]
    words = pa.concat_arrays([pa.array(MARKERS), encoded.words])
    third = np.insert(ids, encoded.offsets[1:], END)
    ended = Encoded(words, third, encoded.offsets + np.arange(len(encoded) + 1))
    columns = [ended.neighbours(third, -2, START), ended.neighbours(third, -1, START), third]
    counts = pa.table(columns, PLACES).group_by(PLACES, use_threads=False)
    counts = counts.aggregate([([], "count_all")])
    columns = [words.take(counts[name]) for name in PLACES]
    return pa.table([*columns, counts["count_all"]], schema=TRIGRAM_COUNTS)


def estimate(trigram_counts: pa.Table) -> LanguageModel:
    """The model of summed `count_trigrams` rows. Their order does not matter."""
    if not trigram_counts.num_rows:
        raise InputError("a language model needs at least one sentence")
    seen = pc.unique(trigram_counts["third"])
    seen = seen.filter(pc.invert(pc.is_in(seen, pa.array(MARKERS)))).sort()
    vocabulary = Vocabulary(pa.concat_arrays([pa.array(MARKERS), contiguous(seen)]))
    size = len(vocabulary)
    first, second, third = (
        vocabulary.ids_of(trigram_counts[name]).astype(np.int64) for name in PLACES
    )
    order = np.lexsort((third, first * size + second))
    first, second, third = first[order], second[order], third[order]
    counts = trigram_counts["count"].to_numpy()[order]

    # Lower orders count the distinct words before an n-gram, unless it starts the sentence.
    opening = second == START
    pairs, suffixes = np.unique(second * size + third, return_inverse=True)
    pair_counts = np.bincount(suffixes, np.where(opening, counts, 1)).astype(np.int64)
    pair_first, pair_second = np.divmod(pairs, size)
    word_counts = np.bincount(pair_second, minlength=size)

    uniform = np.full(size, 1 / (size - 1))
    unigrams, _ = _interpolate(word_counts, np.zeros(size, np.int64), 1, uniform)
    bigrams, word_backoffs = _interpolate(pair_counts, pair_first, size, unigrams[pair_second])
    first, second, third, counts, suffixes = (
        column[~opening] for column in (first, second, third, counts, suffixes)
    )
    histories = np.searchsorted(pairs, first * size + second)
    trigrams, pair_backoffs = _interpolate(counts, histories, len(pairs), bigrams[suffixes])

    word_scores = np.log10(unigrams)
    word_scores[START] = LOG_ZERO
    return LanguageModel(
        pa.table(
            {"word": vocabulary.words, "log_probability": word_scores, "backoff": word_backoffs}
        ),
        _ngrams([pair_first, pair_second], bigrams).append_column("backoff", [pair_backoffs]),
        _ngrams([first, second, third], trigrams),
    )


def _ngrams(words: list[Ints], probabilities: Floats) -> pa.Table:
    columns = {name: ids.astype(np.int32) for name, ids in zip(PLACES, words, strict=False)}
    return pa.table({**columns, "log_probability": np.log10(probabilities)})


def _interpolate(counts: Ints, histories: Ints, size: int, lower: Floats) -> tuple[Floats, Floats]:
    """Each n-gram's probability, and each history's log weight of the lower order."""
    taken = _discounts(counts)[np.minimum(counts, 3)]
    totals = np.bincount(histories, counts, size)
    weights = np.ones(size)
    np.divide(np.bincount(histories, taken, size), totals, out=weights, where=totals > 0)
    return (counts - taken) / totals[histories] + weights[histories] * lower, np.log10(weights)


def _discounts(counts: Ints) -> Floats:
    times = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not times.all():
        return _FIXED_DISCOUNTS
    ranks = np.arange(1, 4)
    discounts = ranks - (ranks + 1) * times[0] / (times[0] + 2 * times[1]) * times[1:] / times[:3]
    return np.concatenate([[0.0], discounts]) if (discounts > 0).all() else _FIXED_DISCOUNTS


@dataclass(frozen=True, eq=False)
class Frequencies:
    """How common each word is as it is written, as a logarithm to base 10.

    Words are kept as hashes, since a lookup is all that is needed.
    """

    frequencies: pa.Table = field(default_factory=_SCHEMA.empty_table)

    @classmethod
    def of(cls, model: LanguageModel) -> Self:
        words = model.unigrams[len(MARKERS) :]
        columns = [hash_strings(words["word"]), words["log_probability"].cast(pa.float64())]
        return cls(pa.table(columns, schema=_SCHEMA))

    def __call__(self, words: pa.Array | list[str]) -> Floats:
        return self._values[self._keys.rows_of(hash_strings(words))]

    def of_rank(self, rank: int) -> float:
        """The log probability that so many words reach."""
        return float(np.sort(self._values[:-1])[-rank:].min(initial=0))

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.frequencies["key"])

    @cached_property
    def _values(self) -> Floats:
        return np.append(self.frequencies["log_probability"], UNKNOWN_LOG_PROBABILITY)
