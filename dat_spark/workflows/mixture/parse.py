"""`mixture parse`"""

from typing import Any

from pydantic import PositiveInt

from dat_spark._util.progress import report
from dat_spark.divergence.comparison import MIN_GROUP_TOKENS
from dat_spark.divergence.groups import WHOLE
from dat_spark.errors import ConfigError
from dat_spark.io.location import PathLike
from dat_spark.mixture.parser.parsing import parsed
from dat_spark.mixture.predictor.choice import choose
from dat_spark.mixture.predictor.ensemble_predictor import AnyPredictor, EnsemblePredictor
from dat_spark.mixture.training.self_training import SELF_TRAINING_SENTENCES, training_sample
from dat_spark.mixture.weights import place_of
from dat_spark.workflows.mixture.inputs import (
    Models,
    Weights,
    as_models,
    as_predictor,
    as_weights,
    style_of_models,
)
from dat_spark.workflows.mixture.outputs import deliver
from dat_spark.workflows.output.destination import OutputFormat
from dat_spark.workflows.output.rows import open_output
from dat_spark.workflows.runtime.corpora import Corpus
from dat_spark.workflows.runtime.job import running


def parse(
    models: Models,
    corpus: Corpus,
    *,
    predictor: AnyPredictor | PathLike | None = None,
    weights: Weights | None = None,
    self_train: bool | None = None,
    group_by: str | None = None,
    min_group_tokens: PositiveInt = MIN_GROUP_TOKENS,
    output: PathLike | None = None,
    output_format: OutputFormat | None = None,
    overwrite: bool = False,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Tag and parse text with a mixture of the models.

    Args:
        models: The folder of models that `dat-spark mixture train` wrote. In Python, it may be what
            `train_mixture` returned.
        corpus: The files or folders of text to parse. In Python, it may also be an Arrow, pandas or
            Spark table, or a list of lists of words.
        predictor: Choose the mixture with the predictor that `dat-spark mixture fit` saved in this
            folder. In Python, it may be what `fit_predictor` returned.
        weights: Use this mixture, as in "news=0.7 web=0.3", and no predictor. In Python, it may be
            a mapping.
        self_train: First adapt the mixture to a sample of the corpus, without its labels. By
            default it is done with a predictor that holds models.
        group_by: Give each group of documents its own mixture. Name a column, or host, day or
            document.
        min_group_tokens: A group with fewer tokens than this gets the mixture of the whole corpus.
        output: The file or folder to write the rows to. In Python, they are returned if there is
            none.
        output_format: The format to write. By default the ending of `output` decides, and any other
            name gets Parquet.
        overwrite: Replace an earlier result at `output`.
        pandas: Return a pandas DataFrame.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        The sentences with `labels`, `heads`, `relations` and `mixture`, or with `output` a summary.

    Example:
        >>> parse("models", "crawl/", predictor="predictor", output="out.conllu")  # doctest: +SKIP
    """
    with running("mixture parse", options, locals()) as job:
        if (predictor is None) == (weights is None):
            raise ConfigError("give the mixture with either --predictor or --weights")
        if group_by and weights is not None:
            raise ConfigError("--group-by needs --predictor, to choose a mixture for each group")
        place = open_output(job, output, output_format, overwrite)
        job.expect([corpus])
        loaded = as_models(models)
        if predictor is not None:
            chooser, names = as_predictor(predictor), list(loaded)
            if self_train is None:
                self_train = isinstance(chooser, EnsemblePredictor)
            known = (names[place_of(name, names, "model")] for name in chooser.sources.names)
            loaded = {name: loaded[name] for name in known}
            text = job.read(corpus, "input", chooser.tokenisation)
            choices = choose(chooser, {"input": text}, group_by, min_group_tokens)
            groups = choices.table["group"].fill_null(WHOLE).to_pylist()
            by_group = dict(zip(groups, choices.weights, strict=True))
            whole = choices.table.select(["mixture", "predicted", "low", "high", "note"])
            job.summary |= whole.slice(groups.index(WHOLE), 1).to_pylist()[0]
        else:
            by_group = {WHOLE: as_weights(weights or "", list(loaded))}
            text = job.read(corpus, "input", style_of_models(loaded))
        sample = None
        if self_train:
            report("Self-training on the input")
            sample = training_sample(text, SELF_TRAINING_SENTENCES)
        rows = parsed(text, loaded, by_group, group_by, sample)
        return deliver(job, rows, corpus, place, pandas)
