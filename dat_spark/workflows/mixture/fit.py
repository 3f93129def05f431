"""`mixture fit`"""

import warnings
from collections.abc import Mapping
from typing import Annotated, Any, get_args

import pyarrow as pa
from pydantic import Field

from dat_spark._util.progress import report
from dat_spark.adaptation.styles import style_of
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.options import Style
from dat_spark.divergence.measuring import measure_corpora
from dat_spark.divergence.sources import Sources
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.io.atomic import protect
from dat_spark.io.location import Location, PathLike
from dat_spark.mixture.parser.source import SourceModel, common_shared
from dat_spark.mixture.parser.treebank import ANNOTATIONS
from dat_spark.mixture.predictor.divergence_predictor import (
    FORMAT,
    Predictor,
    require_enough_targets,
)
from dat_spark.mixture.predictor.ensemble_predictor import AnyPredictor, EnsemblePredictor
from dat_spark.mixture.predictor.scores import Scores
from dat_spark.mixture.predictor.selection import SETTINGS, TuningMetric
from dat_spark.mixture.predictor.trials import cross_validation_trials, with_documents
from dat_spark.mixture.training.scoring import METRICS
from dat_spark.workflows.mixture.inputs import Models, named_targets, read_sources
from dat_spark.workflows.runtime.corpora import Named
from dat_spark.workflows.runtime.job import Job, running

_NO_TREES = (
    "the targets have no trees, so the predictor learns only from scores of models that were "
    "trained on their domains, and will overrate a new domain; give the treebanks as --target"
)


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
        table = _read_scores(job, scores, list(corpora), list(paths), score_column)
        names = list(paths if table is None else table.targets)
        require_enough_targets(len(names))
        style = style_of(next(iter(corpora.values())))
        targets = {name: job.read(paths[name], "target", style) for name in names}

        fitted: AnyPredictor
        is_ours = common_shared(loaded.values()) and (table is None or table.is_ours)
        has_trees = all({*ANNOTATIONS} <= {*text.schema.names} for text in targets.values())
        if is_ours and (has_trees or table is None):
            fitted = _cross_validated(loaded, targets, score_column, style)
        elif table is None:
            raise ConfigError("give --scores; only sources with one shared model need none")
        else:
            if is_ours:
                warnings.warn(_NO_TREES, DatSparkWarning, stacklevel=2)
            report("Measuring the targets")
            sources = Sources.of(corpora, perplexity)
            measured = measure_corpora(sources, targets)
            report("Selecting features")
            teachers = {name: model.teachers for name, model in loaded.items() if model.teachers}
            fitted = Predictor.fit(table, sources, measured, teachers, metric, settings, style)
            report(f"Best features: {', '.join(fitted.facts['best_features']) or 'none'}")
        if predictor is not None:
            fitted.save(predictor, overwrite)
            if (place := Location.of(predictor)).is_local:
                job.run.log_artifact(place.uri, "predictor")
        job.summary |= {"predictor": predictor, "margin": fitted.margin} | fitted.facts
    return fitted


def _read_scores(
    job: Job,
    scores: PathLike | pa.Table | None,
    sources: list[str],
    targets: list[str],
    column: str | None,
) -> Scores | None:
    if scores is None:
        return None
    if hasattr(scores, "columns"):
        return Scores.of_table(pa.table(scores), sources, targets, column).compacted()
    protect([scores])
    return Scores.read(scores, sources, targets, column, job.read_options().encoding).compacted()


def _cross_validated(
    models: Mapping[str, SourceModel],
    targets: Mapping[str, Dataset],
    column: str | None,
    style: Style | None,
) -> EnsemblePredictor:
    if (metric := (column or "las").lower()) not in METRICS:
        raise ConfigError(f"--score-column is one of: {', '.join(METRICS)}")
    treebanks = {name: with_documents(name, text.collect()) for name, text in targets.items()}
    report("Scoring the targets' documents")
    trials = cross_validation_trials(next(iter(targets.values())), models, treebanks, metric)
    return EnsemblePredictor.fit(models, treebanks, trials, style)
