"""Targets against sources: the table of measures, with references and explanations."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dat_spark.arrays import Floats
from dat_spark.dataset import Dataset
from dat_spark.divergence.groups import WHOLE
from dat_spark.divergence.measuring import Measured, Unit
from dat_spark.divergence.profile import ORIGINAL
from dat_spark.divergence.reference import reference_values
from dat_spark.divergence.sources import Sources

MIN_GROUP_TOKENS = 200

MEASURE_ROWS = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "target", "group", "measure")),
        *((name, pa.float64()) for name in ("value", "reference", "translated")),
        *((name, pa.int64()) for name in ("sentences", "tokens")),
        ("note", pa.string()),
    ]
)

_NOT_SCORED = "the stored profile was not scored with this source's language model"


@dataclass(frozen=True)
class Comparison:
    sources: Sources
    measured: Measured
    table: pa.Table
    """`MEASURE_ROWS`. `group` is null for a whole target, and `note` says why a value is null."""


def tabulate(
    sources: Sources,
    measured: Measured,
    corpora: Mapping[str, Dataset] | None = None,
    translator: str | None = None,
    min_group_tokens: int = MIN_GROUP_TOKENS,
) -> Comparison:
    """Lay out the measures, with references where the sources' `corpora` are given."""
    units = [unit for unit in measured.units if unit.translator == ORIGINAL]
    rows = np.array([measured.units[unit] for unit in units])
    sentences, tokens = measured.sentences[rows], measured.tokens[rows]
    after = np.array(
        [measured.units.get(Unit(u.target, u.group, translator or "-"), -1) for u in units]
    )
    translated_in_full = (after >= 0) & (measured.sentences[after] == sentences)
    small = np.array([unit.group != WHOLE for unit in units]) & (tokens < max(min_group_tokens, 1))
    same_in_each = {
        "target": pa.array([unit.target for unit in units]),
        "group": pa.array([unit.group or None for unit in units], pa.string()),
        "sentences": sentences,
        "tokens": tokens,
    }
    notes = pa.array([f"too small: under {min_group_tokens} tokens", _NOT_SCORED])

    def shown(values: Floats) -> pa.Array:
        return pa.array(values, mask=small | np.isnan(values))

    parts = []
    for index, source in enumerate(sources.names):
        references = reference_values(sources, corpora[source], tokens) if corpora else {}
        for name, values in measured.values.items():
            value = values[rows, index]
            columns = {
                "source": pa.repeat(source, len(units)),
                "measure": pa.repeat(name, len(units)),
                "value": shown(value),
                "reference": shown(references.get(name, np.full(len(units), np.nan))),
                "translated": shown(np.where(translated_in_full, values[after, index], np.nan)),
                "note": notes.take(pa.array(np.where(small, 0, 1), mask=~small & ~np.isnan(value))),
            }
            parts.append(pa.table(columns | same_in_each, schema=MEASURE_ROWS))
    return Comparison(sources, measured, pa.concat_tables(parts).combine_chunks())
