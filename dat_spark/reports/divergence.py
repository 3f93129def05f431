"""The divergence report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.comparison import Comparison
from dat_spark.divergence.thresholds import Alert
from dat_spark.divergence.words import Context, WordShare, contexts, word_shares
from dat_spark.reports.heat import MAX_GROUPS, HeatMap, Row, group_maps, target_maps
from dat_spark.reports.names import NameSection
from dat_spark.reports.page import render
from dat_spark.reports.trend import by_day, trend_images

# How many sentences of a target to search for a word in context.
EXAMPLE_SENTENCES = 20_000

_WORDS = 12
_ALERTS = 20
_VERDICT_MEASURES = ("jensen_shannon", "target_tokens_unknown")
_HEADLINE_MEASURES = (
    *_VERDICT_MEASURES,
    *("cosine_top_5000", "perplexity"),
    *(name for name, measure in MEASURES.items() if measure.needs_tagger),
)
# Below this, a reference is too near 0 for a multiple of it to mean anything.
_LEAST_REFERENCE = 0.01
# The most `Finding.excess` that each verdict allows.
_VERDICTS = ((1.05, "is close to"), (1.3, "differs somewhat from"), (float("inf"), "is far from"))


@dataclass(frozen=True)
class Finding:
    """One target against its nearest source, or the nearest against which it crossed a limit."""

    target: str
    source: str
    measures: dict[str, Row]
    more_frequent: list[WordShare]
    less_frequent: list[WordShare]
    unknown: list[tuple[WordShare, Context | None]]
    groups: dict[str, HeatMap]
    farthest_groups: list[Row]
    group_count: int
    small_group_count: int
    trends: list[tuple[str, str]]
    prediction: Row | None
    alerts: list[Alert]

    @property
    def excess(self) -> float:
        """The larger of the verdict's measures, as a multiple of its reference; 0 with none."""
        rows = [self.measures[name] for name in _VERDICT_MEASURES]
        return max(
            0
            if row["reference"] is None
            else row["value"] / max(row["reference"], _LEAST_REFERENCE)
            for row in rows
        )

    @property
    def crossed_groups(self) -> int:
        return len({alert.group for alert in self.alerts} - {None})

    @property
    def verdict(self) -> str:
        if any(alert.group is None for alert in self.alerts):
            return "has crossed a limit against"
        if self.measures["jensen_shannon"]["reference"] is None:
            return "is measured against"
        words = next(words for most, words in _VERDICTS if self.excess <= most)
        return f"as a whole {words}" if self.alerts else words


def divergence_page(
    comparison: Comparison,
    examples: Mapping[str, pa.Table] | None = None,
    history: pa.Table | None = None,
    choices: pa.Table | None = None,
    alerts: Sequence[Alert] = (),
    names: Sequence[NameSection] = (),
) -> str:
    """`examples` are some sentences of each target, and `choices` a predictor's."""
    table = comparison.table
    findings = [
        _finding(comparison, target, (examples or {}).get(target), history, choices, alerts)
        for target in pc.unique(table["target"]).to_pylist()
    ]
    return render(
        "divergence.html",
        "Divergence report",
        findings=findings,
        name_sections=names,
        ranked=sorted(findings, key=lambda found: (not found.alerts, -found.excess)),
        catalogue=MEASURES,
        sources=comparison.sources,
        maps=target_maps(table, alerts),
        headline_measures=_HEADLINE_MEASURES,
        translated=table["translated"].null_count < len(table),
        predictions=[] if choices is None else _shown_choices(choices),
        alerts=alerts[:_ALERTS],
        more_alerts=len(alerts[_ALERTS:]),
        max_groups=MAX_GROUPS,
    )


def _finding(
    comparison: Comparison,
    target: str,
    sentences: pa.Table | None,
    history: pa.Table | None,
    choices: pa.Table | None,
    alerts: Sequence[Alert],
) -> Finding:
    of_target = comparison.table.filter(pc.field("target") == target)
    is_whole, is_divergence = pc.field("group").is_null(), pc.field("measure") == "jensen_shannon"
    by_distance = of_target.filter(is_whole & is_divergence).sort_by("value")["source"].to_pylist()
    crossed = {alert.source for alert in alerts if alert.target == target}
    source = next((name for name in by_distance if name in crossed), by_distance[0])
    pair = of_target.filter(pc.field("source") == source)
    shares = word_shares(
        comparison.sources, comparison.sources.names.index(source), comparison.measured, target
    )
    unknown = [share for share in shares if not share.in_source][:_WORDS]
    found = {} if sentences is None else contexts(sentences, [share.word for share in unknown])
    groups = pair.filter(~is_whole & (pc.field("measure") == "target_tokens_unknown"))
    measured_groups = groups.filter(pc.field("value").is_valid())
    timelines = [by_day(pair), *([] if history is None else [history])]
    crossed_measures = [alert.threshold.measure for alert in alerts if alert.target == target]
    its_own = is_whole & (pc.field("target") == target)
    return Finding(
        target,
        source,
        {row["measure"]: row for row in pair.filter(is_whole).to_pylist()},
        [share for share in shares if share.in_target > share.in_source][:_WORDS],
        [share for share in shares if share.in_target < share.in_source][:_WORDS],
        [(share, found.get(share.word)) for share in unknown],
        group_maps(of_target, target, alerts),
        measured_groups.sort_by([("value", "descending")])[:_WORDS].to_pylist(),
        len(groups),
        len(groups) - len(measured_groups),
        [
            trend
            for rows in timelines
            for trend in trend_images(rows, source, target, crossed_measures)
        ],
        None if choices is None else choices.filter(its_own).to_pylist()[0],
        [alert for alert in alerts if (alert.source, alert.target) == (source, target)],
    )


def _shown_choices(choices: pa.Table) -> list[dict[str, Any]]:
    """Every whole target, and the groups that are predicted to fare worst."""
    is_whole = pc.field("group").is_null()
    worst = choices.filter(~is_whole).sort_by("predicted")[:MAX_GROUPS]
    return list(pa.concat_tables([choices.filter(is_whole), worst]).to_pylist())
