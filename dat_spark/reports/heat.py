"""Heat maps of the measures: sources down, targets or groups across."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.divergence.catalogue import MEASURES, Measure

SHADES = 6
MAX_GROUPS = 30
# As a share of the least distance, so that a map of near-equal values stays pale.
_LEAST_SPAN = 0.4

Row = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    text: str
    shade: int = 0
    reference: str = ""
    translated: str = ""
    note: str = ""


@dataclass(frozen=True)
class HeatMap:
    measure: Measure
    columns: list[str]
    rows: dict[str, list[Cell]]


def target_maps(measures: pa.Table) -> dict[str, HeatMap]:
    return _maps(measures.filter(pc.field("group").is_null()), "target")


def group_maps(measures: pa.Table, target: str) -> dict[str, HeatMap]:
    """Of the target's largest groups, in order of name."""
    groups = measures.filter((pc.field("target") == target) & pc.field("group").is_valid())
    sizes = groups.group_by("group").aggregate([("tokens", "max")])
    largest = sizes.sort_by([("tokens_max", "descending"), ("group", "ascending")])[:MAX_GROUPS]
    return _maps(groups.filter(pc.is_in(groups["group"], largest["group"])), "group")


def _maps(measures: pa.Table, across: str) -> dict[str, HeatMap]:
    maps = {}
    for name, measure in MEASURES.items():
        rows = measures.filter(pc.field("measure") == name).to_pylist()
        if rows:
            cells: dict[str, list[Cell]] = {}
            for row, shade in zip(rows, _shades(measure, rows), strict=True):
                cells.setdefault(row["source"], []).append(_cell(measure, row, shade))
            maps[name] = HeatMap(measure, list(dict.fromkeys(row[across] for row in rows)), cells)
    return maps


def _shades(measure: Measure, rows: list[Row]) -> list[int]:
    """From the nearest value or reference in the map to the farthest."""
    values, references = (
        measure.distance(np.array([row[column] for row in rows], np.float64))
        for column in ("value", "reference")
    )
    known = np.concatenate([values, references])
    known = known[np.isfinite(known)]
    span = max(np.ptp(known), _LEAST_SPAN * known.min()) if len(known) else 0
    if span <= 0:
        return [0] * len(rows)
    shades = np.nan_to_num((values - known.min()) / span) * SHADES
    return list(shades.astype(int).clip(0, SHADES - 1))


def _cell(measure: Measure, row: Row, shade: int) -> Cell:
    value, reference, translated = (
        "" if row[column] is None else format(row[column], measure.style)
        for column in ("value", "reference", "translated")
    )
    return Cell(value or "n/a", shade, reference, translated, row["note"] or "")
