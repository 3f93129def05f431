"""The target's own words: their pooled odds, and how sure the reader must be to rewrite them."""

import numpy as np
import pyarrow as pa

from dat_spark.arrays import Floats, Ints
from dat_spark.corpus.encoded import Vocabulary
from dat_spark.translation.pooled.contexts import KNOWN, Register
from dat_spark.translation.pooled.examples import FREQUENT
from dat_spark.translation.pooled.forms import LOWER, forms_of
from dat_spark.translation.pooled.keys import Keys, matrix_column, padded
from dat_spark.translation.pooled.pooling import Pool
from dat_spark.translation.pooled.profiles import Profiler
from dat_spark.translation.settings import Settings

NEVER = np.inf

_MAX_RATIO = 20.0
# Shares of `min_confidence`: for a new word met once, and at least.
_ONCE, _BOLDEST = 0.875, 0.2


class SourceCounts:
    """How often the whole source has each word, in any case."""

    def __init__(self, words: Vocabulary, counts: Ints, settings: Settings) -> None:
        keys, rows = np.unique(forms_of(words.words)[:, LOWER], return_inverse=True)
        self._keys, self._counts = Keys(keys), np.bincount(rows, counts).astype(np.int64)
        self.total, self.min_count = int(counts.sum()), settings.pivot_min_count or KNOWN

    def of(self, forms: Ints) -> Ints:
        return padded(self._counts)[self._keys.rows_of(forms[:, LOWER])]

    @property
    def pivots(self) -> pa.Table:
        return pa.table({"key": self._keys.keys[self._counts >= self.min_count]})


def empty_lexicon(types: int) -> pa.Table:
    fields = {"word": pa.string(), "count": pa.int64(), "threshold": pa.float64()}
    return pa.schema(fields | {"odds": pa.list_(pa.float32(), types)}).empty_table()


def lexicon_of(
    pool: Pool, profiler: Profiler, register: Register, source: SourceCounts, settings: Settings
) -> pa.Table:
    forms = forms_of(pool.words)
    source_counts = source.of(forms)
    # A word that the target uses far more than the source may have another sense there. The test
    # is one-sided, so that more text of another kind never makes a pivot of a term, or the reverse.
    ratios = pool.counts / pool.counts.sum() * source.total / np.maximum(source_counts, 1)
    is_overused = (ratios > (settings.pivot_max_ratio or _MAX_RATIO)) & (source_counts < FREQUENT)
    is_pivot = (source_counts >= source.min_count) & ~is_overused
    # The reader underrates the terms of a new domain, whose forms it has never met. What marks a
    # term is that it is new, that it recurs, and that the text around it reads like the source.
    is_term = (source_counts == 0) & register.is_familiar(pool.common, pool.neighbours)
    shares: Floats = np.where(is_term, np.maximum(_BOLDEST, _ONCE / np.sqrt(pool.counts)), 1.0)
    table = pa.table(
        {
            "word": pool.words,
            "count": pool.counts,
            "threshold": np.where(is_pivot, NEVER, shares * settings.min_confidence),
            "odds": matrix_column(profiler.odds(pool.words, forms, pool.counts, pool.context_sums)),
        }
    )
    return table.filter(source_counts < FREQUENT)
