"""`dat-spark learn`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.control import Ban, Force, Never, PatternList
from dat_spark.cli.flags import LabelMapFlag, OptionalTaggers, Overwrite
from dat_spark.cli.settings import setting_flags

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@partial(job_command, more_flags=setting_flags())
def learn(
    job: "CommandJob",
    *,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Text like the model's training data. Repeats."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="PATH", help="The new domain. With none, adapt online.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="DIR", help="Where to save the model.")],
    tagger: OptionalTaggers = None,
    language_model: Annotated[
        Path | None, typer.Option(help="An ARPA file to use in place of the source's own model.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Where EM keeps its progress.", show_default="by the model")
    ] = None,
    overwrite: Overwrite = False,
    never: Never = None,
    force: Force = None,
    ban: Ban = None,
    answers: Annotated[
        str | None, typer.Option(metavar="PATH", help="A filled review sheet, or an earlier model.")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="GOLD", help="Choose the safest settings on these labels.")
    ] = None,
    label_map: LabelMapFlag = None,
    labelled: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Correct labels to learn from. Repeats."),
    ] = None,
    patterns: PatternList = None,
    budget: Annotated[
        float | None,
        typer.Option(help="The share of tokens for the frozen model. A student answers the rest."),
    ] = None,
    **settings: Any,
) -> None:
    """Learn how to rewrite a target domain so that a frozen model understands it."""
    from dat_spark.workflows.learn import learn

    learn(
        source or None,
        target,
        tagger=tagger,
        language_model=language_model,
        checkpoint=checkpoint,
        model=model,
        overwrite=overwrite,
        never=never,
        force=force,
        ban=ban,
        answers=answers,
        check=check,
        label_map=label_map,
        labelled=labelled or None,
        patterns=patterns,
        budget=budget,
        job=job,
        **settings,
    )
