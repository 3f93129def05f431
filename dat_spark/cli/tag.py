"""`dat-spark tag`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import (
    ModelPath,
    OutputFormatName,
    Overwrite,
    ProseOnly,
    Taggers,
    ThresholdFlag,
)

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def tag(
    job: "CommandJob",
    model: ModelPath,
    tagger: Taggers,
    input: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Repeats. By default standard input.")
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="PATH", help="By default standard output, as CoNLL.")
    ] = None,
    output_format: OutputFormatName = None,
    overwrite: Overwrite = False,
    entities: Annotated[
        bool, typer.Option("--entities", help="Write a row for each entity, not each sentence.")
    ] = False,
    documents: Annotated[
        bool, typer.Option("--documents", help="Write a row for each document.")
    ] = False,
    threshold: ThresholdFlag = None,
    prose_only: ProseOnly = False,
) -> None:
    """Rewrite text, run the frozen model, and put its labels on the original words."""
    from dat_spark.workflows.output.rows import Standard
    from dat_spark.workflows.tag import tag

    tag(
        model,
        input or Standard.INPUT,
        tagger,
        output=output or Standard.OUTPUT,
        output_format=output_format,
        overwrite=overwrite,
        entities=entities,
        threshold=threshold,
        documents=documents,
        prose_only=prose_only,
        job=job,
    )
