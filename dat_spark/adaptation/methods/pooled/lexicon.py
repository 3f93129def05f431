"""The target's own words: their pooled odds, and the probability that rewriting one needs."""

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, matrix_column
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.methods.pooled.context_classifier import (
    ContextClassifier,
    probabilities_of,
)
from dat_spark.adaptation.methods.pooled.design import Design
from dat_spark.adaptation.methods.pooled.pooling import Pooler, pool
from dat_spark.adaptation.methods.pooled.thresholds import NEVER, ThresholdRule
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.span_tagger.constants import CURRENT
from dat_spark.adaptation.span_tagger.forms import LOWER, forms_of
from dat_spark.adaptation.span_tagger.label_statistics import LabelStatistics
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Vocabulary

# A known name's uses count as names only up to this many times its rate in the source.
_NAME_RATIO = 2.0


class SourceCounts:
    """How often the whole source has each word, in any case."""

    def __init__(self, words: Vocabulary, counts: Ints, settings: Settings) -> None:
        keys, rows = np.unique(forms_of(words.words)[:, LOWER], return_inverse=True)
        self._keys, self._counts = Keys(keys), np.bincount(rows, counts).astype(np.int64)
        self.total = int(counts.sum())
        self.min_count = settings.pivot_min_count or CURRENT.known_count

    def of(self, forms: Ints) -> Ints:
        return padded(self._counts)[self._keys.rows_of(forms[:, LOWER])]

    @property
    def pivots(self) -> pa.Table:
        return pa.table({"key": self._keys.keys[self._counts >= self.min_count]})


def empty_lexicon(types: int) -> pa.Table:
    fields = {"word": pa.string(), "count": pa.int64(), "threshold": pa.float64()}
    return pa.schema(fields | {"odds": pa.list_(pa.float32(), types)}).empty_table()


def lexicon_of(
    target: Dataset,
    design: Design,
    label_statistics: LabelStatistics,
    classifier: ContextClassifier,
    source: SourceCounts,
    settings: Settings,
) -> pa.Table:
    words = pool(
        target, Pooler(label_statistics, design, classifier.contexts, classifier.context_weights)
    )
    forms, counts = forms_of(words.words), words.counts
    odds = classifier.odds(words.words, forms, counts, words.context_sums)
    source_counts = source.of(forms)
    is_new = source_counts == 0
    # A word that the target uses far more than the source may have another sense there.
    ratios = counts / max(counts.sum(), 1) * source.total / np.maximum(source_counts, 1)
    is_overused = ratios > (settings.pivot_max_ratio or np.inf)
    is_pivot = (source_counts >= source.min_count) & ~is_overused

    # "CAT" and "His" are proteins, but "cat" is not, nor is "His" at the rate of a novel.
    is_known_name = label_statistics.look_up(forms).is_name & (
        classifier.source_words.ids_of(words.words) >= 0
    )
    known_names = (counts / np.maximum(1, ratios / _NAME_RATIO))[is_known_name].sum()
    new_names = counts[is_new] @ probabilities_of(odds[is_new]).sum(axis=1)
    known_share = known_names / max(known_names + new_names, 1)
    rule = ThresholdRule(CURRENT, settings.min_confidence, design.form_variety, known_share)
    is_familiar = design.similarity.is_familiar(
        words.common, words.neighbours, CURRENT.familiar_share
    )
    thresholds = np.where(is_pivot, NEVER, rule.thresholds(is_familiar, is_new, counts))
    if design.finds == "capitals":
        thresholds[:] = rule.for_capitals
    columns = [words.words, counts, thresholds, matrix_column(odds)]
    table = pa.table(columns, schema=empty_lexicon(len(design.labels)).schema)
    return table.filter(source_counts < CURRENT.frequent_count)
