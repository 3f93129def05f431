"""`dat-spark register` and `dat-spark rollback`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command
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
) -> Summary:
    """Add a model to MLflow's registry, once it is shown to load and answer there."""
    from dat_spark.api import load
    from dat_spark.tracking.registry import Alias, parse_reference, register_model

    registered, alias = parse_reference(name)
    loaded = load(model)
    version = register_model(loaded, registered, job.run)
    if alias is not None:
        Alias(registered, alias).promote(version)
    return {"model": f"models:/{registered}/{version}", "alias": alias, "model_id": loaded.id}


@job_command
def rollback(
    job: "CommandJob",
    name: Annotated[str, typer.Option(metavar="NAME@ALIAS", help="The alias to move back.")],
) -> Summary:
    """Point an alias to the version that it had before. Each call goes one step further back."""
    from dat_spark.tracking.registry import Alias

    alias = Alias.parse(name)
    before, after = alias.version(), alias.roll_back()
    job.run.set_tag("alias", str(alias))
    return {"alias": str(alias), "from_version": before, "to_version": after}
