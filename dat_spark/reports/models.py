"""The report of `compare`: the ranking as a table and as plots, and where the models differ."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dat_spark.adaptation.mixing import contributions
from dat_spark.evaluation.predictions import disagreements
from dat_spark.evaluation.ranking import Ranking
from dat_spark.evaluation.scores import Gain
from dat_spark.reports.page import COLOURS, embedded, figure_label, render

SCORE_NAMES = {"f1": "F1", "accuracy": "accuracy", "label-free": "estimated F1", "none": ""}
NOTICES = {
    "label-free": "The text has no gold labels, so this order rests on an estimate of F1. It can't "
    "see whether your idea of a name differs from a model's, and no difference is tested.",
    "none": "The text has no gold labels, and F1 can be estimated only for persons, places and "
    "organisations that have a confidence, or for the types that a model has labels of.",
}

_FROZEN_COLUMN = "mix"
_RIVALS_SHOWN = 8
_WORDS_SHOWN = 25


def outcome(ranking: Ranking, level: float = 0.05) -> str:
    """What the figures show, in a sentence or two."""
    first, others = ranking.leader, ranking.level_with_leader(level)
    if first.score is None:
        return (
            "There is no ranking. Label some sentences with dat-spark assess, and compare on those."
        )
    score = f"{SCORE_NAMES[ranking.basis]} {first.score:.1f}"
    if not others:
        return f"{first.name} leads, with {score}."
    fastest = max([first.name, *others], key=lambda name: ranking[name].tokens_per_second)
    return (
        f"No model is shown to be the best. The first is {first.name}, with {score}, but it is not "
        f"shown to beat {', '.join(others)}. The fastest of these is {fastest}."
    )


def ranking_cells(ranking: Ranking) -> list[dict[str, str]]:
    """The ranking as the terminal and the page show it. A column with no figure is left out."""
    rows, has_several = [], len({each.tagger for each in ranking.standings}) > 1
    for rank, standing in enumerate(ranking.standings, 1):
        score, size = standing.score, standing.megabytes
        rows.append(
            {
                "rank": "" if score is None else str(rank),
                "model": standing.name,
                "frozen model": standing.tagger * (has_several or " + " in standing.tagger),
                SCORE_NAMES[ranking.basis]: "" if score is None else f"{score:.1f}",
                "against no adaptation": _difference(standing.gain),
                "against the first": _difference(standing.gap),
                "rewritten": f"{standing.rewritten_share:.1%}",
                "tokens/s": f"{standing.tokens_per_second:,.0f}",
                "MB": "" if size is None else f"{size:.1f}",
                _FROZEN_COLUMN: contributions(standing.taggers or []),
            }
        )
    return [{name: row[name] for name in row if any(r[name] for r in rows)} for row in rows]


def ranking_figure(ranking: Ranking) -> Figure:
    """Each model's score with the interval of its gain, beside its speed and size."""
    return _figures(ranking, 1)[0]


def _figures(ranking: Ranking, count: int) -> list[Figure]:
    """The three panels in one figure, or in one each, which a narrow page can stack."""
    size = (3.7 * 3 / count, 0.7 + 0.45 * len(ranking.standings))
    figures = [Figure(size, layout="constrained") for _ in range(count)]
    panels = [axes for each in figures for axes in each.subplots(1, 3 // count, squeeze=False)[0]]
    standings = ranking.standings
    # Long names are cut, and may then differ only by their ranks.
    labels = [f"{ranking.standings.index(s) + 1}. {figure_label(s.name, 44)}" for s in standings]
    gains, speeds, sizes = panels
    _label(gains, f"Score: {SCORE_NAMES[ranking.basis] or 'none'}", labels)
    _label(speeds, "Tokens a second", labels)
    _label(sizes, "Megabytes of the adaptation", labels)
    for place, standing in enumerate(standings):
        if (score := standing.score) is not None:
            is_alone = ranking.baselines[standing.name] == standing.name
            gains.plot(score, place, "o", color=(colour := COLOURS[is_alone]))
            if (gain := standing.gain) is not None:
                before = score - gain.value
                gains.hlines(place, before + gain.low, before + gain.high, color=colour)
        speeds.barh(place, standing.tokens_per_second, 0.3, color=COLOURS[5])
        sizes.barh(place, standing.megabytes or 0, 0.3, color=COLOURS[5])
    return figures


def models_page(ranking: Ranking, decision: str | None = None, level: float = 0.05) -> str:
    """`decision` says what became of a promotion."""
    best, *rivals = (s.name for s in ranking.standings if ranking.baselines[s.name] != s.name)
    predictions = ranking.predictions
    return render(
        "models.html",
        "Models compared",
        ranking=ranking,
        outcome=outcome(ranking, level),
        notice=NOTICES.get(ranking.basis),
        decision=decision,
        rows=ranking_cells(ranking),
        frozen_column=_FROZEN_COLUMN,
        figures={each.axes[0].get_title("left"): embedded(each) for each in _figures(ranking, 3)},
        best=best,
        rivals={
            rival: disagreements(predictions, best, rival)
            for rival in [*rivals[:_RIVALS_SHOWN], ranking.baselines[best]]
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
