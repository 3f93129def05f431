"""`dat-spark evaluate`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import ModelPath, Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob
    from dat_spark.evaluation.before_after import Evaluation


@job_command
def evaluate(
    job: "CommandJob",
    model: ModelPath,
    input: Annotated[
        list[str], typer.Option(metavar="PATH", help="Labelled target text. Repeats.")
    ],
    tagger: Annotated[str | None, typer.Option(metavar="SPEC", help="The frozen model.")] = None,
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
        job=job,
    )
    if not job.flags.json:
        show_evaluation(evaluation)


def show_evaluation(evaluation: "Evaluation") -> None:
    from dat_spark.cli.terminal import show_table
    from dat_spark.evaluation.scores import Score

    for title, examples in (("Fixed", evaluation.fixed), ("Broken", evaluation.broken)):
        if examples:
            rows = [(e.type, e.original, e.translation) for e in examples]
            show_table(["type", "before", "after"], rows, title)
    old, new, nothing = evaluation.before_by_type, evaluation.after_by_type, Score.of(0, 0, 0)
    pairs = [(kind, old.get(kind, nothing), new.get(kind, nothing)) for kind in sorted(old | new)]
    overall = "all" if evaluation.metric == "f1" else "all (accuracy)"
    show_table(
        ["type", "gold", "precision", "recall", "F1"],
        [
            (
                kind,
                before.support,
                f"{before.precision:.1f} -> {after.precision:.1f}",
                f"{before.recall:.1f} -> {after.recall:.1f}",
                f"{before.f1:.1f} -> {after.f1:.1f}",
            )
            for kind, before, after in [*pairs, (overall, evaluation.before, evaluation.after)]
        ],
        "Before -> after translation",
    )
