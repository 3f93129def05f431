"""The measures that compare word counts, computed where the counts are.

Each is made of sums over a target's words, so the driver gets a few sums for each pair of source
and target, and never the target's vocabulary.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import rel_entr

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.divergence.catalogue import TOP_SIZES
from dat_spark.divergence.sources import Sources

# Each sum is at most 1 and is kept in fixed point, which makes it exact in any order.
_UNITS = float(1 << 61)
_COSINES = (*(f"cosine_top_{size}" for size in TOP_SIZES), "cosine_punctuation")
_SUMS = (
    "target_known",
    "source_known",
    "shared_divergence",
    *(f"{name}_{part}" for name in _COSINES for part in ("product", "square")),
)
OVERLAP = pa.schema([(name, pa.int64()) for name in ("unit", "source", *_SUMS)])


def sum_overlap(
    sources: Sources, units: Ints, words: pa.Array, counts: Ints, tokens: Ints
) -> pa.Table:
    """`OVERLAP` rows of some complete word counts. `tokens` is the size of each count's unit."""
    present, places = np.unique(units, return_inverse=True)
    ranks = sources.words.ids_of(words)
    subsets = _subsets(ranks, words)
    target = counts / tokens
    total = partial(_total, places, len(present))
    squares = {f"{name}_square": total(_fixed(target**2 * s)) for name, s in subsets.items()}
    parts = []
    for index, size in enumerate(sources.tokens):
        source_counts = np.where(ranks >= 0, sources.counts[ranks, index], 0)
        source, known = source_counts / size, source_counts > 0
        products = _fixed(source * target)
        sums = {
            "unit": present,
            "source": np.full(len(present), index),
            "target_known": total(counts * known),
            "source_known": total(source_counts),
            "shared_divergence": total(_fixed(divergence_bits(source, target) * known)),
            **{f"{name}_product": total(products * subset) for name, subset in subsets.items()},
        }
        parts.append(pa.table(sums | squares, schema=OVERLAP))
    return pa.concat_tables(parts)


def overlap_measures(sources: Sources, overlap: pa.Table, tokens: Ints) -> dict[str, Floats]:
    """Each measure as [unit, source], from summed `OVERLAP` rows and the units' sizes."""
    sums = {name: np.zeros((len(tokens), len(sources.names))) for name in _SUMS}
    for name, matrix in sums.items():
        matrix[overlap["unit"].to_numpy(), overlap["source"].to_numpy()] = overlap[name].to_numpy()
    target_unknown = 1 - sums["target_known"] / np.maximum(tokens, 1)[:, None]
    source_unknown = 1 - sums["source_known"] / sources.tokens
    # A word that only one side has adds half its frequency, in bits.
    divergence = sums["shared_divergence"] / _UNITS + (target_unknown + source_unknown) / 2
    measures = {
        "target_tokens_unknown": target_unknown,
        "source_tokens_unknown": source_unknown,
        "jensen_shannon": divergence.clip(0, 1),
    }
    frequencies = sources.counts / sources.tokens
    for name, subset in _subsets(np.arange(len(sources.words)), sources.words.words).items():
        ours, theirs = (frequencies[subset] ** 2).sum(axis=0), sums[f"{name}_square"] / _UNITS
        lengths = np.sqrt(ours * theirs)
        # Where a side has none of the words: 1 if the other has none either, else 0.
        cosines = ((ours == 0) & (theirs == 0)).astype(np.float64)
        np.divide(sums[f"{name}_product"] / _UNITS, lengths, out=cosines, where=lengths > 0)
        measures[name] = cosines.clip(0, 1)
    return measures


def divergence_bits(source: Floats, target: Floats) -> Floats:
    """What each word adds to the Jensen-Shannon divergence, given its two frequencies."""
    middle = (source + target) / 2
    return np.asarray((rel_entr(source, middle) + rel_entr(target, middle)) / (2 * np.log(2)))


def _subsets(ranks: Ints, words: pa.Array) -> dict[str, Bools]:
    """Which of the words each cosine is taken over."""
    tops = [(ranks >= 0) & (ranks < size) for size in TOP_SIZES]
    punctuation = np.array(pc.match_substring_regex(words, r"^\p{P}+$"))
    return dict(zip(_COSINES, [*tops, punctuation], strict=True))


def _fixed(values: Floats) -> Ints:
    return np.asarray(np.rint(values * _UNITS), np.int64)


def _total(places: Ints, size: int, values: Ints) -> Ints:
    sums = np.zeros(size, np.int64)
    np.add.at(sums, places, values)
    return sums
