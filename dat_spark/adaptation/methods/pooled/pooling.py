"""The one pass over the target: keyed counts of words in contexts, then sums for each word."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, contiguous
from dat_spark._util.hash_table import Keys
from dat_spark._util.jit import jit
from dat_spark.adaptation.methods.pooled.casing import lower_cased
from dat_spark.adaptation.methods.pooled.contexts import context_keys
from dat_spark.adaptation.methods.pooled.design import Design
from dat_spark.adaptation.span_tagger.constants import CURRENT
from dat_spark.adaptation.span_tagger.forms import forms_of
from dat_spark.adaptation.span_tagger.label_statistics import LabelStatistics
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded

# The commonest words are kept. Any other is decided by its form and sentence when it is met.
MOST_WORDS = 300_000

_COUNTS = pa.schema([("word", pa.string()), ("context", pa.int32()), ("count", pa.int64())])
# These are counted under context numbers of their own.
_TOTALS = {"count": -1, "common": -2, "neighbours": -3}
_TOTAL_COUNT = len(_TOTALS)
# Sums are whole numbers of this unit, so that their order can't change them.
_UNIT = 2.0**-20


@dataclass(frozen=True)
class Pooler:
    label_statistics: LabelStatistics
    design: Design
    contexts: Keys
    weights: Floats


@dataclass(frozen=True)
class Pool:
    """The target's words, commonest first, with sums for `SourceSimilarity` and the classifier."""

    words: pa.StringArray
    counts: Ints
    common: Ints
    neighbours: Ints
    context_sums: Floats


def pool(target: Dataset, pooler: Pooler) -> Pool:
    shared = target.share(pooler)
    types = [f"type_{number}" for number in range(pooler.weights.shape[1])]
    sums = [(name, pa.int64()) for name in (*_TOTALS, *types, "rank")]
    counts = target.map(partial(_count, shared), _COUNTS).sum_by("word", "context")
    words = counts.map(partial(_weigh, shared, types), pa.schema([("word", pa.string()), *sums]))
    table = words.sum_by("word").smallest(MOST_WORDS, "rank", "word")
    context_sums = np.column_stack([table[name] for name in types]) * _UNIT
    totals, common, neighbours = (table[name].to_numpy() for name in _TOTALS)
    return Pool(contiguous(table["word"]), totals, common, neighbours, context_sums)


def _count(shared: Shared[Pooler], batch: pa.Table) -> pa.Table:
    pooler, text = shared(), Encoded.of(batch["tokens"])
    text = lower_cased(text) if pooler.design.folds_case else text
    forms = forms_of(text.words)
    source_counts = pooler.label_statistics.look_up(forms).counts
    is_rare = source_counts < CURRENT.frequent_count
    places = np.flatnonzero(is_rare[text.ids])
    contexts = pooler.contexts.rows_of(context_keys(text, forms, source_counts, places))
    pairs = text.ids[places, None].astype(np.int64) << 32 | contexts
    pairs, pair_counts = np.unique(pairs[contexts < len(pooler.contexts)], return_counts=True)
    parts = [(pairs >> 32, pairs.astype(np.int32), pair_counts)]

    sentences = np.searchsorted(text.offsets, places, side="right") - 1
    totals = [text.counts] + [
        np.bincount(text.ids[places], values[sentences]).astype(np.int64)
        for values in pooler.design.similarity.measure(text, source_counts)
    ]
    for context, values in zip(_TOTALS.values(), totals, strict=True):
        ids = np.flatnonzero(values)
        parts.append((ids, np.full(len(ids), context, np.int32), values[ids]))
    ids, contexts, counts = map(np.concatenate, zip(*parts, strict=True))
    return pa.table([text.words.take(ids), contexts, counts], schema=_COUNTS)


def _weigh(shared: Shared[Pooler], types: list[str], batch: pa.Table) -> pa.Table:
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
