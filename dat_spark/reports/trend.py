"""The measures over time: from the history, or from groups that are days."""

from datetime import date

import matplotlib.dates as dates
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from dat_spark.divergence.catalogue import MEASURES
from dat_spark.reports.page import COLOURS, embedded, figure_label

_SHOWN = ("jensen_shannon", "target_tokens_unknown", "perplexity")
_MARKED_POINTS = 60


def by_day(measures: pa.Table) -> pa.Table:
    """The rows of groups that are named like days, with the day as `measured_at`."""
    names = pc.unique(measures["group"]).drop_null()
    days = pa.array([_day(name) for name in names.to_pylist()], pa.date32())
    dated = measures.append_column("measured_at", days.take(pc.index_in(measures["group"], names)))
    return dated.filter(pc.field("measured_at").is_valid()).sort_by("measured_at")


def trend_image(rows: pa.Table, source: str, target: str) -> str | None:
    """One pair's figure, if it was measured at two times or more. `rows` are oldest first."""
    pair = (pc.field("source") == source) & (pc.field("target") == target)
    rows = rows.filter(pair & pc.field("value").is_valid())
    series = {name: rows.filter(pc.field("measure") == name) for name in _SHOWN}
    series = {name: points for name, points in series.items() if points.num_rows > 1}
    if not series:
        return None
    figure = Figure(figsize=(4.2 * len(series), 3), layout="constrained")
    figure.suptitle(f"{figure_label(target)} against {figure_label(source)}", x=0.01, ha="left")
    lines = {"value": "as written", "translated": "translated", "reference": "reference"}
    for axes, (name, points) in zip(
        figure.subplots(1, len(series), squeeze=False)[0], series.items(), strict=True
    ):
        marker = "o" if len(points) <= _MARKED_POINTS else ""
        styles = [(COLOURS[0], "-", marker), (COLOURS[2], "-", marker), (COLOURS[-1], "--", "")]
        for (column, label), (colour, line, mark) in zip(lines.items(), styles, strict=True):
            if points[column].null_count < len(points):
                times, values = points["measured_at"].to_numpy(), points[column].to_numpy()
                axes.plot(times, values, line + mark, color=colour, markersize=3, label=label)
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        style = MEASURES[name].style
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _, style=style: format(y, style)))
        axes.set_title(MEASURES[name].title, loc="left", fontsize=10)
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, fontsize=9)
    return embedded(figure)


def _day(name: str) -> date | None:
    try:
        return date.fromisoformat(name) if name.count("-") == 2 else None
    except ValueError:
        return None
