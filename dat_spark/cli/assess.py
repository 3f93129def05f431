"""`dat-spark assess`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.evaluate import show_operating_points
from dat_spark.cli.flags import LabelMapFlag, OptionalModel, Overwrite, Taggers, TypesFlag

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def assess(
    job: "CommandJob",
    input: Annotated[list[str], typer.Option(metavar="PATH", help="The text. Repeats.")],
    tagger: Taggers,
    output: Annotated[
        str, typer.Option(metavar="DIR", help="For the report and the sentences to label.")
    ] = "assessment",
    model: OptionalModel = None,
    gold: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Those sentences, corrected. Repeats.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also give the figures by this column.")
    ] = None,
    sentences: Annotated[int, typer.Option(min=1, help="The size of the sample.")] = 5_000,
    to_label: Annotated[int, typer.Option(min=1, help="Sentences to draw for labelling.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="Of that draw.")] = 0,
    label_map: LabelMapFlag = None,
    types: TypesFlag = None,
    more: Annotated[
        bool, typer.Option("--more", help="With --gold, draw further sentences.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Find out how a frozen model fares on a corpus, with no labels or with a few."""
    from dat_spark.cli.terminal import say, show_table
    from dat_spark.reports.assessment import estimate_rows
    from dat_spark.workflows.assess import assess

    assessment = assess(
        input,
        tagger,
        model,
        gold or None,
        output=output,
        overwrite=overwrite,
        group_by=group_by,
        sentences=sentences,
        to_label=to_label,
        seed=seed,
        label_map=label_map,
        types=types,
        more=more,
        job=job,
    )
    if not job.flags.json and assessment.estimates:
        rows = estimate_rows(assessment)
        show_table(["", "precision", "recall", "F1"], rows, "Estimates, with 95% intervals")
        show_operating_points(assessment.estimates.operating_points)
    if not job.flags.json and assessment.verdict:
        action, command = assessment.verdict.steps[0]
        say(f"{assessment.verdict.finding} {action}{command and ':'} {command}")
