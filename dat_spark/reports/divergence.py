"""The report of `divergence` and `stream`, and its measures: heat maps, words and trends."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from dat_spark.corpus.batch import needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.text.identifiers import find_identifiers
from dat_spark.divergence.catalogue import MEASURES, Measure
from dat_spark.divergence.comparison import MEASURE_ROWS, Comparison
from dat_spark.divergence.measuring import Unit, divergence_bits
from dat_spark.divergence.nights import Night
from dat_spark.divergence.thresholds import Alert
from dat_spark.reports.names import Context, NameSection, Row
from dat_spark.reports.nights import NightSection
from dat_spark.reports.page import COLOURS, embedded, render, with_dates

# How many sentences of a target to search for a word in context.
_EXAMPLE_SENTENCES = 20_000

_WORDS = 12
_VERDICT_MEASURES = ("jensen_shannon", "target_tokens_unknown")
_OUTPUT_MEASURES = [name for name, measure in MEASURES.items() if measure.needs_tagger]
_HEADLINE_MEASURES = (*_VERDICT_MEASURES, "cosine_top_5000", "perplexity", *_OUTPUT_MEASURES)
# Below this, a reference is too near 0 for a multiple of it to mean anything.
_LEAST_REFERENCE = 0.01
# The most `Distance.excess` that each verdict allows.
_VERDICTS = ((1.05, "is close to"), (1.3, "differs somewhat from"), (float("inf"), "is far from"))
_TREND_MEASURES = ("jensen_shannon", "target_tokens_unknown", "perplexity", "entities_per_token")
_MARKED_POINTS = 60
_SHADES = 6
_MAX_GROUPS = 30
# As a share of the least distance, so that a map of near-equal values stays pale.
_LEAST_SPAN = 0.4
# A level is darkest when it differs from its reference by this share.
_LEVEL_SPAN = 0.6
_IS_WHOLE = pc.field("group").is_null()


class WordShare(NamedTuple):
    word: str
    in_source: float
    in_target: float
    bits: float
    """What the word adds to the Jensen-Shannon divergence."""


class HeatMap(NamedTuple):
    measure: Measure
    columns: list[str]
    rows: dict[str, list[Row]]
    """Each source's cells: rows of the measures, with a `shade` and `is_crossed`."""
    is_crossed: bool


class Distance:
    """One target against its nearest source, or the nearest against which it crossed a limit."""

    def __init__(
        self,
        comparison: Comparison,
        target: str,
        sentences: pa.Table | None,
        history: pa.Table | None,
        alerts: Sequence[Alert],
    ) -> None:
        rows = comparison.table.filter(pc.field("target") == target)
        alerts = [alert for alert in alerts if alert.target == target]
        sources = comparison.nearest(target)
        crossed = {alert.source for alert in alerts}
        source = next((name for name in sources if name in crossed), sources[0])
        pair = rows.filter(pc.field("source") == source)
        self.target, self.source = target, source
        self.alerts = [alert for alert in alerts if alert.source == source]
        self.measures = {row["measure"]: row for row in pair.filter(_IS_WHOLE).to_pylist()}

        shares = word_shares(comparison, source, target)
        self.more_frequent = _listed(each for each in shares if each.in_target > each.in_source)
        self.less_frequent = _listed(each for each in shares if each.in_target < each.in_source)
        self.unknown = _listed(each for each in shares if not each.in_source)
        unknown = [each.word for each in self.unknown]
        self.contexts = {} if sentences is None else contexts(sentences, unknown)

        groups = pair.filter(~_IS_WHOLE & (pc.field("measure") == "target_tokens_unknown"))
        measured = groups.filter(pc.field("value").is_valid())
        self.groups = _group_maps(rows, alerts)
        self.farthest_groups = measured.sort_by([("value", "descending")])[:_WORDS].to_pylist()
        self.group_count, self.small_group_count = len(groups), len(groups) - len(measured)

        self.trends = []
        is_drawn = (pc.field("source") == source) & (pc.field("target") == target)
        drawn = dict.fromkeys([*(alert.threshold.measure for alert in alerts), *_TREND_MEASURES])
        for dated, name in product([_by_day(pair), *filter(None, [history])], drawn):
            points = dated.filter(is_drawn & (pc.field("measure") == name))
            if len(points := points.filter(pc.field("value").is_valid())) > 1:
                self.trends.append((MEASURES[name].title, _trend_image(MEASURES[name], points)))

    @property
    def excess(self) -> float:
        """The larger of the verdict's measures, as a multiple of its reference; 0 with none."""
        rows = [self.measures[name] for name in _VERDICT_MEASURES]
        rows = [row for row in rows if row["reference"] is not None]
        multiples = [row["value"] / max(row["reference"], _LEAST_REFERENCE) for row in rows]
        return float(max(multiples, default=0))

    @property
    def verdict(self) -> str:
        if self.measures["jensen_shannon"]["reference"] is None:
            return "is measured against"
        return next(words for most, words in _VERDICTS if self.excess <= most)


def divergence_page(
    comparison: Comparison | None,
    examples: Mapping[str, pa.Table] | None = None,
    history: pa.Table | None = None,
    choices: pa.Table | None = None,
    alerts: Sequence[Alert] = (),
    names: Sequence[NameSection] = (),
    nights: Sequence[Night] = (),
    at: datetime | None = None,
) -> str:
    """`examples` are some sentences of each target, and `choices` a predictor's.

    A stored profile has no night, and a target with no text or no source is in no comparison.
    """
    table, at = (
        comparison.table if comparison else MEASURE_ROWS.empty_table(),
        at or datetime.now(UTC),
    )
    distances = {
        target: Distance(comparison, target, (examples or {}).get(target), history, alerts)
        for target in pc.unique(table["target"]).to_pylist()
        if comparison
    }
    sections = {night.target: NightSection(night, at) for night in nights}

    def urgency(target: str) -> tuple[int, bool, float]:
        findings = len(sections[target].findings) if target in sections else 0
        excess = distances[target].excess if target in distances else 0
        return -findings, all(alert.target != target for alert in alerts), -excess

    predictions = []
    if choices is not None:  # Every whole target, and the groups that should fare worst.
        worst = choices.filter(~_IS_WHOLE).sort_by("predicted")[:_MAX_GROUPS]
        predictions = choices.filter(_IS_WHOLE).to_pylist() + worst.to_pylist()
    return render(
        "divergence.html",
        f"Text report, {at.day} {at:%B %Y}",
        targets=sorted(sections | distances, key=urgency),
        nights=sections,
        distances=distances,
        name_sections=names,
        sources=comparison and comparison.sources,
        maps=_heat_maps(table.filter(_IS_WHOLE), "target", alerts),
        headline_measures=_HEADLINE_MEASURES,
        translated=table["translated"].null_count < len(table),
        predictions=predictions,
        alerts=alerts,
        max_groups=_MAX_GROUPS,
    )


def word_shares(comparison: Comparison, source: str, target: str) -> list[WordShare]:
    """The words that are frequent on either side, those that add most to the divergence first."""
    sources, measured = comparison.sources, comparison.measured
    place = sources.names.index(source)
    rows = measured.frequent_words.filter(pc.field("target") == target)
    words = pc.unique(pa.chunked_array([*rows["word"].chunks, sources.top_words])).sort()
    counts = rows["count"].take(pc.index_in(words, rows["word"])).fill_null(0).to_numpy()
    in_target = counts / measured.tokens[measured.units[Unit(target)]]
    ranks = sources.words.ids_of(words)
    in_source = np.where(ranks >= 0, sources.counts[ranks, place], 0) / sources.tokens[place]
    bits = divergence_bits(in_source, in_target)
    shares = map(WordShare, words.tolist(), in_source.tolist(), in_target.tolist(), bits.tolist())
    return sorted((share for share in shares if share.bits > 0), key=lambda share: -share.bits)


def _listed(shares: Iterable[WordShare]) -> list[WordShare]:
    """The first few that are no identifiers, such as e-mail addresses."""
    return list(islice((each for each in shares if not find_identifiers(each.word)), _WORDS))


def example_sentences(rows: Dataset) -> pa.Table:
    return rows.select(*needed_columns(rows.schema)).head(_EXAMPLE_SENTENCES)


def contexts(sentences: pa.Table, words: list[str]) -> dict[str, Context]:
    """Where each word first occurs, for those that do."""
    column, found = sentences["tokens"].combine_chunks(), {}
    places = pc.index_in(pa.array(words, pa.string()), column.flatten())
    for word, row in zip(words, pc.list_parent_indices(column).take(places), strict=True):
        if row.is_valid:
            place = column[row.as_py()].as_py().index(word)
            found[word] = Context.of(sentences, row.as_py(), place, place)
    return found


def _by_day(measures: pa.Table) -> pa.Table:
    """The rows of groups that are named like days, with the day as `measured_at`."""
    names = pc.unique(measures["group"]).drop_null()
    days = pa.array([_day(name) for name in names.to_pylist()], pa.date32())
    dated = measures.append_column("measured_at", days.take(pc.index_in(measures["group"], names)))
    return dated.filter(pc.field("measured_at").is_valid()).sort_by("measured_at")


def _trend_image(measure: Measure, points: pa.Table) -> str:
    """`points` are rows with `measured_at`, oldest first."""
    figure = Figure(figsize=(3.8, 2.7), layout="constrained")
    axes, marker = figure.subplots(), "o" if len(points) <= _MARKED_POINTS else ""
    lines = [
        ("value", "as written", COLOURS[0], f"-{marker}"),
        ("translated", "translated", COLOURS[2], f"-{marker}"),
        ("reference", "reference", COLOURS[-1], "--"),
    ]
    for column, label, colour, style in lines:
        if points[column].null_count < len(points):
            times, values = points["measured_at"].to_numpy(), points[column].to_numpy()
            axes.plot(times, values, style, color=colour, markersize=3, label=label)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: format(y, measure.style)))
    axes.set_title(measure.title, loc="left", fontsize=10)
    low, high = axes.get_ylim()
    axes.set_ylim(1.1 * min(low, 0), 1.1 * max(high, 0))
    with_dates(axes).legend(frameon=False, fontsize=9)
    return embedded(figure)


def _day(name: str) -> date | None:
    try:
        return date.fromisoformat(name) if name.count("-") == 2 else None
    except ValueError:
        return None


def _group_maps(measures: pa.Table, alerts: Sequence[Alert]) -> dict[str, HeatMap]:
    """Of one target's groups that crossed a limit and then the largest, in order of name."""
    groups = measures.filter(pc.field("group").is_valid())
    largest = groups.sort_by([("tokens", "descending"), ("group", "ascending")])["group"].unique()
    crossed = [alert.group for alert in alerts if alert.group]
    shown = list(dict.fromkeys([*crossed, *largest[:_MAX_GROUPS].to_pylist()]))[:_MAX_GROUPS]
    is_shown = pc.is_in(groups["group"], pa.array(shown, pa.string()))
    return _heat_maps(groups.filter(is_shown), "group", alerts)


def _heat_maps(measures: pa.Table, across: str, alerts: Sequence[Alert]) -> dict[str, HeatMap]:
    """A map for each measure. The column `across` names the map's columns."""
    crossed = {(a.threshold.measure, a.source, a.target, a.group) for a in alerts}
    maps = {}
    for name in measures["measure"].unique().to_pylist():
        rows = measures.filter(pc.field("measure") == name).to_pylist()
        cells: dict[str, list[Row]] = {}
        for row, shade in zip(rows, _shades(MEASURES[name], rows), strict=True):
            row["is_crossed"] = (name, row["source"], row["target"], row["group"]) in crossed
            cells.setdefault(row["source"], []).append(row | {"shade": shade})
        columns = list(dict.fromkeys(row[across] for row in rows))
        maps[name] = HeatMap(MEASURES[name], columns, cells, any(row["is_crossed"] for row in rows))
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
    return list((np.nan_to_num(shares) * _SHADES).clip(0, _SHADES - 1).astype(int))
