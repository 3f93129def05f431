"""`dat-spark mixture choose`, `parse` and `resample`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.divergence import GroupBy, MinGroupTokens
from dat_spark.cli.flags import OutputFormatName, Overwrite
from dat_spark.cli.mixture_fitting import Models, OwnModels, OwnSources, Seed

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob

Trees = Annotated[str, typer.Option(metavar="PATH", help="A .conllu file, or any other output.")]

_MIXTURE = "'NAME=WEIGHT ...'"
_SHOWN_ROWS = 40


@job_command
def choose(
    job: "CommandJob",
    predictor: Annotated[str, typer.Option(metavar="DIR", help="What `mixture fit` saved.")],
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="Unlabelled text. Repeats.")
    ],
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="For choices.csv and weights.csv.")
    ] = None,
    weights: Annotated[
        list[str] | None, typer.Option(metavar=_MIXTURE, help="Choose among these only. Repeats.")
    ] = None,
    group_by: GroupBy = None,
    min_group_tokens: MinGroupTokens = 200,
    overwrite: Overwrite = False,
) -> None:
    """Choose the best mixture for new text, and predict its score."""
    from dat_spark.cli.terminal import show_table
    from dat_spark.workflows.mixture.choose import choose_mixture

    choices = choose_mixture(
        predictor,
        target,
        output=output,
        weights=weights or (),
        group_by=group_by,
        min_group_tokens=min_group_tokens,
        overwrite=overwrite,
        job=job,
    )
    if not job.flags.json:
        names = ["target", "group", "predicted", "low", "high", "mixture", "note"]
        rows = choices.table.select(names)[:_SHOWN_ROWS].to_pylist()
        is_cut = len(rows) < len(choices.table)
        title = f"The first {len(rows)} of {len(choices.table):,}" if is_cut else ""
        show_table(names, [[*row.values()] for row in rows], title)


@job_command
def parse(
    job: "CommandJob",
    models: Models,
    input: Annotated[list[str], typer.Option(metavar="PATH", help="Text to parse. Repeats.")],
    output: Trees,
    predictor: Annotated[
        str | None, typer.Option(metavar="DIR", help="It chooses the mixture.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar=_MIXTURE, help="Or you do.")] = None,
    self_train: Annotated[
        bool | None,
        typer.Option(
            help="First adapt the mixture to the input's text.",
            show_default="with a predictor that holds models",
        ),
    ] = None,
    group_by: GroupBy = None,
    min_group_tokens: MinGroupTokens = 200,
    output_format: OutputFormatName = None,
    overwrite: Overwrite = False,
) -> None:
    """Tag and parse text with a mixture of the models."""
    from dat_spark.workflows.mixture.parse import parse

    parse(
        models,
        input,
        predictor=predictor,
        weights=weights,
        self_train=self_train,
        group_by=group_by,
        min_group_tokens=min_group_tokens,
        output=output,
        output_format=output_format,
        overwrite=overwrite,
        job=job,
    )


@job_command
def resample(
    job: "CommandJob",
    weights: Annotated[str, typer.Option(metavar=_MIXTURE, help="As `mixture choose` shows it.")],
    output: Trees,
    models: OwnModels = None,
    source: OwnSources = None,
    sentences: Annotated[
        int | None, typer.Option(min=1, show_default="as many as the weighted sources have")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Draw a training corpus from the sources, in the proportions of a mixture."""
    from dat_spark.workflows.mixture.resample import resample

    resample(
        weights,
        models=models,
        source=source,
        sentences=sentences,
        seed=seed,
        output=output,
        overwrite=overwrite,
        job=job,
    )
