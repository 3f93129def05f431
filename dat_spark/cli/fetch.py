"""`dat-spark fetch`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.corpus.downloads import CorpusName

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def fetch(
    job: "CommandJob",
    corpus: Annotated[
        CorpusName,
        typer.Option(help="Three gene corpora, or edited text in a language, to use as a source."),
    ] = "genes",
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where it goes.", show_default="its name")
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A copy of the place that publishes it.")
    ] = None,
    score: Annotated[bool, typer.Option(help="Adapt and score all six pairs of genes.")] = True,
) -> None:
    """Download public gene corpora and reproduce the results on them, or download clean text."""
    from dat_spark.cli.terminal import show_table
    from dat_spark.workflows.fetch import fetch

    summary = fetch(corpus, output=output, mirror=mirror, score=score, job=job)
    if "pairs" in summary and not job.flags.json:
        rows = [*summary["pairs"], summary | {"source": "mean", "target": ""}]
        show_table(
            ["trained on", "run on", "unadapted", "adapted"],
            [
                (r["source"], r["target"], f"{r['f1_before']:.1f}", f"{r['f1_after']:.1f}")
                for r in rows
            ],
            "Entity F1 of the built-in CRF, with the default settings",
        )
