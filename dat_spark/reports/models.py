"""The report of `compare`: the ranking as a table and as plots, and where the models differ."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dat_spark.adaptation.mixing import contributions
from dat_spark.evaluation.predictions import BASELINE, disagreements
from dat_spark.evaluation.ranking import Ranking
from dat_spark.evaluation.scores import Gain
from dat_spark.reports.page import COLOURS, embedded, figure_label, render

SCORE_NAMES = {"f1": "F1", "accuracy": "accuracy", "label-free": "label-free score"}
LABEL_FREE_NOTICE = (
    "The text has no gold labels, so this order rests on label-free evidence. "
    "It is a hint: the scores are not accuracies, and no difference is tested."
)

_FROZEN_COLUMN = "frozen models"
_RIVALS_SHOWN = 8
_WORDS_SHOWN = 25


def ranking_cells(ranking: Ranking) -> list[dict[str, str]]:
    """The ranking as the terminal and the page show it."""
    rows = []
    for rank, standing in enumerate(ranking.standings, 1):
        row = {"rank": str(rank), "model": standing.name}
        row[SCORE_NAMES[ranking.basis]] = f"{standing.score:.1f}"
        if ranking.basis != "label-free":
            row["against no adaptation"] = _difference(standing.gain)
            row["against the leader"] = _difference(standing.gap)
        speed, size = standing.tokens_per_second, standing.megabytes
        row["rewritten"] = f"{standing.rewritten_share:.1%}"
        row["M tokens/s"] = "" if speed is None else f"{speed / 1e6:.2f}"
        row["MB"] = "" if size is None else f"{size:.1f}"
        if any(each.taggers for each in ranking.standings):
            row[_FROZEN_COLUMN] = contributions(standing.taggers or [])
        rows.append(row)
    return rows


def ranking_figure(ranking: Ranking) -> Figure:
    """Each model's gain with its interval, beside its speed and size."""
    return _figures(ranking, 1)[0]


def _figures(ranking: Ranking, count: int) -> list[Figure]:
    """The three panels in one figure, or in one each, which a narrow page can stack."""
    size = (3.7 * 3 / count, 0.25 + 0.45 * len(ranking.standings))
    figures = [Figure(size, layout="constrained") for _ in range(count)]
    panels = [axes for each in figures for axes in each.subplots(1, 3 // count, squeeze=False)[0]]
    standings = [standing for standing in ranking.standings if standing.name != BASELINE]
    # Long names are cut, and may then differ only by their ranks.
    labels = [f"{ranking.standings.index(s) + 1}. {figure_label(s.name, 44)}" for s in standings]
    gains, speeds, sizes = panels
    _label(gains, f"Gain in {SCORE_NAMES[ranking.basis]} over no adaptation", labels)
    _label(speeds, "Million tokens a second", labels)
    _label(sizes, "Megabytes in memory", labels)
    for place, standing in enumerate(standings):
        gain = standing.score - ranking[BASELINE].score
        colour = COLOURS[0] if gain > 0 else COLOURS[1]
        gains.plot(gain, place, "o", color=colour)
        if standing.gain is not None:
            gains.hlines(place, standing.gain.low, standing.gain.high, color=colour)
        speeds.barh(place, (standing.tokens_per_second or 0) / 1e6, 0.3, color=COLOURS[5])
        sizes.barh(place, standing.megabytes or 0, 0.3, color=COLOURS[5])
    gains.axvline(0, color=COLOURS[-1], linewidth=0.5, alpha=0.5)
    return figures


def models_page(ranking: Ranking, decision: str | None = None) -> str:
    """`decision` says what became of a promotion."""
    best, *rivals = (s.name for s in ranking.standings if s.name != BASELINE)
    predictions = ranking.predictions
    return render(
        "models.html",
        "Models compared",
        ranking=ranking,
        unadapted=ranking[BASELINE],
        score_name=SCORE_NAMES[ranking.basis],
        notice=LABEL_FREE_NOTICE if ranking.basis == "label-free" else None,
        decision=decision,
        rows=ranking_cells(ranking),
        frozen_column=_FROZEN_COLUMN,
        figures={each.axes[0].get_title("left"): embedded(each) for each in _figures(ranking, 3)},
        best=best,
        rivals={
            rival: disagreements(predictions, best, rival)
            for rival in [*rivals[:_RIVALS_SHOWN], BASELINE]
        },
        words_shown=_WORDS_SHOWN,
    )


def _difference(gain: Gain | None) -> str:
    if gain is None:
        return ""
    return f"{gain.value:+.1f} ({gain.low:+.1f} to {gain.high:+.1f}), p = {gain.p_value:.2g}"


def _label(axes: Axes, title: str, labels: Sequence[str]) -> None:
    """A row for each label, which stands above it."""
    axes.set(ylim=(len(labels) - 0.6, -0.7), yticks=[])
    for place, label in enumerate(labels):
        axes.text(0.01, place - 0.24, label, fontsize=9, transform=axes.get_yaxis_transform())
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right", "left"]].set_visible(False)
