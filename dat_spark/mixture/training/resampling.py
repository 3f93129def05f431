"""A corpus in the proportions of a mixture, for training other models."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.schema import with_columns


def resampled(
    corpora: Mapping[str, pa.Table],
    weights: Floats,
    sentences: int | None = None,
    model_labelled: frozenset[str] = frozenset(),
    seed: int = 0,
) -> pa.Table:
    """Shuffled sentences with `source` and `model_labelled`, by default as many as there are.

    Each source gives its weight's share. No sentence is repeated before all the others have been.
    """
    used = [(name, corpora[name]) for name, weight in zip(corpora, weights, strict=True) if weight]
    total = sum(len(corpus) for _, corpus in used) if sentences is None else sentences
    random = np.random.default_rng(seed)
    parts = []
    for (name, corpus), share in zip(used, _shares(weights[weights > 0], total), strict=True):
        part = corpus.take(np.resize(random.permutation(len(corpus)), share))
        marks = {"source": name, "model_labelled": name in model_labelled}
        parts.append(with_columns(part, **{k: pa.repeat(v, share) for k, v in marks.items()}))
    shuffled = pa.concat_tables(parts, promote_options="permissive").take(random.permutation(total))
    # Sentences repeat, so they need places of their own.
    return with_columns(
        shuffled, document_id=pa.repeat("resampled", total), sentence_index=np.arange(total)
    )


def _shares(weights: Floats, total: int) -> Ints:
    """Whole numbers that add up to the total, each within 1 of its exact share."""
    ends: Ints = np.rint(np.cumsum(weights) / weights.sum() * total).astype(np.int64)
    return np.diff(ends, prepend=0)
