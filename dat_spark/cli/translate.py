"""`dat-spark translate`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command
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
) -> Summary:
    """Rewrite text in the source's words, one token for one token."""
    from dat_spark.adaptation.translating import translated
    from dat_spark.api import load
    from dat_spark.cli.pipes import open_ends, token_columns

    loaded = load(model)
    sentences, place = open_ends(job, input, output, output_format, overwrite, loaded.tokenisation)
    job.run.set_tag("model_id", loaded.id)
    totals = place.write(translated(sentences, loaded), ["translation", *token_columns(sentences)])
    share = totals.rewritten / max(totals.tokens, 1)
    return {"output": output, "model_id": loaded.id, **vars(totals), "rewritten_share": share}
