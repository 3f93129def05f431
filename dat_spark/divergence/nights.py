"""One run's text beside the usual text: its counts, its findings and its estimated F1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.batch import needed_columns
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import extended, with_columns
from dat_spark.divergence.catalogue import ESTIMATES
from dat_spark.divergence.comparison import MEASURE_ROWS
from dat_spark.divergence.findings import FINDING_ROWS, Finding, findings_of, largest_hosts
from dat_spark.divergence.profile import SENTENCES, TOKENS, WHOLE, Grouping
from dat_spark.divergence.traits import (
    NO_HOSTS,
    RATED,
    RECORDS,
    TAGGED,
    TRAITS,
    Counts,
    count_traits,
    dropped,
    examples_of,
    hosts_of,
)
from dat_spark.evaluation.estimating import Estimate, Estimator

# The estimate reads this share of the tokens, within these bounds. Each large host gets so many.
_SAMPLED_SHARE, _FEWEST_TOKENS, _MOST_TOKENS, _HOST_TOKENS = 0.01, 4_000, 12_000, 2_000
_MOST_HOSTS, _LARGE_SHARE = 5, 0.05
# A fall of the estimate is a finding if it is so many points beyond what the samples may give.
_LEAST_FALL, _STANDARD_ERRORS = 8, 3
_MOST_EXAMPLES, USUAL_RUNS = 40, 7
# Beside the measures, a history has the number of records, and the share of each kind of finding.
_FINDING = "finding: "


class Run(NamedTuple):
    """An earlier run, with its figures by their names in the history."""

    at: datetime
    figures: Mapping[str, float]


@dataclass(frozen=True)
class Usual:
    """The text that a night is compared with. In a stream's first run, it has no counts."""

    name: str
    counts: Counts
    estimate: Estimate | None = None

    @classmethod
    def of(
        cls,
        name: str,
        rows: Dataset,
        tagged: pa.Table | None,
        group_by: str | None,
        estimator: Estimator | None,
        rejects: int = 0,
    ) -> Self:
        """`tagged` is a sample of the rows, with the answers that the night's model gives."""
        counts = count_traits(rows, group_by, may_cut=True) + dropped("rejected", rejects)
        if tagged is None:
            return cls(name, counts)
        sample = LocalDataset.of(tagged)
        own = count_traits(sample, group_by, may_cut=True)
        for key in {*counts, *own}:
            if key[1] == TAGGED or (key[1] in TRAITS and TRAITS[key[1]].among == TAGGED):
                counts[key] = own[key]
        estimates = _estimates(sample, Grouping(), own, estimator) if estimator else {}
        return cls(name, counts, estimates.get(WHOLE))


@dataclass(frozen=True)
class Night:
    """`estimates` are of the `WHOLE` and of each large host. `past` has the oldest run first."""

    target: str
    counts: Counts
    usual: Usual
    findings: list[Finding]
    estimates: dict[str, Estimate]
    past: Sequence[Run]

    @classmethod
    def of(
        cls,
        target: str,
        rows: Dataset | None,
        counts: Counts,
        usual: Usual,
        group_by: str | None,
        estimator: Estimator | None,
        past: Sequence[Run] = (),
        judges_volume: bool = True,
    ) -> Self:
        """Examples and estimates come from the `rows`, which are all or some of those counted."""
        hosts, estimates = hosts_of(rows.schema, group_by) if rows else Grouping(), {}
        if rows and estimator:
            estimates = _estimates(rows, hosts, counts, estimator)
        sizes = [int(run.figures[RECORDS]) for run in past[-USUAL_RUNS:] if RECORDS in run.figures]
        found = findings_of(counts, usual.counts, sizes if judges_volume else ())
        if (now := estimates.get(WHOLE)) and (before := usual.estimate):
            chance = _STANDARD_ERRORS * np.hypot(now.standard_error, before.standard_error)
            if before.f1 - now.f1 > _LEAST_FALL + chance:
                text = f"the estimated F1 is {now.f1:.0f}, against {before.f1:.0f} usually"
                shares = now.f1 / 100, before.f1 / 100
                found.append(Finding("estimated F1", None, *shares, text, (WHOLE, "", "")))
        keys = [each.key for each in found[:_MOST_EXAMPLES]]
        examples = examples_of(rows, group_by, keys) if rows and keys else {}
        found = [replace(f, example=examples.get(f.key), since=_since(f, past)) for f in found]
        return cls(target, counts, usual, found, estimates, past)

    @property
    def estimate(self) -> Estimate | None:
        return self.estimates.get(WHOLE)

    @property
    def figures(self) -> dict[str, float]:
        """What later runs need to know of it, beside its estimate."""
        kinds = {_FINDING + each.finding: each.share for each in reversed(self.findings)}
        return {RECORDS: self.counts[WHOLE, RECORDS, ""], **kinds}

    def history_rows(self) -> pa.Table:
        pair = {"source": self.usual.name, "target": self.target}
        rows = [pair | {"measure": name, "value": value} for name, value in self.figures.items()]
        return pa.Table.from_pylist(rows, MEASURE_ROWS)

    def measures(self, usual: Usual, group_by: str | None) -> pa.Table:
        """The estimates as `MEASURE_ROWS`, with that on this usual text as their reference."""
        references = usual.estimate.measures() if usual.estimate else {}
        rows: list[dict[str, Any]] = []
        groups = self.estimates if group_by and group_by not in NO_HOSTS else ()
        for group in sorted({WHOLE, *groups}):
            values = self.estimates[group].measures() if group in self.estimates else {}
            unit = {"source": usual.name, "target": self.target, "group": group or None}
            unit["tokens"] = self.counts[group, TOKENS, ""]
            unit["sentences"] = self.counts[group, SENTENCES, ""]
            rows += [
                unit
                | {"measure": name, "value": values.get(name), "reference": references.get(name)}
                | {"note": None if values else measure.why_missing}
                for name, measure in ESTIMATES.items()
            ]
        return pa.Table.from_pylist(rows, MEASURE_ROWS)


def finding_rows(nights: Sequence[Night]) -> pa.Table:
    rows = [finding.row(night.target) for night in nights for finding in night.findings]
    return pa.Table.from_pylist(rows, FINDING_ROWS)


def finding_alerts(nights: Sequence[Night]) -> list[str]:
    """A run's tag keeps only what precedes the first "of", so no host may."""
    return [
        f"{each.finding} of {night.target}{f' ({each.group})' * bool(each.group)}: "
        + each.description
        for night in nights
        for each in night.findings
    ]


def whole_rows(rows: pa.Table) -> list[dict[str, Any]]:
    """Those of whole targets, and not of their groups."""
    return list(rows.filter(rows["group"].is_null()).drop_columns("group").to_pylist())


def metrics_of(measures: pa.Table, nights: Sequence[Night]) -> dict[str, float]:
    """For MLflow, which others read, so there is none of a host."""
    return {f"findings/{night.target}": len(night.findings) for night in nights} | {
        f"{row['measure']}{ending}/{row['source']}/{row['target']}": row[column]
        for row in whole_rows(measures)
        for column, ending in (("value", ""), ("translated", "_translated"))
        if row[column] is not None
    }


def runs_in(history: pa.Table | None, target: str, batch_id: str | None) -> list[Run]:
    """A target's runs before this batch, oldest first."""
    runs: dict[str, Run] = {}
    for row in [] if history is None else history.filter(pc.field("target") == target).to_pylist():
        if row["value"] is not None:
            run = runs.get(row["batch_id"], Run(row["measured_at"], {}))
            runs[row["batch_id"]] = Run(run.at, {**run.figures, row["measure"]: row["value"]})
    return [runs[id] for id in takewhile(lambda id: id != batch_id, runs)]


def _since(finding: Finding, past: Sequence[Run]) -> str | None:
    same = list(takewhile(lambda run: _FINDING + finding.finding in run.figures, reversed(past)))
    return f"{same[-1].at:%Y-%m-%d %H:%M}" if same else None


def _estimates(
    rows: Dataset, hosts: Grouping, counts: Counts, estimator: Estimator
) -> dict[str, Estimate]:
    """From a sample that depends only on the sentences' words, and so on no engine or order."""
    if not (counts[WHOLE, RATED, ""] or estimator.reference):
        return {}  # A frozen model that may charge for each call is not asked for nothing.
    total = counts[WHOLE, TOKENS, ""]
    size = np.clip(_SAMPLED_SHARE * total, _FEWEST_TOKENS, _MOST_TOKENS)
    tokens = {host: counts[host, TOKENS, ""] for host in largest_hosts(counts) if hosts.columns}
    large = sorted(tokens, key=lambda host: -tokens[host])[:_MOST_HOSTS]
    shares = {h: _HOST_TOKENS / tokens[h] for h in large if tokens[h] > _LARGE_SHARE * total}
    shares[WHOLE] = size / max(total, 1)
    kept = [name for name in ("untagged", "language") if name in rows.schema.names]
    needed = rows.select(*dict.fromkeys([*needed_columns(rows.schema), *hosts.columns, *kept]))
    schema = extended(
        needed.schema, [pa.field("group", pa.string()), pa.field("draw", pa.float64())]
    )
    sample = _distinct(needed.map(partial(_drawn, hosts, shares), schema).collect())
    draws, names = sample["draw"].to_numpy(), np.array(sample["group"].to_pylist(), object)
    parts = {g: (draws < share) & ((names == g) | (g == WHOLE)) for g, share in shares.items()}
    return estimator.estimates(sample, parts)


def _drawn(hosts: Grouping, shares: Mapping[str, float], rows: pa.Table) -> pa.Table:
    text, groups = Encoded.of(rows["tokens"]), hosts(rows)
    draws = (text.sentence_hashes() & 0xFFFF_FFFF_FFFF) / 2.0**48
    own = np.array([shares.get(group, 0) for group in groups.to_pylist()])
    is_drawn = (draws < np.maximum(own, shares[WHOLE])) & (text.lengths > 0)
    if "untagged" in rows.column_names:
        is_drawn &= np.array(rows["untagged"].is_null(), bool)
    return _distinct(with_columns(rows, group=groups, draw=pa.array(draws)).filter(is_drawn))


def _distinct(sample: pa.Table) -> pa.Table:
    """Equal sentences are drawn together, and a line that every page has would fill the sample."""
    order = [name for name in ("draw", "group", "text") if name in sample.column_names]
    sample = sample.sort_by([(name, "ascending") for name in order])
    keys = zip(sample["draw"].to_pylist(), sample["group"].to_pylist(), strict=True)
    firsts = {key: row for row, key in reversed(list(enumerate(keys)))}
    return sample.take(np.array(sorted(firsts.values()), np.int64))
