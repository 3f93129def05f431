"""`dat-spark control`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import ModelPath, Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


def _list(help: str) -> Any:
    return typer.Option(metavar="CSV", help=help, rich_help_panel="Control")


Never = Annotated[Path | None, _list("Words never to rewrite, under the header `word`.")]
Force = Annotated[Path | None, _list("Rewrites always to make: `word` and `replacement`.")]
Ban = Annotated[Path | None, _list("Rewrites never to make: `word` and `replacement`.")]
PatternList = Annotated[Path | None, _list("A `pattern` or `phrase`, and its `type`, O or hide.")]


@job_command
def control(
    job: "CommandJob",
    model: ModelPath,
    output: Annotated[str, typer.Option(metavar="DIR", help="Where to save the new model.")],
    never: Never = None,
    force: Force = None,
    ban: Ban = None,
    patterns: PatternList = None,
    overwrite: Overwrite = False,
) -> None:
    """Give a model these control lists in place of its own, without learning it again."""
    from dat_spark.workflows.control import control

    control(
        model,
        output=output,
        never=never,
        force=force,
        ban=ban,
        patterns=patterns,
        overwrite=overwrite,
        job=job,
    )
