"""The names of a period, and how they differ from those of a baseline.

A document counts once for a name, so no burst within a page moves the test. If nothing has
changed, each of a name's documents falls into a period in proportion to the period's size. That
binomial gives an exact p-value. It is then corrected for the number of names as by Bonferroni, but
a name adds only the probability that it can really reach such a p-value. Most names are too rare
to reach a small one, so this costs far less power.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared, summed
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.labels import usual_type
from dat_spark.divergence.names.counting import ALL, NAME, PERIODS, Name, only_names
from dat_spark.divergence.profile import MISSING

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
LEVEL = 0.05
"""With nothing changed, at most this share of comparisons reports any name."""

# So many of an acronym's definitions must agree.
_AGREEING = 0.8
# One page must not decide what an acronym means on more than so many others.
_MOST_USES_A_DEFINITION = 20
# A name in more documents than this can reach almost any p-value.
_MOST_ENUMERATED = 200
_ROUNDING = 1 + 1e-9
# The driver gets a name if it is in one of so many documents of either side.
_FREQUENT = 5_000
_MOST_HELD_ROWS, _MOST_IN_SUMMARY = 500_000, 100
_KEY = pc.field("name")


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
    rows = counts.map(only_names, PERIODS)
    # Several passes follow, and for few rows each is quicker in this process.
    if len(start := rows.head(_MOST_HELD_ROWS + 1)) <= _MOST_HELD_ROWS:
        rows = LocalDataset.of(start)
    # Both sides get the same types and aliases, so that merging never looks like a change.
    if types := _merged_types(rows):
        rows = rows.map(partial(_retyped, types), PERIODS)
    aliases = _aliases(rows)
    rows = rows.map(partial(_sides, rows.share(aliases), now, before), _SIDES)
    with rows.select(*_SUMS.names).sum_by(*NAME).cached() as sums:
        whole = sums.map(lambda batch: batch.filter(_KEY == ALL), _SUMS).collect()
        sizes = [pc.sum(whole[side]).as_py() or 0 for side in ("now", "before")]
        frequent = sums.map(partial(_frequent, *sizes), _SUMS).collect()
        spectrum = summed(sums.map(_spectrum, _SPECTRUM).collect(), "total")
    wanted = rows.share(pa.concat_tables([frequent, whole]).select(NAME))
    with rows.map(partial(_among, wanted), _SIDES).cached() as rows:
        by_period = rows.select(*NAME, "period", "documents").sum_by(*NAME, "period").collect()
        # A name that is known only by its hash has no spelling, and is left out here.
        table = frequent.join(_hosts(rows), NAME).join(_spellings(rows), NAME, join_type="inner")
    acronyms = {(label, name): acronym for (label, acronym), name in aliases.items()}
    table = _tested(table, sizes, spectrum, acronyms)
    return Names(table, sizes[0], sizes[1], by_period, aliases, types)


def _among(names: Shared[pa.Table], counts: pa.Table) -> pa.Table:
    """The step that keeps the rows of these names."""
    return counts.join(names(), NAME, join_type="left semi", use_threads=False)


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
    votes = votes.filter(pc.field("spelling") != "")
    ordered = votes.sort_by([("votes", "descending"), ("spelling", "ascending")])
    firsts = ordered.group_by(NAME, use_threads=False).aggregate([("spelling", "first")])
    return firsts.rename_columns({"spelling_first": "spelling"})


def _tested(
    names: pa.Table, sizes: Sequence[int], spectrum: pa.Table, acronyms: Mapping[Name, str]
) -> pa.Table:
    # A document counts twice if it has a name under two merged types, or also as an acronym that
    # only other documents define.
    now, before = map(np.minimum, (names["now"], names["before"]), sizes)
    expected = np.full(len(names), np.nan)
    if all(sizes):
        totals, counts = (column.to_numpy() for column in spectrum.columns)
        expected = expected_by_chance(now, before, sizes[0] / sum(sizes), totals, counts)
    direction = np.where(before == 0, NEW, np.where(now * sizes[1] > before * sizes[0], ROSE, FELL))
    keys = zip(*(names[key].to_pylist() for key in NAME), strict=True)
    confidence = names["confidence"].to_numpy() / 100 / names["now"].to_numpy().clip(1)
    table = with_columns(
        names,
        acronym=pa.array([acronyms.get(key, "").upper() or None for key in keys], pa.string()),
        documents=now,
        documents_before=before,
        confidence=pa.array(confidence, mask=now == 0),
        expected_by_chance=pa.array(expected, mask=np.isnan(expected)),
        change=pa.array(direction, pa.string(), mask=~(expected <= LEVEL)),
    )
    # Mentions come last, since one page can have any number.
    order = [(name, "descending") for name in ("documents", "hosts", "confidence", "mentions")]
    ties = [(name, "ascending") for name in NAME]
    return table.select(NAME_ROWS.names).cast(NAME_ROWS).sort_by(order + ties)


def _aliases(counts: Dataset) -> dict[Name, str]:
    """For each such acronym, the key of its name. `counts` are `NAME_COUNTS`."""
    defining = counts.map(lambda batch: batch.filter(pc.field("acronym") != ""), counts.schema)
    rows = defining.select(*NAME, "acronym", "documents").sum_by(*NAME, "acronym").collect()
    meanings = defaultdict[Name, Counter[str]](Counter)
    for row in rows.to_pylist():
        meanings[row["label"], row["acronym"]][row["name"]] = row["documents"]
    acronyms = counts.share(rows.select(["label", "acronym"]).rename_columns(NAME))
    alone = counts.map(partial(_among, acronyms), counts.schema).select(*NAME, "documents")
    uses = {
        (row["label"], row["name"]): row["documents"]
        for row in alone.sum_by(*NAME).collect().to_pylist()
    }
    return {
        acronym: name
        for acronym, names in sorted(meanings.items())
        for name, count in names.most_common(1)
        if count >= _AGREEING * names.total()
        and count * _MOST_USES_A_DEFINITION >= uses.get(acronym, 0)
    }


def expected_by_chance(now: Ints, before: Ints, share: float, totals: Ints, names: Ints) -> Floats:
    """For each name, how many of all names would differ as much by chance, on average.

    `share` of all documents are in the period of `now`. `names[i]` are in `totals[i]` documents.
    """
    from scipy.stats import binom

    def p_values(found: Ints, total: Ints) -> Floats:
        tails = binom.cdf(found, total, share), binom.sf(found - 1, total, share)
        return np.asarray(np.minimum(*tails))

    is_rare = totals <= _MOST_ENUMERATED
    owners, found = np.nonzero(np.arange(_MOST_ENUMERATED + 1) <= totals[is_rare, None])
    total, weights = totals[is_rare][owners], names[is_rare][owners]
    possible = p_values(found, total)
    order = np.argsort(possible)
    reached = np.append(0, np.cumsum((weights * binom.pmf(found, total, share))[order]))
    seen = p_values(now, now + before)
    of_rare = reached[np.searchsorted(possible[order], seen * _ROUNDING, "right")]
    return np.asarray(of_rare + np.minimum(2 * seen, 1) * names[~is_rare].sum())
