"""`mixture resample`"""

from typing import Any

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import ConfigError
from dat_spark.io.location import PathLike
from dat_spark.mixture.training.resampling import resampled
from dat_spark.workflows.mixture.inputs import Models, Weights, as_weights, read_sources
from dat_spark.workflows.mixture.outputs import deliver
from dat_spark.workflows.output.rows import open_output
from dat_spark.workflows.runtime.job import running
from dat_spark.workflows.runtime.named import Named


def resample(
    weights: Weights,
    *,
    models: Models | None = None,
    source: Named | None = None,
    sentences: int | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    overwrite: bool = False,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Draw a training corpus from the sources, in the proportions of a mixture.

    Args:
        weights: The mixture, like "news=0.7 web=0.3" or as a mapping.
        models: The folder of `train_mixture`, or what it returned.
        source: In place of `models`, a mapping from names to corpora, or "NAME=PATH" texts.
        sentences: How many to draw; by default as many as the weighted sources have.
        seed: Of the draw.
        output: A file or folder to write the rows to, in place of returning them.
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
