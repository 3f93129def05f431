"""Heat maps of the measures: sources down, targets or groups across."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.divergence.catalogue import MEASURES, Measure
from dat_spark.divergence.thresholds import Alert

SHADES = 6
MAX_GROUPS = 30
# As a share of the least distance, so that a map of near-equal values stays pale.
_LEAST_SPAN = 0.4
# A level is darkest when it differs from its reference by this share.
_LEVEL_SPAN = 0.6

Row = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    text: str
    shade: int = 0
    reference: str = ""
    translated: str = ""
    note: str = ""
    is_crossed: bool = False


@dataclass(frozen=True)
class HeatMap:
    measure: Measure
    columns: list[str]
    rows: dict[str, list[Cell]]

    @property
    def is_crossed(self) -> bool:
        return any(cell.is_crossed for cells in self.rows.values() for cell in cells)


def target_maps(measures: pa.Table, alerts: Sequence[Alert]) -> dict[str, HeatMap]:
    return _maps(measures.filter(pc.field("group").is_null()), "target", alerts)


def group_maps(measures: pa.Table, target: str, alerts: Sequence[Alert]) -> dict[str, HeatMap]:
    """Of the groups that crossed a limit and then the largest, in order of name."""
    groups = measures.filter((pc.field("target") == target) & pc.field("group").is_valid())
    sizes = groups.group_by("group").aggregate([("tokens", "max")])
    largest = sizes.sort_by([("tokens_max", "descending"), ("group", "ascending")])[:MAX_GROUPS]
    crossed = [alert.group for alert in alerts if alert.target == target and alert.group]
    shown = list(dict.fromkeys([*crossed, *largest["group"].to_pylist()]))[:MAX_GROUPS]
    is_shown = pc.is_in(groups["group"], pa.array(shown, pa.string()))
    return _maps(groups.filter(is_shown), "group", alerts)


def _maps(measures: pa.Table, across: str, alerts: Sequence[Alert]) -> dict[str, HeatMap]:
    crossed = {(a.threshold.measure, a.source, a.target, a.group) for a in alerts}
    maps = {}
    for name, measure in MEASURES.items():
        rows = measures.filter(pc.field("measure") == name).to_pylist()
        if rows:
            cells: dict[str, list[Cell]] = {}
            for row, shade in zip(rows, _shades(measure, rows), strict=True):
                is_crossed = (name, row["source"], row["target"], row["group"]) in crossed
                cells.setdefault(row["source"], []).append(_cell(measure, row, shade, is_crossed))
            maps[name] = HeatMap(measure, list(dict.fromkeys(row[across] for row in rows)), cells)
    return maps


def _shades(measure: Measure, rows: list[Row]) -> list[int]:
    """From the map's nearest value or reference to its farthest, and pale within the reference."""
    values, references = (
        measure.distance(np.array([row[column] for row in rows], np.float64))
        for column in ("value", "reference")
    )
    known = np.concatenate([values, references])
    known = known[np.isfinite(known)]
    span = max(np.ptp(known), _LEAST_SPAN * known.min()) if len(known) else 0
    if span <= 0:
        return [0] * len(rows)
    if measure.is_level:
        shares = np.abs(values - references) / np.maximum(_LEVEL_SPAN * references, 1e-9)
    else:
        shares = np.where(values <= references, 0, (values - known.min()) / span)
    return list((np.nan_to_num(shares) * SHADES).clip(0, SHADES - 1).astype(int))


def _cell(measure: Measure, row: Row, shade: int, is_crossed: bool) -> Cell:
    value, reference, translated = (
        "" if row[column] is None else format(row[column], measure.style)
        for column in ("value", "reference", "translated")
    )
    return Cell(value or "n/a", shade, reference, translated, row["note"] or "", is_crossed)
