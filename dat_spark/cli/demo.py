"""`dat-spark demo`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.flags import Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def demo(
    job: "CommandJob",
    keep: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep the corpora and the model here.")
    ] = None,
    overwrite: Overwrite = False,
) -> Summary:
    """Learn on Spark, translate and score, on a small synthetic example."""
    import tempfile
    from pathlib import Path

    from dat_spark import api
    from dat_spark._util.progress import report
    from dat_spark.adaptation.model import FORMAT
    from dat_spark.cli.evaluate import show_evaluation
    from dat_spark.corpus.dataset import LocalDataset
    from dat_spark.frozen.crf import Crf
    from dat_spark.synthetic import synthetic_corpus
    from dat_spark.workflows.evaluate import summary_of
    from dat_spark.workflows.output import Output

    report("This example is synthetic: two made-up domains that name their genes differently")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(keep or scratch)
        FORMAT.require_free(folder / "model", overwrite)
        corpora = {"source": synthetic_corpus("source"), "target": synthetic_corpus("target")}
        for name, corpus in corpora.items():
            output = Output.of(str(folder / f"{name}.conll"), None, overwrite)
            output.write(LocalDataset.of(corpus), ["tokens", "labels"])
        source, target = (job.read(str(folder / f"{name}.conll"), name) for name in corpora)
        report("Learning a translation from the target's words, without its labels")
        model = api.learn(source, target)
        model.save(folder / "model", overwrite)
        report("Training a tagger on the source, and running it before and after translation")
        evaluation = api.evaluate(model, target, Crf.train(corpora["source"]))
    if not job.flags.json:
        show_evaluation(evaluation)
    return {"data": "synthetic"} | summary_of(evaluation)
