"""`dat-spark compare`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.control import Ban, Force, Never
from dat_spark.cli.flags import LabelMapFlag, Overwrite, TypesFlag
from dat_spark.errors import ConfigError

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


def _flag(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@job_command
def compare(
    job: "CommandJob",
    input: Annotated[list[str], _flag("PATH", "Target text, best with gold labels. Repeats.")],
    output: Annotated[str, _flag("DIR", "For the report, and the models of the grid.")],
    model: Annotated[list[str] | None, _flag("[NAME=]DIR", "A saved model. Repeats.")] = None,
    grid: Annotated[
        list[str] | None, _flag("SETTING=A,B", "Learn a model for each combination. Repeats.")
    ] = None,
    source: Annotated[
        list[str] | None, _flag("PATH", "For --grid, the built-in CRF, or text with no labels.")
    ] = None,
    target: Annotated[str | None, _flag("PATH", "For --grid, in place of the input.")] = None,
    tagger: Annotated[
        list[str] | None, _flag("SPEC", "The frozen model. By default a CRF. Repeats.")
    ] = None,
    promote: Annotated[
        str | None, _flag("NAME@ALIAS", "Move this alias to a significantly better model.")
    ] = None,
    significance: Annotated[
        float, typer.Option(min=0, max=1, help="Promotion needs a p-value below this.")
    ] = 0.05,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    overwrite: Overwrite = False,
    never: Never = None,
    force: Force = None,
    ban: Ban = None,
    label_map: LabelMapFlag = None,
    types: TypesFlag = None,
) -> None:
    """Rank models, or a grid of settings, against each other and against no adaptation."""
    from dat_spark.cli.terminal import say, show_table
    from dat_spark.reports.models import LABEL_FREE_NOTICE, ranking_cells
    from dat_spark.workflows.compare import compare

    ranking = compare(
        model,
        input,
        tagger,
        source or None,
        seed,
        grid=_parsed_grid(grid or []),
        target=target,
        output=output,
        promote=promote,
        significance=significance,
        overwrite=overwrite,
        never=never,
        force=force,
        ban=ban,
        label_map=label_map,
        types=types,
        job=job,
    )
    if not job.flags.json:
        rows = ranking_cells(ranking)
        show_table(list(rows[0]), [list(row.values()) for row in rows])
    if ranking.basis == "label-free":
        say(LABEL_FREE_NOTICE)


def _parsed_grid(flags: list[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for flag in flags:
        name, _, values = flag.partition("=")
        if not values.strip():
            raise ConfigError(f"--grid {flag}: write a setting and its values, as in beam=5,25")
        setting = name.strip().lower().replace("-", "_")
        grid.setdefault(setting, []).extend(value.strip() for value in values.split(","))
    return grid
