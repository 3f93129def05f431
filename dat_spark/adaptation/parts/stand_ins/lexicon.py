"""The target's own words: their pooled odds, and the probability that rewriting one needs.

They take one pass over the target: keyed counts of words in contexts, then sums for each word.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, contiguous, hash_strings, matrix_column
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.forms import LOWER, forms_of
from dat_spark.adaptation.parts.stand_ins.context_classifier import (
    ContextClassifier,
    context_keys,
    probabilities_of,
)
from dat_spark.adaptation.parts.stand_ins.design import CURRENT, NEVER, Design
from dat_spark.adaptation.parts.stand_ins.examples import LabelStatistics
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Dataset, Shared, summed
from dat_spark.corpus.encoded import Encoded, Vocabulary

# A known name's uses count as names only up to this many times its rate in the source.
_NAME_RATIO = 2.0
# The commonest words are kept. Any other is decided by its form and sentence when it is met.
MOST_WORDS = 300_000

_COUNTS = pa.schema([("word", pa.string()), ("context", pa.int32()), ("count", pa.int64())])
# These are counted under context numbers of their own.
_TOTALS = {"count": -1, "common": -2, "neighbours": -3}
# Sums are whole numbers of this unit, so that their order can't change them.
_UNIT = 2.0**-20


class Pooler(NamedTuple):
    """All that the executors need to pool the target's contexts."""

    design: Design
    label_statistics: LabelStatistics
    classifier: ContextClassifier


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


def lexicon_schema(types: int) -> pa.Schema:
    fields = {"word": pa.string(), "key": pa.int64(), "count": pa.int64()}
    return pa.schema(fields | {"threshold": pa.float64(), "odds": pa.list_(pa.float32(), types)})


def lexicon_of(
    target: Dataset, pooler: Pooler, source: SourceCounts, settings: Settings
) -> pa.Table:
    design, label_statistics, classifier = pooler
    shared, types = target.share(pooler), [f"type_{number}" for number in range(len(design.labels))]
    pairs = target.select("tokens").map(partial(_count, shared), _COUNTS).sum_by("word", "context")
    sums = pa.schema({"word": pa.string()} | dict.fromkeys([*_TOTALS, *types, "rank"], pa.int64()))
    totals = pairs.map(partial(_weigh, shared, types), sums).sum_by("word")
    table = totals.smallest(MOST_WORDS, "rank", "word")

    words = contiguous(table["word"])
    counts, common, neighbours = (table[name].to_numpy() for name in _TOTALS)
    forms, context_sums = forms_of(words), np.column_stack(table.select(types).columns) * _UNIT
    odds = classifier.odds(words, forms, counts, context_sums)
    source_counts = source.of(forms)
    is_new = source_counts == 0
    # A word that the target uses far more than the source may have another sense there.
    ratios = counts / max(counts.sum(), 1) * source.total / np.maximum(source_counts, 1)
    is_overused = ratios > (settings.pivot_max_ratio or np.inf)
    is_pivot = (source_counts >= source.min_count) & ~is_overused

    # "CAT" and "His" are proteins, but "cat" is not, nor is "His" at the rate of a novel.
    is_known_name = label_statistics.look_up(forms).is_name
    is_known_name &= classifier.source_words.ids_of(words) >= 0
    known_names = (counts / np.maximum(1, ratios / _NAME_RATIO))[is_known_name].sum()
    new_names = counts[is_new] @ probabilities_of(odds[is_new]).sum(axis=1)
    known_share = known_names / max(known_names + new_names, 1)
    is_familiar = design.is_familiar(common, neighbours)
    thresholds = design.thresholds(is_familiar, is_new, counts, known_share)
    thresholds[is_pivot] = NEVER
    columns = [words, hash_strings(words), counts, thresholds, matrix_column(odds)]
    lexicon = pa.table(columns, schema=lexicon_schema(len(types)))
    return lexicon.filter(source_counts < CURRENT.frequent_count)


def _count(shared: Shared[Pooler], batch: pa.Table) -> pa.Table:
    design, label_statistics, classifier = shared()
    text = design.shown(Encoded.of(batch["tokens"]))
    forms = forms_of(text.words)
    source_counts = label_statistics.look_up(forms).counts
    is_rare = source_counts < CURRENT.frequent_count
    places = np.flatnonzero(is_rare[text.ids])
    contexts = classifier.contexts.rows_of(context_keys(text, forms, source_counts, places))
    pairs = text.ids[places, None].astype(np.int64) << 32 | contexts
    pairs, pair_counts = np.unique(pairs[contexts < len(classifier.contexts)], return_counts=True)
    parts = [(pairs >> 32, pairs.astype(np.int32), pair_counts)]

    sentences = text.sentences_of(places)
    totals = [text.counts] + [
        np.bincount(text.ids[places], values[sentences]).astype(np.int64)
        for values in design.surroundings(text, source_counts)
    ]
    for context, values in zip(_TOTALS.values(), totals, strict=True):
        ids = np.flatnonzero(values)
        parts.append((ids, np.full(len(ids), context, np.int32), values[ids]))
    ids, contexts, counts = map(np.concatenate, zip(*parts, strict=True))
    return pa.table([text.words.take(ids), contexts, counts], schema=_COUNTS)


def _weigh(shared: Shared[Pooler], types: list[str], batch: pa.Table) -> pa.Table:
    """For each word, its `_TOTALS`, and for each type the sum of its contexts' weights."""
    contexts, counts = batch["context"].to_numpy(), batch["count"].to_numpy()
    totals = {name: counts * (contexts == number) for name, number in _TOTALS.items()}
    # A total is no context, and takes the last row, which is of zeros.
    weights = padded(shared().classifier.context_weights)[np.maximum(contexts, -1)]
    sums = np.rint(weights * (np.sqrt(counts) / _UNIT)[:, None]).astype(np.int64)
    columns = {"word": batch["word"], "rank": -totals["count"], **totals}
    return summed(pa.table(columns | dict(zip(types, sums.T, strict=True))), "word")
