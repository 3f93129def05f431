"""`dat-spark translate`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import ModelPath, OutputFormatName, Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def translate(
    job: "CommandJob",
    model: ModelPath,
    input: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Repeats. By default standard input.")
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="PATH", help="By default standard output.")
    ] = None,
    output_format: OutputFormatName = None,
    overwrite: Overwrite = False,
) -> None:
    """Rewrite text in the source's words, one token for one token."""
    from dat_spark.workflows.output.rows import Standard
    from dat_spark.workflows.translate import translate

    translate(
        model,
        input or Standard.INPUT,
        output=output or Standard.OUTPUT,
        output_format=output_format,
        overwrite=overwrite,
        job=job,
    )
