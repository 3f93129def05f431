"""The part of a report that shows the top names, and those that changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow.compute as pc

from dat_spark.corpus.dataset import Dataset
from dat_spark.divergence.names.comparison import Names
from dat_spark.divergence.names.examples import examples_of
from dat_spark.reports.page import render

Row = dict[str, Any]

_TOP, _MOST_TYPES, _MOST_CHANGED, _MOST_UNSURE = 20, 12, 50, 15


@dataclass(frozen=True)
class NameSection:
    """Each row has the columns of `NAME_ROWS`, an `example` and a `trend`."""

    target: str
    baseline: str
    names: Names
    changed: list[Row]
    # Fewer than one name is expected to differ as much by chance, but that is not rare enough.
    unsure: list[Row]
    top: dict[str, list[Row]]

    @classmethod
    def of(
        cls, target: str, baseline: str, names: Names, tagged: Dataset | None, trend: Sequence[int]
    ) -> Self:
        """`tagged` is the target's text, for examples, and `trend` the periods to plot."""
        present = names.top
        labels = pc.unique(present["label"]).to_pylist()[:_MOST_TYPES]
        top = {n: present.filter(pc.field("label") == n)[:_TOP].to_pylist() for n in labels}
        changed = names.changed[:_MOST_CHANGED].to_pylist()
        is_unsure = pc.field("change").is_null() & (pc.field("expected_by_chance") < 1)
        unsure = names.table.filter(is_unsure).sort_by("expected_by_chance")
        section = cls(target, baseline, names, changed, unsure[:_MOST_UNSURE].to_pylist(), top)
        rows = [row for each in (changed, section.unsure, *top.values()) for row in each]
        keys = [(row["label"], row["name"]) for row in rows]
        examples = {}
        if tagged is not None:
            examples = examples_of(tagged, set(keys), names.aliases, names.merged_types)
        trends = names.trends(keys, trend)
        for row, key in zip(rows, keys, strict=True):
            row |= {"example": examples.get(key), "trend": trends[key]}
        return section


def names_page(section: NameSection) -> str:
    """A report of the names alone."""
    return render("names_page.html", "Names report", section=section)
