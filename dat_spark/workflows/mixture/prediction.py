"""The jobs that make or use a predictor: `mixture fit`, `mixture choose` and `mixture parse`."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Annotated, Any, get_args

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from dat_spark._util.progress import report
from dat_spark.adaptation.lessons import style_of
from dat_spark.divergence.comparison import MIN_GROUP_TOKENS
from dat_spark.divergence.measuring import measure_corpora
from dat_spark.divergence.profile import WHOLE, Sources
from dat_spark.errors import ConfigError
from dat_spark.io.atomic import protect, require_free
from dat_spark.io.location import Location, PathLike
from dat_spark.mixture.parser.mixer import Mixer, parsed
from dat_spark.mixture.parser.source import common_shared
from dat_spark.mixture.predictor.choice import Choices, choose
from dat_spark.mixture.predictor.divergence_predictor import (
    FORMAT,
    Predictor,
    require_enough_targets,
)
from dat_spark.mixture.predictor.ensemble_predictor import (
    AnyPredictor,
    EnsemblePredictor,
    load_predictor,
)
from dat_spark.mixture.predictor.regression import SETTINGS, TuningMetric
from dat_spark.mixture.scoring import METRICS, Scores
from dat_spark.mixture.training import SELF_TRAINING_SENTENCES, self_trained, training_sample
from dat_spark.mixture.weights import place_of
from dat_spark.workflows.mixture.models import (
    Models,
    Weights,
    as_models,
    as_weights,
    deliver,
    named_targets,
    read_sources,
    save_csv,
    style_of_models,
)
from dat_spark.workflows.output.destination import OutputFormat
from dat_spark.workflows.runtime.corpora import Corpus, Named, paths_of
from dat_spark.workflows.runtime.job import running


def fit_predictor(
    target: Named,
    scores: PathLike | pa.Table | None = None,
    *,
    models: Models | None = None,
    source: Named | None = None,
    predictor: PathLike | None = None,
    score_column: str | None = None,
    metric: TuningMetric = "all",
    settings: Annotated[int, Field(ge=2)] = SETTINGS,
    perplexity: bool = True,
    overwrite: bool = False,
    **options: Any,
) -> AnyPredictor:
    """Fit a predictor that chooses a mixture for unlabelled text and predicts its score.

    Models with a shared model are cross-validated on the targets' trees; scores of
    `score_mixtures` then only say which targets to use. For any other model, the `scores` are
    regressed on the targets' divergences from the sources.

    Args:
        target: A test set or a scored text, as PATH or NAME=PATH. At least four are needed. In
            Python, it may also be a corpus, or a mapping from names to corpora.
        scores: A CSV file with the columns target and mixture, and a score. In Python, it may be a
            table.
        models: The folder of models that `dat-spark mixture train` wrote. In Python, it may be what
            `train_mixture` returned.
        source: A corpus that your own model was trained on, as PATH or NAME=PATH. Give these in
            place of `models`.
        predictor: The folder to save the predictor in.
        score_column: The column that holds the score. By default it is score, las, accuracy or f1.
        metric: The error by which the regression on divergences selects its features.
        settings: Each search for features tries this many sets of them.
        perplexity: Let the features include the measures of language models.
        overwrite: Replace a predictor that is in that folder.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> fit_predictor(test_sets, models="models", predictor="predictor")  # doctest: +SKIP
    """
    with running("mixture fit", options, locals()) as job:
        if metric not in get_args(TuningMetric):
            raise ConfigError(f"--metric is one of: {', '.join(get_args(TuningMetric))}")
        if predictor is not None:
            FORMAT.require_free(predictor, overwrite)
        paths = named_targets(job, target)
        corpora, loaded = read_sources(job, models, source)
        table, encoding = None, job.read_options().encoding
        if scores is not None:
            protect(paths_of(scores))
            table = Scores.read(scores, list(corpora), list(paths), score_column, encoding)
        names = list(paths if table is None else table.targets)
        require_enough_targets(len(names))
        style = style_of(next(iter(corpora.values())))
        targets = {name: job.read(paths[name], "target", style) for name in names}

        fitted: AnyPredictor
        # Scores of `mixture score` come from a shared model that has seen the targets' domains. A
        # regression on them would overrate a new domain, so these targets must have trees.
        if common_shared(loaded.values()) and (table is None or table.is_ours):
            if (predicted := (score_column or "las").lower()) not in METRICS:
                raise ConfigError(f"--score-column is one of: {', '.join(METRICS)}")
            report("Scoring the targets' documents")
            fitted = EnsemblePredictor.fit(loaded, targets, predicted, style)
        elif table is None:
            raise ConfigError("give --scores; only sources with one shared model need none")
        else:
            report("Measuring the targets")
            sources = Sources.of(corpora, perplexity)
            measured = measure_corpora(sources, targets)
            report("Selecting features")
            teachers = {name: model.teachers for name, model in loaded.items() if model.teachers}
            fitted = Predictor.fit(table, sources, measured, teachers, metric, settings, style)
            report(f"Best features: {', '.join(fitted.facts['best_features']) or 'none'}")
        if predictor is not None:
            fitted.save(predictor, overwrite)
            # A self-trained source is the user's own text, whose words the predictor holds.
            if (place := Location.of(predictor)).is_local and not fitted.self_trained.any():
                job.run.log_artifact(place.uri, "predictor")
        job.summary |= {"predictor": predictor, "margin": fitted.margin} | fitted.facts
    return fitted


def choose_mixture(
    predictor: AnyPredictor | PathLike,
    target: Named,
    *,
    output: PathLike | None = None,
    weights: Weights | Sequence[Weights] = (),
    group_by: str | None = None,
    min_group_tokens: PositiveInt = MIN_GROUP_TOKENS,
    overwrite: bool = False,
    **options: Any,
) -> Choices:
    """Choose the best mixture for unlabelled text, and predict its score.

    Args:
        predictor: The folder that `dat-spark mixture fit` wrote. In Python, it may be what
            `fit_predictor` returned.
        target: The unlabelled text to choose for, as PATH or NAME=PATH. In Python, it may also be a
            corpus, or a mapping from names to corpora.
        output: The folder for choices.csv and weights.csv.
        weights: Choose only among the mixtures that are given, each as in "news=0.7 web=0.3". In
            Python, each may be a mapping.
        group_by: Choose for each group of documents too. Name a column, or host, day or document.
        min_group_tokens: A group with fewer tokens than this gets the figures of its whole target.
        overwrite: Replace the files that are in `output`.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        Its `table` has a row for each target and group, with `mixture`, `predicted`, `low` and
        `high`.

    Example:
        >>> choose_mixture("predictor", "crawl/", group_by="host").table  # doctest: +SKIP
    """
    with running("mixture choose", options, locals()) as job:
        names = () if output is None else ("choices.csv", "weights.csv")
        files = [Location.of(output or "") / name for name in names]
        for file in files:
            require_free(file, overwrite)
        paths, loaded = named_targets(job, target), as_predictor(predictor)
        listed = [weights] if isinstance(weights, str | Mapping) else weights
        given = [as_weights(each, loaded.sources.names) for each in listed]
        texts = {name: job.read(at, "target", loaded.tokenisation) for name, at in paths.items()}
        candidates = np.array(given) if given else None
        choices = choose(loaded, texts, group_by, min_group_tokens, candidates)
        for file, table in zip(files, [choices.table, choices.weights_table()], strict=False):
            save_csv(job, table, file, overwrite)
        wholes = choices.table.filter(choices.table["group"].is_null()).to_pylist()
        job.run.log_metrics({f"predicted/{row['target']}": row["predicted"] for row in wholes})
        job.summary |= {"output": output, "choices": choices.table.to_pylist()}
    return choices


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
        place = job.output(output, output_format, overwrite)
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
        # A source with no weight in any group would only slow the parser down.
        is_used = np.any(list(by_group.values()), axis=0)
        mixer = Mixer(compress(loaded.values(), is_used))
        by_group = {group: own[is_used] for group, own in by_group.items()}
        if self_train and len(sample := training_sample(text, SELF_TRAINING_SENTENCES)):
            report("Self-training on the input")
            mixer = mixer.corrected(self_trained(mixer, by_group[WHOLE], sample, loaded)[1])
        return deliver(job, parsed(text, mixer, by_group, group_by), corpus, place, pandas)


def as_predictor(predictor: AnyPredictor | PathLike) -> AnyPredictor:
    if isinstance(predictor, AnyPredictor):
        return predictor
    protect([Location.of(predictor)])
    return load_predictor(predictor)
