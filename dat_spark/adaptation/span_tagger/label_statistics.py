"""How the source labelled a word, whatever its case, and words that are spelled much like it."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Ints
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.span_tagger.examples import FOLDS, Examples, tally
from dat_spark.adaptation.span_tagger.forms import LOWER, SKELETON

_COUNT_STEPS = (1, 2, 4, 10, 40)
_SHARE_STEPS = (0.001, 0.1, 0.4, 0.8)
# A summary has a digit for each of those two steps in this base, and then the type.
_BASE = 8
# A word this common, and hardly ever in a name, is taken to be outside all names.
_PLAIN_COUNT, _PLAIN_SHARE = 20, 0.01


class WordStatistics(NamedTuple):
    """A value for each word.

    A summary is one number that holds the step of the word's count, the step of its commonest
    type's share, and that type.
    """

    counts: Ints
    is_plain: Bools
    summaries: Ints
    variant_summaries: Ints

    @property
    def is_name(self) -> Bools:
        """Whether one type has most of the word's uses, or nearly."""
        share_steps = self.summaries // _BASE % _BASE
        return np.asarray(share_steps >= len(_SHARE_STEPS) - 1)

    def without(self, is_hidden: Bools) -> "WordStatistics":
        """As if the source had never had these words."""
        return WordStatistics._make(values * ~is_hidden for values in self)


class LabelStatistics:
    def __init__(self, table: pa.Table) -> None:
        self.table, self._keys = table, Keys(table["key"])
        self._counts, self._is_plain, self._summaries = (
            padded(table[name]) for name in ("count", "is_plain", "summary")
        )

    @classmethod
    def of(cls, examples: Examples, tokens: Bools | slice = slice(None)) -> Self:
        keys, rows = np.unique(examples.forms[:, [LOWER, SKELETON]], return_inverse=True)
        shape = len(keys), 1 + len(examples.labels)
        ids, classes = examples.text.ids[tokens], examples.classes[tokens]
        tallies = tally(rows.reshape(-1, 2)[ids].ravel(), np.repeat(classes, 2), shape)
        counts = tallies.sum(axis=1)
        shares = tallies[:, 1:].max(axis=1) / np.maximum(counts, 1)
        types = tallies[:, 1:].argmax(axis=1)
        summaries = np.digitize(counts, _COUNT_STEPS) + _BASE * np.digitize(shares, _SHARE_STEPS)
        is_plain = (counts >= _PLAIN_COUNT) & (tallies[:, 0] >= (1 - _PLAIN_SHARE) * counts)
        columns = {"count": counts, "is_plain": is_plain, "summary": summaries + _BASE**2 * types}
        return cls(pa.table({"key": keys, **columns}))

    def look_up(self, forms: Ints) -> WordStatistics:
        exact, variant = (self._keys.rows_of(forms[:, column]) for column in (LOWER, SKELETON))
        counts = self._counts[exact]
        variants = self._summaries[variant] * (counts == 0)
        return WordStatistics(counts, self._is_plain[exact], self._summaries[exact], variants)


def out_of_fold_statistics(examples: Examples, folds: Ints, words: Ints) -> WordStatistics:
    """Out-of-fold label counts for each word."""
    forms, by_fold = examples.forms, []
    for fold in range(FOLDS):
        by_fold.append(LabelStatistics.of(examples, examples.folds != fold).look_up(forms))
    return WordStatistics._make(np.array(each)[folds, words] for each in zip(*by_fold, strict=True))
