"""`dat-spark fetch`"""

from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def fetch(
    job: "CommandJob",
    output: Annotated[str, typer.Option(metavar="DIR", help="Where the corpora go.")] = "genes",
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A copy of the repository that has them.")
    ] = None,
    score: Annotated[bool, typer.Option(help="Adapt and score all six pairs.")] = True,
) -> Summary:
    """Download three public gene corpora, and reproduce the README's table on them."""
    from dat_spark.cli.terminal import say, show_table
    from dat_spark.corpus.genes import ORIGIN, credits, fetch_genes

    folders = fetch_genes(output, mirror or ORIGIN)
    say(credits())
    if not score:
        return {"output": output}
    job.prefer_process()
    pairs = _scored_pairs(job, folders)
    before, after = (fmean(pair[side] for pair in pairs) for side in ("f1_before", "f1_after"))
    if not job.flags.json:
        rows = [(p["source"], p["target"], p["f1_before"], p["f1_after"]) for p in pairs]
        show_table(
            ["trained on", "run on", "unadapted", "translated"],
            [(a, b, f"{c:.1f}", f"{d:.1f}") for a, b, c, d in [*rows, ("mean", "", before, after)]],
            "Entity F1 of the built-in CRF, with the default settings",
        )
    return {"output": output, "f1_before": before, "f1_after": after, "pairs": pairs}


def _scored_pairs(job: "CommandJob", folders: dict[str, Path]) -> list[Summary]:
    from dat_spark import api
    from dat_spark._util.progress import quietly, report
    from dat_spark.frozen.crf import Crf
    from dat_spark.workflows.evaluate import summary_of

    corpora = {name: job.read(str(folder / "a.conll"), name) for name, folder in folders.items()}
    report("Training the built-in CRF on each corpus")
    taggers = {name: Crf.train(corpus.collect()) for name, corpus in corpora.items()}
    pairs = []
    for source, target in permutations(corpora, 2):
        report(f"Adapting {target} to {source}")
        with quietly():
            model = api.learn(corpora[source], corpora[target])
        evaluation = api.evaluate(model, corpora[target], taggers[source])
        pairs.append({"source": source, "target": target} | summary_of(evaluation))
    return pairs
