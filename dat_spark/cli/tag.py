"""`dat-spark tag`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.flags import ModelPath, OutputFormatName, Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def tag(
    job: "CommandJob",
    model: ModelPath,
    tagger: Annotated[str, typer.Option(metavar="SPEC", help="The frozen model.")],
    input: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Repeats. By default standard input.")
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="PATH", help="By default standard output, as CoNLL.")
    ] = None,
    output_format: OutputFormatName = None,
    overwrite: Overwrite = False,
) -> Summary:
    """Translate, run the frozen model, and put its labels on the original words."""
    from dataclasses import replace

    from dat_spark.adaptation.tagging import tagged
    from dat_spark.api import load
    from dat_spark.cli.pipes import open_ends, token_columns
    from dat_spark.errors import ConfigError
    from dat_spark.frozen.specs import load_tagger
    from dat_spark.workflows.output import Output

    if (output or output_format) and Output.of(output, output_format, overwrite).format == "txt":
        raise ConfigError("plain text can't hold labels; write .conll, .jsonl or Parquet")
    loaded, frozen = load(model), load_tagger(tagger)
    sentences, place = open_ends(job, input, output, output_format, overwrite, loaded.tokenisation)
    if place.format == "txt":
        place = replace(place, format="conll")
    job.run.set_tag("model_id", loaded.id)
    rows = tagged(sentences, loaded, frozen)
    predicted = ["predicted_heads", "predicted_relations", "predicted_labels"]
    columns = [name for name in predicted if name in rows.schema.names]
    totals = place.write(rows, ["tokens", *token_columns(sentences), *columns])
    share = totals.rewritten / max(totals.tokens, 1)
    return {"output": output, "model_id": loaded.id, **vars(totals), "rewritten_share": share}
