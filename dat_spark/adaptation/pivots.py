"""Pivots: the words that both domains use, which translate only to themselves."""

from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary

WORD_COUNTS = pa.schema([("word", pa.string()), ("count", pa.int64())])
_ID_COUNTS = pa.schema([("id", pa.int64()), ("count", pa.int64())])


def count_words(corpus: Dataset, column: str = "tokens") -> tuple[Vocabulary, Ints]:
    """The whole vocabulary in sorted order, and its counts. For sources, not for a crawl."""
    counts = corpus.select(column).map(partial(_word_counts, column), WORD_COUNTS)
    table = counts.sum_by("word").collect().sort_by("word")
    return Vocabulary(table["word"]), table["count"].to_numpy()


def count_known_words(corpus: Dataset, vocabulary: Vocabulary) -> tuple[Ints, int]:
    """How often each word of the vocabulary occurs, and the number of all tokens."""
    step = partial(_id_counts, corpus.share(vocabulary))
    table = corpus.select("tokens").map(step, _ID_COUNTS).sum_by("id").collect()
    counts = np.zeros(len(vocabulary) + 1, np.int64)
    counts[table["id"].to_numpy()] = table["count"].to_numpy()
    return counts[:-1], int(counts.sum())


def choose_pivots(
    source_counts: Ints,
    target_counts: Ints,
    target_tokens: int,
    min_count: int = 1,
    max_ratio: float | None = None,
) -> Bools:
    """Words that each side has `min_count` times, at rates within `max_ratio` of each other."""
    is_pivot = np.minimum(source_counts, target_counts) >= min_count
    if max_ratio is not None:
        source_rates = source_counts / max(source_counts.sum(), 1)
        target_rates = target_counts / max(target_tokens, 1)
        lower = np.minimum(source_rates, target_rates)
        is_pivot &= np.maximum(source_rates, target_rates) <= max_ratio * lower
    return np.asarray(is_pivot)


def _word_counts(column: str, batch: pa.Table) -> pa.Table:
    encoded = Encoded.of(batch[column])
    return pa.table({"word": encoded.words, "count": encoded.counts})


def _id_counts(shared: Shared[Vocabulary], batch: pa.Table) -> pa.Table:
    """Every word outside the vocabulary counts under the id after its last."""
    vocabulary, encoded = shared(), Encoded.of(batch["tokens"])
    ids = vocabulary.ids_of(encoded.words, missing=len(vocabulary))
    counts = np.bincount(ids, encoded.counts).astype(np.int64)
    return pa.table({"id": np.flatnonzero(counts), "count": counts[counts > 0]})
