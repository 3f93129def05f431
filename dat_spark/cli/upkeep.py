"""`dat-spark upkeep`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def upkeep(
    job: "CommandJob",
    path: Annotated[
        list[str],
        typer.Option(metavar="DIR", help="A stream's output, a history or profiles. Repeats."),
    ],
    keep_batches: Annotated[
        int, typer.Option(min=0, help="So many of a profile's newest batches stay apart.")
    ] = 30,
) -> None:
    """Compact and vacuum the tables and profiles that scheduled jobs add to."""
    from dat_spark.workflows.upkeep import upkeep

    upkeep(path, keep_batches=keep_batches, job=job)
