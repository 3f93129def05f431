"""The target's own words: their pooled odds, and the probability that rewriting one needs.

They take one pass over the target: keyed counts of words in contexts, then sums for each word.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, contiguous, hash_strings, matrix_column
from dat_spark._util.hash_table import Keys, padded
from dat_spark._util.jit import jit
from dat_spark.adaptation.parts.stand_ins.context_classifier import (
    ContextClassifier,
    context_keys,
    probabilities_of,
)
from dat_spark.adaptation.parts.stand_ins.design import NEVER, Design, ThresholdRule
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.span_tagger.constants import CURRENT
from dat_spark.adaptation.span_tagger.forms import LOWER, forms_of
from dat_spark.adaptation.span_tagger.label_statistics import LabelStatistics
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary

# A known name's uses count as names only up to this many times its rate in the source.
_NAME_RATIO = 2.0
# The commonest words are kept. Any other is decided by its form and sentence when it is met.
MOST_WORDS = 300_000

_COUNTS = pa.schema([("word", pa.string()), ("context", pa.int32()), ("count", pa.int64())])
# These are counted under context numbers of their own.
_TOTALS = {"count": -1, "common": -2, "neighbours": -3}
_TOTAL_COUNT = len(_TOTALS)
# Sums are whole numbers of this unit, so that their order can't change them.
_UNIT = 2.0**-20


@dataclass(frozen=True)
class _Pooler:
    label_statistics: LabelStatistics
    design: Design
    contexts: Keys
    weights: Floats


@dataclass(frozen=True)
class _Totals:
    """The target's words, commonest first, with sums for `SourceSimilarity` and the classifier."""

    words: pa.StringArray
    counts: Ints
    common: Ints
    neighbours: Ints
    context_sums: Floats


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
    fields = {
        "word": pa.string(),
        "key": pa.int64(),
        "count": pa.int64(),
        "threshold": pa.float64(),
    }
    return pa.schema(fields | {"odds": pa.list_(pa.float32(), types)}).empty_table()


def lexicon_of(
    target: Dataset,
    design: Design,
    label_statistics: LabelStatistics,
    classifier: ContextClassifier,
    source: SourceCounts,
    settings: Settings,
) -> pa.Table:
    words = _totals(
        target, _Pooler(label_statistics, design, classifier.contexts, classifier.context_weights)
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
    columns = [words.words, hash_strings(words.words), counts, thresholds, matrix_column(odds)]
    table = pa.table(columns, schema=empty_lexicon(len(design.labels)).schema)
    return table.filter(source_counts < CURRENT.frequent_count)


def _totals(target: Dataset, pooler: _Pooler) -> _Totals:
    shared = target.share(pooler)
    types = [f"type_{number}" for number in range(pooler.weights.shape[1])]
    sums = [(name, pa.int64()) for name in (*_TOTALS, *types, "rank")]
    counts = target.select("tokens").map(partial(_count, shared), _COUNTS).sum_by("word", "context")
    words = counts.map(partial(_weigh, shared, types), pa.schema([("word", pa.string()), *sums]))
    table = words.sum_by("word").smallest(MOST_WORDS, "rank", "word")
    context_sums = np.column_stack([table[name] for name in types]) * _UNIT
    totals, common, neighbours = (table[name].to_numpy() for name in _TOTALS)
    return _Totals(contiguous(table["word"]), totals, common, neighbours, context_sums)


def _count(shared: Shared[_Pooler], batch: pa.Table) -> pa.Table:
    pooler = shared()
    text = pooler.design.shown(Encoded.of(batch["tokens"]))
    forms = forms_of(text.words)
    source_counts = pooler.label_statistics.look_up(forms).counts
    is_rare = source_counts < CURRENT.frequent_count
    places = np.flatnonzero(is_rare[text.ids])
    contexts = pooler.contexts.rows_of(context_keys(text, forms, source_counts, places))
    pairs = text.ids[places, None].astype(np.int64) << 32 | contexts
    pairs, pair_counts = np.unique(pairs[contexts < len(pooler.contexts)], return_counts=True)
    parts = [(pairs >> 32, pairs.astype(np.int32), pair_counts)]

    sentences = text.sentences_of(places)
    totals = [text.counts] + [
        np.bincount(text.ids[places], values[sentences]).astype(np.int64)
        for values in pooler.design.similarity.measure(text, source_counts)
    ]
    for context, values in zip(_TOTALS.values(), totals, strict=True):
        ids = np.flatnonzero(values)
        parts.append((ids, np.full(len(ids), context, np.int32), values[ids]))
    ids, contexts, counts = map(np.concatenate, zip(*parts, strict=True))
    return pa.table([text.words.take(ids), contexts, counts], schema=_COUNTS)


def _weigh(shared: Shared[_Pooler], types: list[str], batch: pa.Table) -> pa.Table:
    words = contiguous(batch["word"]).dictionary_encode()
    ids, contexts, counts = map(np.asarray, (words.indices, batch["context"], batch["count"]))
    sums = _sums(ids, contexts, counts, len(words.dictionary), shared().weights).T
    columns = dict(zip([*_TOTALS, *types], sums, strict=True))
    return pa.table({"word": words.dictionary, **columns, "rank": -columns["count"]})


@jit
def _sums(ids: Ints, contexts: Ints, counts: Ints, size: int, weights: Floats) -> Ints:
    """For each word, its `_TOTALS` and then its sum for each type."""
    sums = np.zeros((size, _TOTAL_COUNT + weights.shape[1]), np.int64)
    for row, context in enumerate(contexts):
        if context < 0:
            sums[ids[row], ~context] += counts[row]
            continue
        strength = np.sqrt(counts[row]) / _UNIT
        for kind in range(weights.shape[1]):
            sums[ids[row], _TOTAL_COUNT + kind] += round(weights[context, kind] * strength)
    return sums
