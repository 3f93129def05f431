"""`demo`"""

import tempfile
from pathlib import Path
from typing import Any

from dat_spark._util.progress import report
from dat_spark.adaptation.model import FORMAT
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.evaluation.metrics.before_after import Evaluation
from dat_spark.frozen.crf import Crf
from dat_spark.io.location import PathLike
from dat_spark.synthetic import synthetic_corpus
from dat_spark.workflows.evaluate import evaluate, summary_of
from dat_spark.workflows.learn import learn
from dat_spark.workflows.output.destination import Output
from dat_spark.workflows.runtime.job import running


def demo(keep: PathLike | None = None, overwrite: bool = False, **options: Any) -> Evaluation:
    """Learn, translate and score on a small synthetic example.

    Args:
        keep: Keep the corpora and the model in this folder.
        overwrite: Replace the files of an earlier demo in that folder.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> demo().gain.value  # doctest: +SKIP
    """
    with running("demo", options, locals()) as job, tempfile.TemporaryDirectory() as scratch:
        report("This example is synthetic: two made-up domains that name their genes differently")
        folder = Path(keep or scratch)
        FORMAT.require_free(folder / "model", overwrite)
        corpora = {
            "source": synthetic_corpus("source", rare_tissues=200),
            "target": synthetic_corpus("target"),
        }
        for name, corpus in corpora.items():
            output = Output.of(str(folder / f"{name}.conll"), None, overwrite)
            output.write(LocalDataset.of(corpus), ["tokens", "labels"])
        source, target = (job.read(str(folder / f"{name}.conll"), name) for name in corpora)
        report("Learning a translation from the target's words, without its labels")
        model = learn(source, target)
        model.save(folder / "model", overwrite)
        report("Training a tagger on the source, and running it before and after translation")
        evaluation = evaluate(model, target, Crf.train(corpora["source"]))
        job.summary |= {"data": "synthetic"} | summary_of(evaluation)
    return evaluation
