"""What the user sees. Results go to standard output, and all else to standard error.

Each command's own function takes the job's result and its facts, which are its arguments and its
summary. These import the library only when they run, so that `dat-spark --help` answers at once.
"""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

from dat_spark._util.progress import log
from dat_spark._util.redaction import redacted
from dat_spark.errors import DatSparkWarning

if TYPE_CHECKING:
    import pyarrow as pa

    from dat_spark.evaluation.assess.assessment import Assessment
    from dat_spark.evaluation.predictions import Evaluation
    from dat_spark.evaluation.ranking import Ranking
    from dat_spark.evaluation.scores import OperatingPoint
    from dat_spark.mixture.predictor.choice import Choices

# Crawled text must not steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# These keys of `--json` all hold the same figure.
_NAMES = dict.fromkeys(
    ("changed_by_repair", "changed_by_model", "changed_answers_share"),
    "share of entities that the adaptation changes",
)
_LEFT_OUT_IF_0 = ("word_pairs", "rules")

Facts = Mapping[str, Any]

_SHOWN_MEASURES = (
    *("estimated_f1", "estimated_f1_low", "estimated_f1_high", "estimated_f1_alone"),
    *("jensen_shannon", "target_tokens_unknown", "cosine_top_5000", "perplexity"),
)
_MOST_NAMES = 10
_MOST_CHOICES = 40
_EVIDENCE_LINES = 3


def console(stderr: bool = False) -> Console:
    shown = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not shown.is_terminal:
        shown.width = 200
    return shown


def plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], "" if value is None else str(value))


def say(message: str) -> None:
    console(stderr=True).print(plain(redacted(message)), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    if title:
        console().print(plain(title), style="bold")
    console().print(table, "")


def show_summary(summary: Mapping[str, Any]) -> None:
    """Its single values, and the columns that were read. All else is for `--json`."""
    for name, lines in summary.get("columns", {}).items():
        say(f"  columns of {name}: {'; '.join(lines)}")
    shown = {
        _NAMES.get(name, name.replace("_", " ")): value
        for name, value in summary.items()
        if not isinstance(value, list | dict | None) and (value or name not in _LEFT_OUT_IF_0)
    }
    for name, value in shown.items():
        say(f"  {name}: {plain(value)}")


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def progress_shown(job: str, spinner: bool, verbose: bool) -> Iterator[None]:
    handler = _Progress()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    shown = console(stderr=True)
    try:
        with (
            warnings.catch_warnings(),
            shown.status(f"dat-spark {job}") if spinner and shown.is_terminal else nullcontext(),
        ):
            if not verbose:
                warnings.simplefilter("ignore")
            warnings.simplefilter("default", DatSparkWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
        log.removeHandler(handler)


def show_assessment(assessment: "Assessment", _: Facts) -> None:
    from dat_spark.reports.assessment import estimate_rows

    if assessment.estimates:
        rows = estimate_rows(assessment)
        show_table(["", "precision", "recall", "F1"], rows, "Estimates, with 95% intervals")
        _show_operating_points(assessment.estimates.operating_points)
    if assessment.verdict:
        action, command = assessment.verdict.steps[0]
        say(f"{assessment.verdict.finding} {action}{command and ':'} {command}")


def show_evaluation(evaluation: "Evaluation", facts: Facts) -> None:
    from dat_spark.evaluation.scores import Score

    is_adapted = facts["model"] is not None
    for title, examples, wrong_side in (
        ("Fixed", evaluation.fixed, "found before"),
        ("Broken", evaluation.broken, "found now"),
    ):
        if examples:
            rows = [(e.type, e.original, e.translation, e.mistake or "nothing") for e in examples]
            show_table(["type", "as written", "rewritten", wrong_side], rows, title)
    old, new, nothing = evaluation.before_by_type, evaluation.after_by_type, Score.of(0, 0, 0)
    pairs = [(kind, old.get(kind, nothing), new.get(kind, nothing)) for kind in sorted(old | new)]
    overall = "all" if evaluation.metric == "f1" else "all (accuracy)"

    def cells(before: Score, after: Score) -> list[str]:
        sides = [before, after] if is_adapted else [before]
        return [
            " -> ".join(f"{getattr(side, name):.1f}" for side in sides)
            for name in ("precision", "recall", "f1")
        ]

    show_table(
        ["type", "gold", "precision", "recall", "F1"],
        [
            (kind, before.support, *cells(before, after))
            for kind, before, after in [*pairs, (overall, evaluation.before, evaluation.after)]
        ],
        "Before -> after adaptation" if is_adapted else "The frozen model as it is",
    )
    _show_operating_points(evaluation.operating_points)
    if evaluation.unscored:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in evaluation.unscored.items())
        say(f"Predicted, but not scored: {counts}")


def show_demo(evaluation: "Evaluation", facts: Facts) -> None:
    rows: list[tuple[str, ...]] = []
    for example in facts["examples"]:
        rows.append(("alone", _marked(example["text"], example["before"])))
        rows.append(("adapted", _marked(example["text"], example["after"])))
        rows += [("redacted", example["redacted"]), ()]
    show_table([], rows[:-1], f"\nWhat {facts['frozen_model']} finds in the first texts")
    show_evaluation(replace(evaluation, operating_points=[], unscored={}), facts)


def _marked(text: str, entities: list[dict[str, Any]]) -> str:
    """The text with each entity written as [Paris LOC]."""
    for entity in reversed(entities):
        start, end = entity["start"], entity["end"]
        text = f"{text[:start]}[{text[start:end]} {entity['label']}]{text[end:]}"
    return text


def _show_operating_points(points: list["OperatingPoint"]) -> None:
    rows = [[p.threshold, *(f"{v:.1f}" for v in (p.precision, p.recall, p.leaked))] for p in points]
    if rows:
        show_table(["threshold", "precision", "recall", "% of names leaked"], rows, "By threshold")


def show_ranking(ranking: "Ranking", _: Facts) -> None:
    from dat_spark.reports.models import ranking_cells

    rows = ranking_cells(ranking)
    show_table(list(rows[0]), [list(row.values()) for row in rows])


def show_pairs(summary: dict[str, Any], _: Facts) -> None:
    """The scores of `fetch` on each pair of gene corpora."""
    if "pairs" in summary:
        rows = [*summary["pairs"], summary | {"source": "mean", "target": ""}]
        show_table(
            ["trained on", "run on", "unadapted", "adapted"],
            [
                (r["source"], r["target"], f"{r['f1_before']:.1f}", f"{r['f1_after']:.1f}")
                for r in rows
            ],
            "Entity F1 of the built-in CRF, with the default settings",
        )


def show_divergence(_: "pa.Table | None", facts: Facts) -> None:
    """The measures come from the summary, since a job that crosses a limit returns nothing."""
    from dat_spark.divergence.catalogue import MEASURES

    pairs: dict[tuple[str, str], dict[str, str]] = {}
    for row in facts["measures"]:
        name, values = row["measure"], (row["value"], row["translated"])
        shown = (format(value, MEASURES[name].style) for value in values if value is not None)
        pairs.setdefault((row["source"], row["target"]), {})[name] = " -> ".join(shown)
    names = [name for name in _SHOWN_MEASURES if any(name in cells for cells in pairs.values())]
    lines = [[*pair, *(cells[name] for name in names)] for pair, cells in pairs.items()]
    show_table(["source", "target", *names], lines)
    show_findings(None, facts)
    if changed := facts.get("changed_names"):
        columns = ["target", "spelling", "label", "change", "documents", "documents_before"]
        show_table(columns, ([row[name] for name in columns] for row in changed[:_MOST_NAMES]))


def show_findings(_: object, facts: Facts) -> None:
    if findings := facts.get("findings"):
        columns = ["target", "finding", "group", "description"]
        show_table(columns, ([row[name] for name in columns] for row in findings[:_MOST_CHOICES]))


def show_scores(scores: "pa.Table", facts: Facts) -> None:
    """Each source by itself on each target, and the best mixture that was seen there."""
    count = facts["mixtures"]
    las = scores["las"].to_numpy().reshape(-1, count)
    rows = [[name, *las[:, index]] for index, name in enumerate(facts["sources"])]
    header = ["source", *scores["target"][::count].to_pylist()]
    show_table(header, [*rows, ["best seen", *las.max(axis=1)]], "LAS")


def show_choices(choices: "Choices", _: Facts) -> None:
    names = ["target", "group", "predicted", "low", "high", "mixture", "note"]
    rows = choices.table.select(names)[:_MOST_CHOICES].to_pylist()
    is_cut = len(rows) < len(choices.table)
    title = f"The first {len(rows)} of {len(choices.table):,}" if is_cut else ""
    show_table(names, [[*row.values()] for row in rows], title)


def show_inspection(found: dict[str, Any], _: Facts) -> None:
    if "translation" in found:
        _show_reasons(found)
    else:
        _show_settings(found["model"])
    if "stands_in_for" in found:
        pairs = [
            (source, ", ".join(f"{target} ({plain(share)})" for target, share in targets))
            for source, targets in found["stands_in_for"].items()
        ]
        show_table(["source word", "target words, with P(target | source)"], pairs)
    if patterns := found.get("patterns"):
        show_table(["pattern", "type"], [(row["pattern"], row["type"]) for row in patterns])
    if found.get("control"):
        rules = [list(rule.values()) for rule in found["control"]]
        show_table(["rule", "word", "replacement"], rules, "Control lists")


def _show_reasons(found: dict[str, Any]) -> None:
    rows = [
        (
            row["target"],
            row["source"] + (" *" if row["chosen"] else ""),
            row["score"],
            "\n".join(row["evidence"][:_EVIDENCE_LINES]),
        )
        for row in found["candidates"]
    ]
    title = "Translation: " + " ".join(found["translation"])
    show_table(["word", "candidate (* chosen)", "score", "evidence"], rows, title)
    views = [(view["name"], view["weight"], " ".join(view["tokens"])) for view in found["views"]]
    show_table(["view", "weight", "what the frozen model is shown"], views)
    if spans := found.get("spans"):
        scores = [[s["text"], s["type"], *s["scores"].values(), s["outcome"]] for s in spans]
        show_table(["span", "type", *spans[0]["scores"], "outcome"], scores)


def _show_settings(model: dict[str, Any]) -> None:
    from dat_spark.adaptation.settings import Settings, methods_with

    unused = {name for name in Settings.model_fields if model["method"] not in methods_with(name)}
    about = [(name, value) for name, value in model.items() if name not in unused]
    show_table(["model", ""], [(n, v) for n, v in about if not isinstance(v, list | dict | None)])
