"""From targets' profiles to every measure against every source."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.groups import WHOLE
from dat_spark.divergence.outputs import output_measures
from dat_spark.divergence.overlap import OVERLAP, overlap_measures, sum_overlap
from dat_spark.divergence.profile import (
    FIXED_POINT,
    KEYS,
    LOG_PROBABILITY,
    ORIGINAL,
    PROFILE,
    SCORED,
    SENTENCES,
    TOKENS,
    WORD,
    Instruments,
    count_all,
)
from dat_spark.divergence.sources import Sources
from dat_spark.errors import ConfigError, InputError

FREQUENT = 20_000
"""A target's word is frequent if it is one token in this many, so there are at most this many."""

_NAMED = PROFILE.append(pa.field("target", pa.string()))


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
    return measure(sources, count_all(targets, None, Instruments(sources.models_by_id)))


def measure(sources: Sources, profiles: Mapping[str, Dataset], grouped: bool = False) -> Measured:
    """Measure each whole target and, if `grouped`, each of its groups too."""
    if not profiles:
        raise ConfigError("at least one target is needed")
    first, *others = (
        counts.map(partial(_named, name, grouped), _NAMED) for name, counts in profiles.items()
    )
    with first.union(others).sum_by("target", *KEYS).cached() as rows:
        units, totals = _totals(rows.map(_without_words, _NAMED).collect())
        sentences, tokens = totals[SENTENCES, ""], totals[TOKENS, ""]
        for name in profiles:
            if Unit(name) not in units or not tokens[units[Unit(name)]]:
                raise InputError(f"the target {name} is empty")
        index = pa.Table.from_pylist(
            [{**unit._asdict(), "unit": row, "tokens": tokens[row]} for unit, row in units.items()]
        )
        shared = rows.share((sources.select(sources.names, perplexity=False), index))
        overlap = rows.map(partial(_overlap, shared), OVERLAP).sum_by("unit", "source").collect()
        frequent = rows.map(partial(_frequent, shared), _NAMED).collect()

    values = overlap_measures(sources, overlap, tokens)
    lengths = (tokens / np.maximum(sentences, 1))[:, None] - sources.tokens / sources.sentences
    values |= {"length_difference": lengths, "length_difference_absolute": np.abs(lengths)}
    if sources.language_models:
        values |= _perplexities(sources, totals)
    if sources.entity_types:
        values |= output_measures(sources.entity_types, totals)
    words = frequent.select(["target", "key", "count"]).rename_columns({"key": "word"})
    ordered = {name: values[name] for name in MEASURES if name in values}
    return Measured(units, sentences, tokens, ordered, words)


def _named(target: str, grouped: bool, counts: pa.Table) -> pa.Table:
    """Count each row for the whole target, and for its group."""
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
    words = counts.filter(pc.field("kind") == WORD)
    return words.join(index, list(Unit._fields), use_threads=False)


def _overlap(shared: Shared[tuple[Sources, pa.Table]], counts: pa.Table) -> pa.Table:
    sources, index = shared()
    rows = _word_rows(index, counts)
    units, sizes, tokens = (rows[name].to_numpy() for name in ("unit", "count", "tokens"))
    return sum_overlap(sources, units, rows["key"].combine_chunks(), sizes, tokens)


def _frequent(shared: Shared[tuple[Sources, pa.Table]], counts: pa.Table) -> pa.Table:
    sources, index = shared()
    as_written = (pc.field("group") == WHOLE) & (pc.field("translator") == ORIGINAL)
    top = pc.field("key").isin(sources.top_words)
    frequent = pc.field("count") * FREQUENT >= pc.field("tokens")
    return _word_rows(index, counts.filter(as_written)).filter(top | frequent)


def _perplexities(sources: Sources, totals: Mapping[tuple[str, str], Ints]) -> dict[str, Floats]:
    sentences, tokens = totals[SENTENCES, ""][:, None], totals[TOKENS, ""][:, None]
    scored, logs = (
        np.column_stack([totals[kind, model.id] for model in sources.language_models])
        for kind in (SCORED, LOG_PROBABILITY)
    )
    total = np.where((scored == sentences) & (scored > 0), logs / FIXED_POINT, np.nan)
    return {
        "log_probability": total / sentences,
        "perplexity": 10 ** (-total / (tokens + sentences)),
        "perplexity1": 10 ** (-total / tokens),
    }
