"""`dat-spark mixture train`, `score` and `fit`"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.divergence import Perplexity
from dat_spark.cli.flags import Overwrite
from dat_spark.errors import ConfigError
from dat_spark.workflows.named import folder_of, named_paths

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob
    from dat_spark.corpus.dataset import Dataset

Models = Annotated[str, typer.Option(metavar="DIR", help="The folder of mixable models.")]
OwnModels = Annotated[str | None, typer.Option(metavar="DIR", help="Its models are the sources.")]
OwnSources = Annotated[
    list[str] | None, typer.Option(metavar="NAME=PATH", help="Or your own corpora. Repeats.")
]
Seed = Annotated[int, typer.Option(min=0)]


@job_command
def train(
    job: "CommandJob",
    models: Models,
    source: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="A treebank. Repeats.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="Text to self-train on. Repeats.")
    ] = None,
    teacher: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Labels it. Repeats.", show_default="the 3 nearest"),
    ] = None,
    sentences: Annotated[int, typer.Option(min=1, help="Taken of each unlabelled text.")] = 5_000,
    overwrite: Overwrite = False,
) -> Summary:
    """Train a tagger and a parser for each corpus, and add them to a folder of models."""
    from dat_spark._util.progress import report
    from dat_spark.adaptation.styles import style_of
    from dat_spark.mixture.models.source import FORMAT, load_models
    from dat_spark.mixture.training import self_train, source_texts, train_models

    paths = named_paths([*(source or []), *(unlabelled or [])], "--source and --unlabelled")
    if not paths:
        raise ConfigError("name a treebank with --source, or text with --unlabelled")
    labelled = named_paths(source or [], "--source")
    for name in paths:
        FORMAT.require_free(folder_of(models, name), overwrite)
    job.expect(paths.values())

    if labelled:
        corpora = {name: job.read(path, "source") for name, path in labelled.items()}
        report(f"Training on {', '.join(corpora)}")
        treebanks = {name: corpus.collect() for name, corpus in corpora.items()}
        for name, model in train_models(next(iter(corpora.values())), treebanks).items():
            model.save(folder_of(models, name), overwrite)
    if unlabelled:
        known = {
            name: m
            for name, m in load_models(models).items()
            if name in labelled or name not in paths
        }
        style = next(map(style_of, source_texts(known).values()), None)
        texts = {
            n: job.read(path, "unlabelled", style) for n, path in paths.items() if n not in labelled
        }
        report(f"Self-training on {', '.join(texts)}")
        for name, model in self_train(known, texts, sentences, teacher or []).items():
            model.save(folder_of(models, name), overwrite)
            report(f"{name} is model-labelled by {', '.join(model.teachers)}")
    return {"models": models, "trained": len(paths), "names": list(paths)}


@job_command
def score(
    job: "CommandJob",
    models: Models,
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="A treebank to score on. Repeats.")
    ],
    output: Annotated[str, typer.Option(metavar="FILE", help="The scores, as CSV.")],
    mixtures: Annotated[int, typer.Option(min=0, help="How many to sample.")] = 1_000,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> Summary:
    """Sample mixtures of the models, and score each on each target."""
    import numpy as np

    from dat_spark._util.progress import report
    from dat_spark.cli.terminal import show_table
    from dat_spark.io.atomic import local_path, staged
    from dat_spark.mixture.models.mixer import Mixer
    from dat_spark.mixture.models.source import load_models
    from dat_spark.mixture.sampling import mixtures_to_score
    from dat_spark.mixture.scoring import score_mixtures, scores_table
    from dat_spark.reports.spreadsheet import write_csv

    paths = named_paths(target, "--target")
    require_free_file(output, overwrite)
    job.expect(paths.values())
    loaded = load_models(models)
    mixer = Mixer(loaded.values())
    weights = mixtures_to_score(
        np.array([bool(m.teachers) for m in loaded.values()]), mixtures, seed
    )
    corpora = {name: job.read(path, "target") for name, path in paths.items()}
    treebanks = {name: corpus.collect() for name, corpus in corpora.items()}
    report(f"Scoring {len(weights):,} mixtures on {len(treebanks)} targets")
    scores = score_mixtures(next(iter(corpora.values())), mixer, weights, treebanks)
    with staged(output, overwrite) as file:
        write_csv(scores_table(scores, mixer, weights, list(paths)), file)
    job.run.log_artifact(local_path(output))
    if not job.flags.json:
        alone = [[name, *scores["las"][:, index]] for index, name in enumerate(loaded)]
        show_table(["source", *paths], [*alone, ["best seen", *scores["las"].max(axis=1)]], "LAS")
    return {"output": output, "mixtures": len(weights), "targets": len(paths)}


@job_command
def fit(
    job: "CommandJob",
    scores: Annotated[str, typer.Option(metavar="FILE", help="CSV: target, mixture, score.")],
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="The text of a scored target. Repeats.")
    ],
    predictor: Annotated[str, typer.Option(metavar="DIR", help="Where to save it.")],
    models: OwnModels = None,
    source: OwnSources = None,
    score_column: Annotated[
        str | None, typer.Option(metavar="NAME", show_default="score, las, accuracy or f1")
    ] = None,
    metric: Annotated[
        Literal["all", "squared_error", "modified_error", "oracle_loss"],
        typer.Option(help="What the features are selected by."),
    ] = "all",
    settings: Annotated[int, typer.Option(min=2, help="Sets of features a search tries.")] = 500,
    perplexity: Perplexity = True,
    overwrite: Overwrite = False,
) -> Summary:
    """Fit a predictor of accuracy on scores: those of `mixture score`, or your own model's."""
    from dat_spark._util.progress import report
    from dat_spark.adaptation.styles import style_of
    from dat_spark.divergence.measuring import measure_corpora
    from dat_spark.divergence.sources import Sources
    from dat_spark.io.atomic import local_path
    from dat_spark.mixture.predictor import FORMAT, Predictor, require_enough_targets
    from dat_spark.mixture.scores import Scores

    paths = named_paths(target, "--target")
    FORMAT.require_free(predictor, overwrite)
    job.expect(paths.values())
    corpora, teachers = read_sources(job, models, source)
    table = Scores.read(
        scores, list(corpora), list(paths), score_column, job.read_options().encoding
    )
    require_enough_targets(table)
    style = style_of(next(iter(corpora.values())))
    targets = {name: job.read(path, "target", style) for name, path in paths.items()}
    report("Measuring the targets")
    sources = Sources.of(corpora, perplexity)
    measured = measure_corpora(sources, targets)
    report("Selecting features")
    fitted = Predictor.fit(table, sources, measured, teachers, metric, settings, style)
    fitted.save(predictor, overwrite)
    job.run.log_artifact(local_path(predictor), "predictor")
    report(f"Best features: {', '.join(fitted.facts['best_features']) or 'none'}")
    return {"predictor": predictor, "margin": fitted.margin} | fitted.facts


def read_sources(
    job: "CommandJob", models: str | None, source: list[str] | None
) -> tuple[dict[str, "Dataset"], dict[str, tuple[str, ...]]]:
    """The sources' corpora, and the teachers of those that are model-labelled."""
    from dat_spark.mixture.models.source import load_models
    from dat_spark.mixture.training import source_texts

    if bool(models) == bool(source):
        raise ConfigError("name the sources with either --models or --source")
    if models:
        loaded = load_models(models)
        return source_texts(loaded), {n: m.teachers for n, m in loaded.items() if m.teachers}
    paths = named_paths(source or [], "--source")
    job.expect(paths.values())
    return {name: job.read(path, "source") for name, path in paths.items()}, {}


def require_free_file(path: str, overwrite: bool) -> None:
    from dat_spark.errors import OutputError
    from dat_spark.io.atomic import local_path, require_free

    if local_path(path).is_dir():
        raise OutputError(f"{path} is a folder; name a file")
    require_free(path, overwrite)
