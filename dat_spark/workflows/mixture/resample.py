"""`mixture resample`"""

from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import ConfigError
from dat_spark.io.location import PathLike
from dat_spark.mixture.training.resampling import resampled
from dat_spark.workflows.mixture.inputs import Models, Weights, as_weights, read_sources
from dat_spark.workflows.mixture.outputs import deliver
from dat_spark.workflows.output.rows import open_output
from dat_spark.workflows.runtime.corpora import Named
from dat_spark.workflows.runtime.job import running


def resample(
    weights: Weights,
    *,
    models: Models | None = None,
    source: Named | None = None,
    sentences: PositiveInt | None = None,
    seed: NonNegativeInt = 0,
    output: PathLike | None = None,
    overwrite: bool = False,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Draw a training corpus from the sources, in the proportions of a mixture.

    Args:
        weights: The mixture, as in "news=0.7 web=0.3". In Python, it may be a mapping.
        models: The folder of models that `dat-spark mixture train` wrote. In Python, it may be what
            `train_mixture` returned.
        source: A corpus to draw from, as PATH or NAME=PATH. Give these in place of `models`. In
            Python, it may also be a corpus, or a mapping from names to corpora.
        sentences: Draw this many sentences. By default it is as many as the weighted sources have.
        seed: The seed for drawing the sentences.
        output: The file or folder to write the rows to. In Python, they are returned if there is
            none.
        overwrite: Replace an earlier result at `output`.
        pandas: Return a pandas DataFrame.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        The sentences with `source` and `model_labelled`, or with `output` a summary.

    Example:
        >>> resample({"news": 0.7, "web": 0.3}, models="models")  # doctest: +SKIP
    """
    with running("mixture resample", options, locals()) as job:
        if sentences is not None and sentences < 1:
            raise ConfigError("--sentences must be at least 1")
        job.needs.one_process = True
        corpora, loaded = read_sources(job, models, source)
        place = open_output(job, output, None, overwrite)
        shares = as_weights(weights, list(corpora))
        tables = {name: corpus.collect() for name, corpus in corpora.items()}
        model_labelled = frozenset(name for name, model in loaded.items() if model.teachers)
        drawn = resampled(tables, shares, sentences, model_labelled, seed)
        return deliver(job, LocalDataset.of(drawn), drawn, place, pandas)
