"""Interpolated modified Kneser-Ney estimation.

As in "An Empirical Study of Smoothing Techniques for Language Modeling" by Chen and Goodman.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints, contiguous
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.errors import InputError
from dat_spark.lm.model import END, LOG_ZERO, MARKERS, PLACES, START, UNKNOWN, LanguageModel

TRIGRAM_COUNTS = pa.schema([*((name, pa.string()) for name in PLACES), ("count", pa.int64())])

# For counts of 0, 1, 2 and more, where the corpus is too small or too regular to estimate them.
_FIXED_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


def train_language_model(corpus: Dataset) -> LanguageModel:
    counts = corpus.select("tokens").map(count_trigrams, TRIGRAM_COUNTS)
    return estimate(counts.sum_by(*PLACES).collect())


def count_trigrams(batch: pa.Table) -> pa.Table:
    """Count each word and each sentence end with the two words before it."""
    encoded = Encoded.of(batch["tokens"])
    is_marker = np.array(pc.is_in(encoded.words, pa.array(MARKERS)))
    ids = np.where(is_marker, UNKNOWN, np.arange(len(is_marker)) + len(MARKERS))[encoded.ids]
    words = pa.concat_arrays([pa.array(MARKERS), encoded.words])
    third = np.insert(ids, encoded.offsets[1:], END)
    ended = Encoded(words, third, encoded.offsets + np.arange(len(encoded) + 1))
    columns = [ended.neighbours(third, -2, START), ended.neighbours(third, -1, START), third]
    counts = pa.table(columns, PLACES).group_by(PLACES, use_threads=False)
    counts = counts.aggregate([([], "count_all")])
    columns = [words.take(counts[name]) for name in PLACES]
    return pa.table([*columns, counts["count_all"]], schema=TRIGRAM_COUNTS)


def estimate(trigram_counts: pa.Table) -> LanguageModel:
    """The model of summed `count_trigrams` rows. Their order does not matter."""
    if not trigram_counts.num_rows:
        raise InputError("a language model needs at least one sentence")
    seen = pc.unique(trigram_counts["third"])
    seen = seen.filter(pc.invert(pc.is_in(seen, pa.array(MARKERS)))).sort()
    vocabulary = Vocabulary(pa.concat_arrays([pa.array(MARKERS), contiguous(seen)]))
    size = len(vocabulary)
    first, second, third = (
        vocabulary.ids_of(trigram_counts[name]).astype(np.int64) for name in PLACES
    )
    order = np.lexsort((third, first * size + second))
    first, second, third = first[order], second[order], third[order]
    counts = trigram_counts["count"].to_numpy()[order]

    # Lower orders count the distinct words before an n-gram, unless it starts the sentence.
    opening = second == START
    pairs, suffixes = np.unique(second * size + third, return_inverse=True)
    pair_counts = np.bincount(suffixes, np.where(opening, counts, 1)).astype(np.int64)
    pair_first, pair_second = np.divmod(pairs, size)
    word_counts = np.bincount(pair_second, minlength=size)

    uniform = np.full(size, 1 / (size - 1))
    unigrams, _ = _interpolate(word_counts, np.zeros(size, np.int64), 1, uniform)
    bigrams, word_backoffs = _interpolate(pair_counts, pair_first, size, unigrams[pair_second])
    first, second, third, counts, suffixes = (
        column[~opening] for column in (first, second, third, counts, suffixes)
    )
    histories = np.searchsorted(pairs, first * size + second)
    trigrams, pair_backoffs = _interpolate(counts, histories, len(pairs), bigrams[suffixes])

    word_scores = np.log10(unigrams)
    word_scores[START] = LOG_ZERO
    return LanguageModel(
        pa.table(
            {"word": vocabulary.words, "log_probability": word_scores, "backoff": word_backoffs}
        ),
        _ngrams([pair_first, pair_second], bigrams).append_column("backoff", [pair_backoffs]),
        _ngrams([first, second, third], trigrams),
    )


def _ngrams(words: list[Ints], probabilities: Floats) -> pa.Table:
    columns = {name: ids.astype(np.int32) for name, ids in zip(PLACES, words, strict=False)}
    return pa.table({**columns, "log_probability": np.log10(probabilities)})


def _interpolate(counts: Ints, histories: Ints, size: int, lower: Floats) -> tuple[Floats, Floats]:
    """Each n-gram's probability, and each history's log weight of the lower order."""
    taken = _discounts(counts)[np.minimum(counts, 3)]
    totals = np.bincount(histories, counts, size)
    weights = np.ones(size)
    np.divide(np.bincount(histories, taken, size), totals, out=weights, where=totals > 0)
    return (counts - taken) / totals[histories] + weights[histories] * lower, np.log10(weights)


def _discounts(counts: Ints) -> Floats:
    times = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not times.all():
        return _FIXED_DISCOUNTS
    ranks = np.arange(1, 4)
    discounts = ranks - (ranks + 1) * times[0] / (times[0] + 2 * times[1]) * times[1:] / times[:3]
    return np.concatenate([[0.0], discounts]) if (discounts > 0).all() else _FIXED_DISCOUNTS
