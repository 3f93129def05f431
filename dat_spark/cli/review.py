"""`dat-spark review`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import ModelPath, OptionalTaggers, Overwrite
from dat_spark.errors import ConfigError

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def review(
    job: "CommandJob",
    model: ModelPath,
    output: Annotated[
        str, typer.Option(metavar="PATH", help="The .xlsx or .csv sheet; with --answers, a model.")
    ],
    input: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="The text to ask about. Repeats.")
    ] = None,
    tagger: OptionalTaggers = None,
    questions: Annotated[int, typer.Option(min=1, help="How many to ask.")] = 100,
    answers: Annotated[
        str | None, typer.Option(metavar="FILE", help="A filled sheet, to store in a new model.")
    ] = None,
    types: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="The types to ask about, or to accept.")
    ] = None,
    sentences: Annotated[int, typer.Option(min=1, help="The size of the sample.")] = 20_000,
    overwrite: Overwrite = False,
) -> None:
    """Write a sheet of the phrases that matter most, or store its answers in a model."""
    from dat_spark.workflows.review import review, store_answers

    common = {"output": output, "overwrite": overwrite, "types": types, "job": job}
    if answers is not None and not input:
        store_answers(model, answers, **common)  # type: ignore[arg-type]
    elif answers is None and input and tagger:
        review(model, input, tagger, questions, sentences=sentences, **common)  # type: ignore[arg-type]
    else:
        raise ConfigError("give --input and --tagger to get questions, or --answers to store them")
