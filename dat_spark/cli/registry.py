"""`dat-spark register` and `dat-spark rollback`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import ModelPath

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def register(
    job: "CommandJob",
    model: ModelPath,
    name: Annotated[
        str, typer.Option(metavar="NAME[@ALIAS]", help="In the registry. An alias is moved to it.")
    ],
    tagger: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="Log it too, to serve entities. Repeats."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why the alias is moved.")
    ] = None,
) -> None:
    """Add a model to MLflow's registry, once it is shown to load and answer there."""
    from dat_spark.workflows.registry import register

    register(model, name, tagger=tagger, reason=reason, job=job)


@job_command
def rollback(
    job: "CommandJob",
    name: Annotated[str, typer.Option(metavar="NAME@ALIAS", help="The alias to move back.")],
) -> None:
    """Point an alias to the version that it had before. Each call goes one step further back."""
    from dat_spark.workflows.registry import rollback

    rollback(name, job=job)
