"""What a word's letters say: its likely case, and how likely it is to be a word at all."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special

from dat_spark._util.arrays import Floats, Ints, column_matrix, matrix_column, utf8_of
from dat_spark._util.hash_table import mix
from dat_spark._util.regression import fitted_to_shares
from dat_spark.adaptation.methods.repair.cases import UNCASED, cases_of

# Stored models hold a row for each bucket, so the hashing never changes.
_BUCKETS, _ORDER = 1 << 16, 4
# New words are most like those that the source has this seldom.
_RARE_COUNT = 5
_ITERATIONS, _PENALTY = 30, 3.0
# How many uses the estimate from a shorter history is worth.
_BACKOFF_COUNT = 3.0
_ALPHABET = 40


def _ngrams(words: pa.Array) -> tuple[Ints, Ints]:
    """For each byte and word end: its word, and the buckets of what ends there, by length."""
    data, bounds = utf8_of(pc.binary_join_element_wise(words, " ", ""))
    codes, lengths = data[bounds[0] : bounds[-1]].astype(np.int64), np.diff(bounds)
    owners = np.repeat(np.arange(len(words)), lengths)
    ranks = np.arange(len(codes)) - (bounds[:-1] - bounds[0])[owners]
    key, buckets = np.zeros(len(codes), np.int64), np.empty((len(codes), _ORDER), np.int64)
    for back in range(_ORDER):
        key = mix(key, np.where(ranks >= back, np.roll(codes, back), ord(" ")))
        buckets[:, back] = key >> 32 & _BUCKETS - 1
    return owners, buckets


def _matrix(words: pa.Array) -> sparse.csr_matrix:
    owners, buckets = _ngrams(words)
    starts = np.searchsorted(owners, np.arange(len(words) + 1)) * _ORDER
    values = np.ones(buckets.size, np.float32)
    return sparse.csr_matrix((values, buckets.ravel(), starts), (len(words), _BUCKETS))


class CaseClassifier:
    """A logistic regression from the character n-grams of a word in lower case to its true case."""

    def __init__(self, table: pa.Table) -> None:
        self._weights = column_matrix(table["weights"])

    @staticmethod
    def fit(words: pa.Table) -> pa.Table:
        counts = column_matrix(words["cases"])
        totals = counts.sum(axis=1)
        is_word = cases_of(words["word"].combine_chunks()) != UNCASED
        is_rare = is_word & (totals > 0) & (totals <= _RARE_COUNT)
        matrix = _matrix(words["word"].filter(is_rare).combine_chunks())
        shares = (counts[is_rare] / totals[is_rare, None]).astype(np.float32)
        weights = fitted_to_shares(matrix, shares, np.ones(len(shares)), _PENALTY, _ITERATIONS)
        # Rounded, so that a model's id does not depend on the processor's last digits.
        return pa.table({"weights": matrix_column(np.round(weights, 3).astype(np.float32))})

    def __call__(self, words: pa.Array) -> Floats:
        return np.asarray(special.softmax(_matrix(words) @ self._weights, axis=1), np.float64)


def spelling_log_probabilities(words: pa.Array, known: pa.Array) -> Floats:
    """Of each word, under an interpolated character n-gram model of the known words."""
    _, seen = _ngrams(known)
    owners, buckets = _ngrams(words)
    probabilities = np.full(len(owners), 1 / _ALPHABET)
    counts = [np.bincount(seen[:, length], minlength=_BUCKETS) for length in range(_ORDER)]
    is_first = np.diff(owners, prepend=-1) != 0
    histories = np.full(len(owners), len(seen))
    for length, by_bucket in enumerate(counts):
        uses = by_bucket[buckets[:, length]]
        total = np.maximum(histories, uses) + _BACKOFF_COUNT
        probabilities = (uses + _BACKOFF_COUNT * probabilities) / total
        histories = np.where(is_first, len(known), np.roll(uses, 1))
    return np.asarray(np.bincount(owners, np.log(probabilities), len(words)), float)
