"""The measures over time: from the history, or from groups that are days."""

from collections.abc import Iterator, Sequence
from datetime import date

import matplotlib.dates as dates
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from dat_spark.divergence.catalogue import MEASURES, Measure
from dat_spark.reports.page import COLOURS, embedded

_SHOWN = ("jensen_shannon", "target_tokens_unknown", "perplexity", "entities_per_token")
_MARKED_POINTS = 60


def by_day(measures: pa.Table) -> pa.Table:
    """The rows of groups that are named like days, with the day as `measured_at`."""
    names = pc.unique(measures["group"]).drop_null()
    days = pa.array([_day(name) for name in names.to_pylist()], pa.date32())
    dated = measures.append_column("measured_at", days.take(pc.index_in(measures["group"], names)))
    return dated.filter(pc.field("measured_at").is_valid()).sort_by("measured_at")


def trend_images(
    rows: pa.Table, source: str, target: str, also: Sequence[str] = ()
) -> Iterator[tuple[str, str]]:
    """A title and an image for each measure taken twice or more. `rows` are oldest first."""
    pair = (pc.field("source") == source) & (pc.field("target") == target)
    rows = rows.filter(pair & pc.field("value").is_valid())
    for name in dict.fromkeys([*also, *_SHOWN]):
        if (points := rows.filter(pc.field("measure") == name)).num_rows > 1:
            yield MEASURES[name].title, embedded(_figure(MEASURES[name], points))


def _figure(measure: Measure, points: pa.Table) -> Figure:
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
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: format(y, measure.style)))
    axes.set_title(measure.title, loc="left", fontsize=10)
    low, high = axes.get_ylim()
    axes.set_ylim(1.1 * min(low, 0), 1.1 * max(high, 0))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    return figure


def _day(name: str) -> date | None:
    try:
        return date.fromisoformat(name) if name.count("-") == 2 else None
    except ValueError:
        return None
