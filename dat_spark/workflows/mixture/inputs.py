"""What several mixture jobs read."""

from collections.abc import Mapping, Sequence

from dat_spark._util.arrays import Floats
from dat_spark.adaptation.styles import style_of
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import Style
from dat_spark.errors import ConfigError
from dat_spark.io.atomic import protect
from dat_spark.io.location import Location, PathLike
from dat_spark.mixture.parser.source import SourceModel, load_models, model_folders
from dat_spark.mixture.predictor.ensemble_predictor import AnyPredictor, load_predictor
from dat_spark.mixture.training.sources import source_texts
from dat_spark.mixture.weights import parse_weights, weights_of
from dat_spark.workflows.runtime.corpora import Named, named_paths
from dat_spark.workflows.runtime.job import Job

# The folder of `train_mixture`, or what it returned.
Models = PathLike | Mapping[str, SourceModel]
# "news=0.7 web=0.3", a source's name, or a mapping from names to weights.
Weights = str | Mapping[str, float]


def as_models(models: Models) -> dict[str, SourceModel]:
    if isinstance(models, Mapping):
        return dict(sorted(models.items()))
    protect(model_folders(models).values())
    return load_models(models)


def as_predictor(predictor: AnyPredictor | PathLike) -> AnyPredictor:
    if isinstance(predictor, AnyPredictor):
        return predictor
    protect([Location.of(predictor)])
    return load_predictor(predictor)


def as_weights(weights: Weights, sources: Sequence[str]) -> Floats:
    if isinstance(weights, str):
        return parse_weights(weights, sources)
    return weights_of(weights.items(), sources)


def named_targets(job: Job, target: Named) -> dict[str, object]:
    if not (targets := named_paths(target, "--target")):
        raise ConfigError("name at least one --target")
    job.expect(targets.values())
    return targets


def read_sources(
    job: Job, models: Models | None, source: Named | None
) -> tuple[dict[str, Dataset], dict[str, SourceModel]]:
    """The sources' corpora, and their models if they are given as models."""
    paths = named_paths(source, "--source")
    if (models is None) != bool(paths):
        raise ConfigError("name the sources with either --models or --source")
    if models is not None:
        loaded = as_models(models)
        return source_texts(loaded), loaded
    job.expect(paths.values())
    return {name: job.read(path, "source") for name, path in paths.items()}, {}


def style_of_models(models: Mapping[str, SourceModel]) -> Style | None:
    return next((style_of(LocalDataset.of(model.sentences)) for model in models.values()), None)
