"""`dat-spark redact`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import ModelPath, OutputFormatName, Overwrite, ReplacementFlag, Taggers

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def redact(
    job: "CommandJob",
    model: ModelPath,
    tagger: Taggers,
    input: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Repeats. By default standard input.")
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="PATH", help="By default standard output, as JSON Lines.")
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE", help="To hide.", show_default="persons, and the patterns'"),
    ] = None,
    replacement: ReplacementFlag = "type",
    recall: Annotated[
        float | None, typer.Option(help="The share of names to hide, with 95% confidence.")
    ] = None,
    labelled: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Correct labels, for --recall.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The score from which a word is hidden.")
    ] = None,
    output_format: OutputFormatName = None,
    overwrite: Overwrite = False,
) -> None:
    """Replace the names in documents. Some will still show, so this is no anonymisation."""
    from dat_spark.workflows.output.rows import Standard
    from dat_spark.workflows.redact import redact

    redact(
        model,
        input or Standard.INPUT,
        tagger,
        types or None,
        recall,
        labelled=labelled or None,
        replacement=replacement,
        threshold=threshold,
        output=output or Standard.OUTPUT,
        output_format=output_format,
        overwrite=overwrite,
        job=job,
    )
