"""`mixture score`"""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import NonNegativeInt

from dat_spark._util.progress import report
from dat_spark.errors import ConfigError
from dat_spark.io.location import PathLike
from dat_spark.mixture.parser.mixer import Mixer
from dat_spark.mixture.training import scoring
from dat_spark.mixture.training.sampling import mixtures_to_score
from dat_spark.workflows.mixture.inputs import Models, as_models, named_targets
from dat_spark.workflows.mixture.outputs import require_free_file, save_csv
from dat_spark.workflows.runtime.corpora import Named
from dat_spark.workflows.runtime.job import running


def score_mixtures(
    models: Models,
    target: Named,
    *,
    output: PathLike | None = None,
    mixtures: NonNegativeInt = 1_000,
    seed: NonNegativeInt = 0,
    overwrite: bool = False,
    **options: Any,
) -> pa.Table:
    """Score each source alone, the uniform mixtures and random ones, on some treebanks.

    Args:
        models: The folder of models that `dat-spark mixture train` wrote. In Python, it may be what
            `train_mixture` returned.
        target: A treebank to score on, as PATH or NAME=PATH. In Python, it may also be a corpus, or
            a mapping from names to corpora.
        output: The CSV file to write the scores to.
        mixtures: Draw this many mixtures at random.
        seed: The seed for drawing the mixtures.
        overwrite: Replace a file at `output`.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        `target`, `mixture`, `las`, `uas` and `tagging`. Each target starts with the sources alone.

    Example:
        >>> score_mixtures("models", {"news": "news.test.conllu"}, mixtures=50)  # doctest: +SKIP
    """
    with running("mixture score", options, locals()) as job:
        if mixtures < 0:
            raise ConfigError("--mixtures must be at least 0")
        if output is not None:
            require_free_file(output, overwrite)
        paths, loaded = named_targets(job, target), as_models(models)
        self_trained = np.array([bool(model.teachers) for model in loaded.values()])
        mixer, weights = Mixer(loaded.values()), mixtures_to_score(self_trained, mixtures, seed)
        corpora = {name: job.read(path, "target") for name, path in paths.items()}
        treebanks = {name: corpus.collect() for name, corpus in corpora.items()}
        report(f"Scoring {len(weights):,} mixtures on {len(treebanks)} targets")
        scores = scoring.score_mixtures(next(iter(corpora.values())), mixer, weights, treebanks)
        table = scoring.scores_table(scores, mixer, weights, list(paths))
        if output is not None:
            save_csv(job, table, output, overwrite)
        job.summary |= {"output": output, "mixtures": len(weights), "targets": len(paths)}
        job.summary["sources"] = mixer.names
    return table
