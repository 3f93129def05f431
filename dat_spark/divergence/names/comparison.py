"""The names of a period, and how they differ from those of a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared, summed
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.labels import usual_type
from dat_spark.divergence.groups import MISSING
from dat_spark.divergence.names.acronyms import aliases_in
from dat_spark.divergence.names.chance import LEVEL, expected_by_chance
from dat_spark.divergence.names.counting import ALL, NAME, PERIODS, Name, among

NAME_ROWS = pa.schema(
    [
        *((name, pa.string()) for name in ("label", "name", "spelling", "acronym")),
        *((name, pa.int64()) for name in ("documents", "hosts", "mentions", "documents_before")),
        ("confidence", pa.float64()),
        ("expected_by_chance", pa.float64()),
        ("change", pa.string()),
    ]
)
NEW, ROSE, FELL = "new", "rose", "fell"
BASELINE_BATCHES = 7
"""With no source to compare with, so many earlier batches are the baseline: a week of nights."""
TREND_BATCHES = 14

# OntoNotes's types for values, which are no names.
_VALUES = ["CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"]
# The driver gets a name if it is in one of so many documents of either side.
_FREQUENT = 5_000
_MOST_HELD_ROWS, _MOST_IN_SUMMARY = 500_000, 100
_LABEL, _KEY = pc.field("label"), pc.field("name")


def _counts(*names: str) -> list[pa.Field]:
    return [pa.field(name, pa.int64()) for name in names]


# `now` and `before` are each side's documents. `votes` are those that choose the spelling.
_SIDES = pa.schema([*PERIODS, *_counts("now", "before", "votes")])
_SUMS = pa.schema([*map(PERIODS.field, NAME), *_counts("now", "before", "mentions", "confidence")])
_SPECTRUM = pa.schema(_counts("total", "names"))


@dataclass(frozen=True)
class Names:
    table: pa.Table
    """`NAME_ROWS`, with the name that most documents have first."""
    documents: int
    documents_before: int
    by_period: pa.Table
    """label, name, period, documents: of those names, and of `ALL`."""
    aliases: Mapping[Name, str]
    """The name that each merged acronym stands for."""
    merged_types: Mapping[str, str]
    """What each type is counted as. Empty if the frozen models have the same words for them."""

    @property
    def changed(self) -> pa.Table:
        """The surest change first."""
        return self.table.filter(pc.field("change").is_valid()).sort_by("expected_by_chance")

    @property
    def top(self) -> pa.Table:
        """The names that are present, each under the type that most documents give it."""
        present = self.table.filter(pc.field("documents") > 0)
        firsts = pc.index_in(present["name"], present["name"].combine_chunks()).to_numpy()
        return present.filter(firsts == np.arange(len(present)))

    @property
    def summary(self) -> list[dict[str, Any]]:
        """The surest changes, for a job's summary."""
        return list(self.changed[:_MOST_IN_SUMMARY].to_pylist())

    def trends(self, names: Sequence[Name], periods: Sequence[int]) -> dict[Name, list[float]]:
        """The share of the documents that have each name, in each period that has any."""
        rows = self.by_period.filter(_KEY.isin([ALL, *(key for _, key in names)])).to_pylist()
        found = {(row["label"], row["name"], row["period"]): row["documents"] for row in rows}
        sizes = {n: found[ALL, ALL, n] for n in periods if (ALL, ALL, n) in found}
        return {
            name: [found.get((*name, period), 0) / size for period, size in sizes.items()]
            for name in names
        }


def compare_names(counts: Dataset, now: Sequence[int], before: Sequence[int]) -> Names:
    """`counts` are `PERIODS`. Periods that are neither `now` nor `before` serve only the trend."""
    rows = _held(counts.map(_without_values, PERIODS))
    # Both sides get the same types and aliases, so that merging never looks like a change.
    if types := _merged_types(rows):
        rows = rows.map(partial(_retyped, types), PERIODS)
    aliases = aliases_in(rows)
    rows = rows.map(partial(_sides, rows.share(aliases), now, before), _SIDES)
    with rows.select(*_SUMS.names).sum_by(*NAME).cached() as sums:
        whole = sums.map(lambda batch: batch.filter(_KEY == ALL), _SUMS).collect()
        sizes = [pc.sum(whole[side]).as_py() or 0 for side in ("now", "before")]
        frequent = sums.map(partial(_frequent, *sizes), _SUMS).collect()
        spectrum = summed(sums.map(_spectrum, _SPECTRUM).collect(), "total")
    wanted = rows.share(pa.concat_tables([frequent, whole]).select(NAME))
    with rows.map(partial(among, wanted), _SIDES).cached() as rows:
        by_period = rows.select(*NAME, "period", "documents").sum_by(*NAME, "period").collect()
        table = frequent.join(_hosts(rows), NAME).join(_spellings(rows), NAME)
    acronyms = {(label, name): acronym for (label, acronym), name in aliases.items()}
    table = _tested(table, sizes, spectrum, acronyms)
    return Names(table, sizes[0], sizes[1], by_period, aliases, types)


def _held(counts: Dataset) -> Dataset:
    """Several passes follow, and for few rows each is quicker in this process."""
    start = counts.head(_MOST_HELD_ROWS + 1)
    return LocalDataset.of(start) if len(start) <= _MOST_HELD_ROWS else counts


def _without_values(counts: pa.Table) -> pa.Table:
    return counts.filter(~_LABEL.isin(_VALUES))


def _merged_types(counts: Dataset) -> dict[str, str]:
    """One word for equal types, by preference CoNLL's, if several frozen models gave them.

    Two words for a person are the sign of that. One model alone may mean GPE and LOC to differ.
    """
    found = counts.select("label", "documents").sum_by("label").collect()["label"].to_pylist()
    if sum(usual_type(kind) == "per" for kind in found) < 2:
        return {}
    preferred: dict[str, str] = {}
    for kind in sorted(found, key=lambda kind: (kind.lower() != usual_type(kind), kind)):
        preferred.setdefault(usual_type(kind), kind)
    return {kind: preferred[usual_type(kind)] for kind in found}


def _retyped(types: Mapping[str, str], counts: pa.Table) -> pa.Table:
    labels = [types[kind] for kind in counts["label"].to_pylist()]
    return with_columns(counts, label=pa.array(labels, pa.string()))


def _sides(
    aliases: Shared[Mapping[Name, str]], now: Sequence[int], before: Sequence[int], rows: pa.Table
) -> pa.Table:
    known, names = aliases(), zip(*(rows[key].to_pylist() for key in NAME), strict=True)
    full = pa.array([known.get(name) for name in names], pa.string())
    periods, documents = rows["period"].to_numpy(), rows["documents"].to_numpy()
    is_now = np.isin(periods, now)
    return with_columns(
        rows,
        name=pc.coalesce(full, rows["name"]),
        now=documents * is_now,
        before=documents * np.isin(periods, before),
        mentions=rows["mentions"].to_numpy() * is_now,
        confidence=rows["confidence"].to_numpy() * is_now,
        # A name is shown in full, however often its acronym is used.
        votes=documents * np.array(full.is_null(), bool),
    )


def _frequent(now: int, before: int, sums: pa.Table) -> pa.Table:
    is_frequent = pc.field("now") * _FREQUENT >= max(now, 1)
    is_frequent |= pc.field("before") * _FREQUENT >= max(before, 1)
    return sums.filter(is_frequent & (_KEY != ALL))


def _spectrum(sums: pa.Table) -> pa.Table:
    """How many names are in each number of documents."""
    names = sums.filter(_KEY != ALL)
    totals = names["now"].to_numpy() + names["before"].to_numpy()
    return pa.table(list(np.unique(totals, return_counts=True)), schema=_SPECTRUM)


def _hosts(rows: Dataset) -> pa.Table:
    def marked(pairs: pa.Table) -> pa.Table:
        is_known = pc.and_(pc.not_equal(pairs["host"], MISSING), pc.greater(pairs["now"], 0))
        return with_columns(pairs, hosts=is_known.cast(pa.int64()))

    schema = pa.schema([*map(PERIODS.field, NAME), *_counts("hosts")])
    pairs = rows.select(*NAME, "host", "now").sum_by(*NAME, "host")
    return pairs.map(marked, schema).sum_by(*NAME).collect()


def _spellings(rows: Dataset) -> pa.Table:
    """Each name's spelling in most documents."""
    votes = rows.select(*NAME, "spelling", "votes").sum_by(*NAME, "spelling").collect()
    ordered = votes.sort_by([("votes", "descending"), ("spelling", "ascending")])
    firsts = ordered.group_by(NAME, use_threads=False).aggregate([("spelling", "first")])
    return firsts.rename_columns({"spelling_first": "spelling"})


def _tested(
    names: pa.Table, sizes: Sequence[int], spectrum: pa.Table, acronyms: Mapping[Name, str]
) -> pa.Table:
    # A document counts twice if it has a name under two merged types, or also as an acronym that
    # only other documents define.
    now, before = (
        np.minimum(names[s].to_numpy(), n) for s, n in zip(("now", "before"), sizes, strict=True)
    )
    expected = np.full(len(names), np.nan)
    if all(sizes):
        totals, counts = (column.to_numpy() for column in spectrum.columns)
        expected = expected_by_chance(now, before, sizes[0] / sum(sizes), totals, counts)
    direction = np.where(before == 0, NEW, np.where(now * sizes[1] > before * sizes[0], ROSE, FELL))
    keys = zip(*(names[key].to_pylist() for key in NAME), strict=True)
    table = with_columns(
        names,
        acronym=pa.array([acronyms.get(key, "").upper() or None for key in keys], pa.string()),
        documents=now,
        documents_before=before,
        confidence=pa.array(
            names["confidence"].to_numpy() / 100 / names["now"].to_numpy().clip(1), mask=now == 0
        ),
        expected_by_chance=pa.array(expected, mask=np.isnan(expected)),
        change=pa.array(direction, pa.string(), mask=~(expected <= LEVEL)),
    )
    # Mentions come last, since one page can have any number.
    order = [(name, "descending") for name in ("documents", "hosts", "confidence", "mentions")]
    ties = [(name, "ascending") for name in NAME]
    return table.select(NAME_ROWS.names).cast(NAME_ROWS).sort_by(order + ties)
