"""From targets' profiles to every measure against every source.

The measures that compare word counts are made of sums over a target's words, and are computed where
the counts are. So the driver gets a few sums for each source and target, and never the target's
vocabulary.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import rel_entr

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence import profile
from dat_spark.divergence.catalogue import MEASURES, TOP_SIZES
from dat_spark.divergence.profile import ORIGINAL, PROFILE, SENTENCES, TOKENS, WHOLE, WORD, Sources
from dat_spark.errors import ConfigError, InputError

FREQUENT = 20_000
"""A target's word is frequent if it is one token in this many, so there are at most this many."""

_NAMED = PROFILE.append(pa.field("target", pa.string()))
# Each sum is at most 1 and is kept in fixed point, which makes it exact in any order.
_UNITS = float(1 << 61)
_COSINES = (*(f"cosine_top_{size}" for size in TOP_SIZES), "cosine_punctuation")
_PARTS = [f"{name}_{part}" for name in _COSINES for part in ("product", "square")]
_SUMS = ("target_known", "source_known", "shared_divergence", *_PARTS)
_OVERLAP = pa.schema([(name, pa.int64()) for name in ("unit", "source", *_SUMS)])


class Unit(NamedTuple):
    """What is measured: a target or one group of it, as written or as translated."""

    target: str
    group: str = WHOLE
    translator: str = ORIGINAL


@dataclass(frozen=True)
class Measured:
    units: dict[Unit, int]
    """Each unit's row in the arrays."""
    sentences: Ints
    tokens: Ints
    values: dict[str, Floats]
    """Each measure as [unit, source]; NaN where the profile lacks what it takes."""
    frequent_words: pa.Table
    """target, word, count: each target's frequent words, and the sources' top ones."""


def measure_corpora(sources: Sources, targets: Mapping[str, Dataset]) -> Measured:
    instruments = profile.Instruments(sources.models_by_id)
    return measure(sources, profile.count_all(targets, None, instruments))


def measure(sources: Sources, profiles: Mapping[str, Dataset], grouped: bool = False) -> Measured:
    """Measure each whole target and, if `grouped`, each of its groups too."""
    if not profiles:
        raise ConfigError("at least one target is needed")
    shared = next(iter(profiles.values())).share(sources.select(sources.names, perplexity=False))
    first, *others = (
        rows.map(partial(_named, shared, name, grouped), _NAMED) for name, rows in profiles.items()
    )
    with first.union(others).sum_by("target", *profile.KEYS).cached() as rows:
        units, totals = _totals(rows.map(_without_words, _NAMED).collect())
        sentences, tokens = totals[SENTENCES, ""], totals[TOKENS, ""]
        for name in profiles:
            if Unit(name) not in units or not tokens[units[Unit(name)]]:
                raise InputError(f"the target {name} is empty")
        listed = [{**unit._asdict(), "unit": n, "tokens": tokens[n]} for unit, n in units.items()]
        index = rows.share(pa.Table.from_pylist(listed))
        sums = rows.map(partial(_overlap, shared, index), _OVERLAP).sum_by("unit", "source")
        overlap = sums.collect()
        frequent = rows.map(partial(_frequent, shared, index), _NAMED).collect()

    values = _overlap_measures(sources, overlap, tokens)
    lengths = (tokens / np.maximum(sentences, 1))[:, None] - sources.tokens / sources.sentences
    values |= {"length_difference": lengths, "length_difference_absolute": np.abs(lengths)}
    if sources.language_models:
        values |= _perplexities(sources, totals)
    if sources.entity_types:
        values |= _output_measures(sources.entity_types, totals)
    words = frequent.select(["target", "key", "count"]).rename_columns({"key": "word"})
    ordered = {name: values[name] for name in MEASURES if name in values}
    return Measured(units, sentences, tokens, ordered, words)


def _named(sources: Shared[Sources], target: str, grouped: bool, counts: pa.Table) -> pa.Table:
    """Count each row for the whole target, and for its group.

    A hashed word that no source has stays a hash, since all such words count alike.
    """
    if pc.any(pc.starts_with(counts["key"], profile.HASHED)).as_py():
        keys = profile.looked_up(counts["key"], sources().hashes, sources().words.words)
        counts = with_columns(counts, key=keys).select(PROFILE.names)
    parts = [with_columns(counts, group=pa.repeat(WHOLE, len(counts))).select(PROFILE.names)]
    if grouped:
        parts.append(counts.filter(pc.field("group") != WHOLE))
    counts = pa.concat_tables(parts)
    return with_columns(counts, target=pa.repeat(target, len(counts)))


def _without_words(counts: pa.Table) -> pa.Table:
    return counts.filter(pc.field("kind") != WORD)


def _totals(counts: pa.Table) -> tuple[dict[Unit, int], dict[tuple[str, str], Ints]]:
    """The units in order, and each count by kind and key as one number a unit."""
    owners = list(map(Unit, *(counts[name].to_pylist() for name in Unit._fields)))
    units = {unit: row for row, unit in enumerate(sorted(set(owners)))}
    totals: dict[tuple[str, str], Ints] = defaultdict(lambda: np.zeros(len(units), np.int64))
    columns = (counts[name].to_pylist() for name in ("kind", "key", "count"))
    for unit, kind, key, count in zip(owners, *columns, strict=True):
        totals[kind, key][units[unit]] = count
    return units, totals


def _word_rows(index: pa.Table, counts: pa.Table) -> pa.Table:
    """With the number and the size in tokens of each one's unit."""
    words = counts.filter(pc.field("kind") == WORD)
    return words.join(index, list(Unit._fields), use_threads=False)


def _frequent(sources: Shared[Sources], index: Shared[pa.Table], counts: pa.Table) -> pa.Table:
    as_written = (pc.field("group") == WHOLE) & (pc.field("translator") == ORIGINAL)
    readable = counts.filter(as_written & ~pc.starts_with(pc.field("key"), profile.HASHED))
    top = pc.field("key").isin(sources().top_words)
    frequent = pc.field("count") * FREQUENT >= pc.field("tokens")
    return _word_rows(index(), readable).filter(top | frequent)


def _perplexities(sources: Sources, totals: Mapping[tuple[str, str], Ints]) -> dict[str, Floats]:
    sentences, tokens = totals[SENTENCES, ""][:, None], totals[TOKENS, ""][:, None]
    scored, logs = (
        np.column_stack([totals[kind, model.id] for model in sources.language_models])
        for kind in (profile.SCORED, profile.LOG_PROBABILITY)
    )
    total = np.where((scored == sentences) & (scored > 0), logs / profile.FIXED_POINT, np.nan)
    return {
        "log_probability": total / sentences,
        "perplexity": 10 ** (-total / (tokens + sentences)),
        "perplexity1": 10 ** (-total / tokens),
    }


def _overlap(shared: Shared[Sources], index: Shared[pa.Table], batch: pa.Table) -> pa.Table:
    """`_OVERLAP` rows of some complete word counts."""
    sources, rows = shared(), _word_rows(index(), batch)
    units, counts, tokens = (rows[name].to_numpy() for name in ("unit", "count", "tokens"))
    present, places = np.unique(units, return_inverse=True)

    def total(values: Ints) -> Ints:
        np.add.at(sums := np.zeros(len(present), np.int64), places, values)
        return sums

    ranks, target = sources.words.ids_of(rows["key"]), counts / tokens
    subsets = _subsets(ranks, rows["key"])
    squares = {f"{name}_square": total(_fixed(target**2 * s)) for name, s in subsets.items()}
    parts = []
    for number, size in enumerate(sources.tokens):
        source_counts = np.where(ranks >= 0, sources.counts[ranks, number], 0)
        source, known = source_counts / size, source_counts > 0
        products = _fixed(source * target)
        sums = {
            "unit": present,
            "source": np.full(len(present), number),
            "target_known": total(counts * known),
            "source_known": total(source_counts),
            "shared_divergence": total(_fixed(divergence_bits(source, target) * known)),
            **{f"{name}_product": total(products * subset) for name, subset in subsets.items()},
        }
        parts.append(pa.table(sums | squares, schema=_OVERLAP))
    return pa.concat_tables(parts)


def _overlap_measures(sources: Sources, overlap: pa.Table, tokens: Ints) -> dict[str, Floats]:
    """Each measure as [unit, source], from summed `_OVERLAP` rows and the units' sizes."""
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


def _output_measures(
    sources_types: Sequence[Mapping[str, int]], totals: Mapping[tuple[str, str], Ints]
) -> dict[str, Floats]:
    """Each measure as [unit, source]. `sources_types` counts each source's entities by type."""
    names = sorted({key for kind, key in totals if kind == profile.ENTITY}.union(*sources_types))
    tokens = totals[TOKENS, ""]
    counts = (
        np.array([totals[profile.ENTITY, name] for name in names])
        .reshape(len(names), len(tokens))
        .T
    )
    found = np.where(
        totals[profile.TAGGED, ""] == totals[SENTENCES, ""], counts.sum(axis=1), np.nan
    )
    mixes = _ratio(counts, found[:, None])
    divergences = []
    for types in sources_types:
        theirs = np.array([types.get(name, 0) for name in names], np.float64)
        bits = divergence_bits(_ratio(theirs, theirs.sum()), mixes).sum(axis=1)
        divergences.append(np.where(found > 0, bits.clip(0, 1), np.nan))
    confidence = _ratio(
        totals[profile.CONFIDENCE, ""] / profile.FIXED_POINT, totals[profile.RATED, ""]
    )
    # These two describe the target alone, and only their references differ by source.
    alone = {"entities_per_token": _ratio(found, tokens), "entity_confidence": confidence}
    tiled = {name: np.tile(values[:, None], len(sources_types)) for name, values in alone.items()}
    return tiled | {"entity_type_divergence": np.column_stack(divergences)}


def _ratio(parts: Floats | Ints, wholes: Floats | Ints) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(parts / np.where(wholes > 0, wholes, np.nan))
