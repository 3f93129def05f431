"""The part of the report that says what is wrong with a target, where, and what it costs."""

from datetime import UTC, datetime
from typing import NamedTuple

from matplotlib.figure import Figure

from dat_spark.divergence.findings import Finding, largest_hosts, percent
from dat_spark.divergence.nights import Night, Run
from dat_spark.divergence.profile import WHOLE
from dat_spark.divergence.traits import DOCUMENTS, RECORDS, TAGGED, TEXTS, Counts
from dat_spark.evaluation.estimating import Estimate
from dat_spark.reports.page import COLOURS, embedded, with_dates

_MOST_HOSTS, _MOST_RUNS = 20, 60
_DROPPED = {"empty": "empty", "rejected": "unreadable", "unwanted": "in another language"}


class Kind(NamedTuple):
    """The findings of one kind. The `main` one is a single host's, or else the first."""

    kind: str
    main: Finding
    hosts: list[Finding]


class Host(NamedTuple):
    name: str
    documents: int
    share: str
    usual_share: str
    estimate: Estimate | None
    findings: list[str]


class NightSection:
    def __init__(self, night: Night, at: datetime) -> None:
        counts, self.usual = night.counts, night.usual
        self.has_usual, self.has_past = bool(night.usual.counts), bool(night.past)
        self.findings = []
        for kind in dict.fromkeys(each.finding for each in night.findings):
            own = [each for each in night.findings if each.finding == kind]
            hosts = [each for each in own if each.group]
            self.findings.append(Kind(kind, hosts[0] if len(hosts) == 1 else own[0], hosts))

        self.read, self.with_text, self.tagged = (
            counts[WHOLE, n, ""] for n in (RECORDS, TEXTS, TAGGED)
        )
        self.dropped = {
            why: n for trait, why in _DROPPED.items() if (n := counts[WHOLE, trait, ""])
        }
        self.estimate, self.trend = night.estimate, None
        runs = [run for run in night.past[-_MOST_RUNS:] if "estimated_f1" in run.figures]
        if self.estimate and runs:
            self.trend = _trend_image([*runs, Run(at, self.estimate.measures())])

        named = [*(each.group for each in night.findings if each.group), *largest_hosts(counts)]
        self.hosts = [
            Host(
                host,
                counts[host, DOCUMENTS, ""],
                _share(counts, host),
                _share(night.usual.counts, host),
                night.estimates.get(host),
                [each.finding for each in night.findings if each.group == host],
            )
            for host in list(dict.fromkeys(named))[:_MOST_HOSTS]
        ]


def _share(counts: Counts, host: str) -> str:
    total = counts[WHOLE, DOCUMENTS, ""]
    return percent(counts[host, DOCUMENTS, ""] / total) if total else ""


def _trend_image(runs: list[Run]) -> str:
    figure = Figure(figsize=(4.2, 1.9), layout="constrained")
    axes, times = figure.subplots(), [run.at.replace(tzinfo=run.at.tzinfo or UTC) for run in runs]
    f1, low, high, alone = (
        [run.figures[f"estimated_f1{ending}"] for run in runs]
        for ending in ("", "_low", "_high", "_alone")
    )
    axes.fill_between(times, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)  # type: ignore[arg-type]
    for values, label, colour in ((f1, "adapted", COLOURS[0]), (alone, "alone", COLOURS[1])):
        axes.plot(times, values, "o-", color=colour, markersize=3, label=label)  # type: ignore[arg-type]
    axes.set_ylim(0, 100)
    with_dates(axes).legend(frameon=False, fontsize=9, ncols=2, loc="lower left")
    return embedded(figure)
