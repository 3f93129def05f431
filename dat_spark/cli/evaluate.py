"""`dat-spark evaluate`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import LabelMapFlag, OptionalModel, OptionalTaggers, Overwrite, TypesFlag

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob
    from dat_spark.evaluation.metrics.before_after import Evaluation
    from dat_spark.evaluation.metrics.operating_points import OperatingPoint


@job_command
def evaluate(
    job: "CommandJob",
    *,
    model: OptionalModel = None,
    input: Annotated[
        list[str], typer.Option(metavar="PATH", help="Labelled target text. Repeats.")
    ],
    tagger: OptionalTaggers = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="With no --tagger, train the built-in CRF on this."),
    ] = None,
    save_tagger: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep that CRF, for use as --tagger.")
    ] = None,
    overwrite: Overwrite = False,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    examples: Annotated[int, typer.Option(min=0, help="Of what was fixed and broken.")] = 5,
    label_map: LabelMapFlag = None,
    types: TypesFlag = None,
) -> None:
    """Score a frozen model on labelled text, with and without adaptation."""
    from dat_spark.workflows.evaluate import evaluate

    evaluation = evaluate(
        model,
        input,
        tagger,
        seed,
        source=source or None,
        save_tagger=save_tagger,
        overwrite=overwrite,
        examples=examples,
        label_map=label_map,
        types=types,
        job=job,
    )
    if not job.flags.json:
        show_evaluation(evaluation, is_adapted=model is not None)


def show_evaluation(evaluation: "Evaluation", is_adapted: bool = True) -> None:
    from dat_spark.cli.terminal import say, show_table
    from dat_spark.evaluation.metrics.scores import Score

    for title, examples in (("Fixed", evaluation.fixed), ("Broken", evaluation.broken)):
        if examples:
            rows = [(e.type, e.original, e.translation) for e in examples]
            show_table(["type", "before", "after"], rows, title)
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
    show_operating_points(evaluation.operating_points)
    if evaluation.unscored:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in evaluation.unscored.items())
        say(f"Predicted, but not scored: {counts}")


def show_operating_points(points: list["OperatingPoint"]) -> None:
    from dat_spark.cli.terminal import show_table

    rows = [[p.threshold, *(f"{v:.1f}" for v in (p.precision, p.recall, p.leaked))] for p in points]
    if rows:
        show_table(["threshold", "precision", "recall", "% of names leaked"], rows, "By threshold")
