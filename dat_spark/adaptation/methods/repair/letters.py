"""What a word's letters say of its likely case."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special

from dat_spark._util.arrays import Floats, Ints, column_matrix, matrix_column, utf8_of
from dat_spark._util.hash_table import mix
from dat_spark._util.jit import jit
from dat_spark._util.regression import fitted_to_shares
from dat_spark.adaptation.methods.repair.cases import UNCASED, cases_of

# Stored models hold a row for each bucket, so the hashing never changes.
_BUCKETS, _ORDER = 1 << 16, 4
# New words are most like those that the source has this seldom.
_RARE_COUNT = 5
_ITERATIONS, _PENALTY = 30, 3.0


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


@jit
def _summed(owners: Ints, buckets: Ints, weights: Floats, words: int) -> Floats:
    """`_matrix` times the weights, without the cost of making one."""
    sums = np.zeros((words, weights.shape[1]), np.float32)
    for place, owner in enumerate(owners):
        for bucket in buckets[place]:
            for case in range(weights.shape[1]):
                sums[owner, case] += weights[bucket, case]
    return sums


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
        odds = _summed(*_ngrams(words), self._weights, len(words))
        return np.asarray(special.softmax(odds, axis=1), np.float64)
