"""`mixture train`, `score` and `resample`, and what all the mixture jobs read and write."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import NonNegativeInt, PositiveInt

from dat_spark._util.arrays import Floats
from dat_spark._util.progress import report
from dat_spark.adaptation.lessons import style_of
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import Style
from dat_spark.errors import ConfigError, OutputError
from dat_spark.io.atomic import protect, require_free, staged
from dat_spark.io.location import Location, PathLike
from dat_spark.mixture import scoring
from dat_spark.mixture.parser.mixer import Mixer
from dat_spark.mixture.parser.source import (
    FORMAT,
    SourceModel,
    common_shared,
    folder_for,
    load_models,
    model_folders,
    save_models,
)
from dat_spark.mixture.training import (
    SELF_TRAINING_SENTENCES,
    labelled_sources,
    self_train,
    source_texts,
    train_models,
)
from dat_spark.mixture.weights import (
    mixtures_to_score,
    parse_weights,
    resampled,
    weights_of,
    weights_text,
)
from dat_spark.reports.spreadsheet import write_csv
from dat_spark.workflows.output.destination import Output
from dat_spark.workflows.runtime.corpora import Corpus, Named, named_paths, returned
from dat_spark.workflows.runtime.job import Job, running

# The folder of `train_mixture`, or what it returned.
Models = PathLike | Mapping[str, SourceModel]
# "news=0.7 web=0.3", a source's name, or a mapping from names to weights.
Weights = str | Mapping[str, float]


def train_mixture(
    models: PathLike | None = None,
    source: Named | None = None,
    *,
    unlabelled: Named | None = None,
    teacher: str | Sequence[str] = (),
    sentences: PositiveInt = SELF_TRAINING_SENTENCES,
    keep_shared: bool = False,
    separate: bool = False,
    seed: NonNegativeInt = 0,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, SourceModel]:
    """Train a tagger and a parser that can be mixed, and add them to a folder of models.

    A shared model is trained on all the treebanks, those in the folder too, and then a correction
    to it for each.

    Args:
        models: The folder of models to add to. In Python, without one the models are only returned.
        source: A treebank to train on, as PATH or NAME=PATH. In Python, it may also be a corpus, or
            a mapping from names to corpora.
        unlabelled: Text with no trees, as PATH or NAME=PATH. The models label it, and it becomes a
            further source.
        teacher: The name of a source that labels that text. By default the three that know most of
            its words do.
        sentences: Take this many sentences of each unlabelled text.
        keep_shared: Only add corrections to the folder's shared model. Its sources stay unchanged.
        separate: Train each treebank by itself, with no shared model.
        seed: The seed for the order in which training visits the sentences.
        overwrite: Replace sources of the same names.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        Every source of the folder, by name.

    Example:
        >>> train_mixture("models", {"news": "news.conllu", "web": "web.conllu"})  # doctest: +SKIP
    """
    with running("mixture train", options, locals()) as job:
        treebanks, texts = named_paths(source, "--source"), named_paths(unlabelled, "--unlabelled")
        names = [*treebanks, *texts]
        if not names:
            raise ConfigError("name a treebank with --source, or text with --unlabelled")
        if both := treebanks.keys() & texts:
            raise ConfigError(f"--source and --unlabelled: two are named {min(both)!r}")
        if keep_shared and separate:
            raise ConfigError("--keep-shared and --separate can't go together")
        if sentences < 1:
            raise ConfigError("--sentences must be at least 1")
        job.expect([*treebanks.values(), *texts.values()])
        old: dict[str, SourceModel] = {}
        if models is not None:
            places = model_folders(models)
            for name in names:
                FORMAT.require_free(places.get(name) or folder_for(models, name), overwrite)
            if kept := places.keys() - names:
                old = {name: model for name, model in load_models(models).items() if name in kept}

        new: dict[str, SourceModel] = {}
        if treebanks:
            corpora = {name: job.read(path, "source") for name, path in treebanks.items()}
            new = _with_treebanks(old, corpora, keep_shared, separate, seed)
        if texts:
            style = style_of_models(old | new)
            corpora = {name: job.read(path, "unlabelled", style) for name, path in texts.items()}
            report(f"Self-training on {', '.join(texts)}")
            teachers = [teacher] if isinstance(teacher, str) else teacher
            new |= self_train(old | new, corpora, sentences, teachers)
            for name in texts:
                report(f"{name} is model-labelled by {', '.join(new[name].teachers)}")
        if models is not None:
            save_models(models, new)
        retrained = sorted(new.keys() - names)
        job.summary |= {"models": models, "trained": len(names), "names": names}
        job.summary |= {"retrained": retrained} if retrained else {}
    return dict(sorted((old | new).items()))


def _with_treebanks(
    old: Mapping[str, SourceModel],
    corpora: Mapping[str, Dataset],
    keep_shared: bool,
    separate: bool,
    seed: int,
) -> dict[str, SourceModel]:
    """The new treebanks' models, and any of the `old` ones that are trained again with them."""
    engine, labelled = next(iter(corpora.values())), labelled_sources(old)
    treebanks = {name: corpus.collect() for name, corpus in corpora.items()}
    if keep_shared:
        if not (shared := common_shared(labelled.values())):
            raise ConfigError("--keep-shared needs --models whose sources have one shared model")
        report(f"Training corrections for {', '.join(treebanks)}")
        return train_models(engine, treebanks, shared=shared, seed=seed)
    if separate or not all(model.shared for model in labelled.values()):
        reason = "" if separate else ", like the sources in the folder"
        report(f"Training separately on {', '.join(treebanks)}{reason}")
        return train_models(engine, treebanks, separate=True, seed=seed)
    treebanks |= {name: model.sentences for name, model in labelled.items()}
    report(f"Training on {', '.join(treebanks)}")
    new = train_models(engine, treebanks, seed=seed)
    for name, model in old.items():
        if model.teachers:
            text = {name: LocalDataset.of(model.sentences)}
            teachers = [teacher for teacher in model.teachers if teacher in treebanks]
            new |= self_train(new, text, len(model.sentences), teachers)
    return new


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
            if Location.of(output).is_folder():
                raise OutputError(f"{output} is a folder; name a file")
            require_free(output, overwrite)
        paths, loaded = named_targets(job, target), as_models(models)
        self_trained = np.array([bool(model.teachers) for model in loaded.values()])
        mixer, weights = Mixer(loaded.values()), mixtures_to_score(self_trained, mixtures, seed)
        corpora = {name: job.read(path, "target") for name, path in paths.items()}
        treebanks = {name: corpus.collect() for name, corpus in corpora.items()}
        report(f"Scoring {len(weights):,} mixtures on {len(treebanks)} targets")
        scores = scoring.score_mixtures(next(iter(corpora.values())), mixer, weights, treebanks)
        texts = [weights_text(each, mixer.names) for each in weights]
        names = {"target": np.repeat(list(paths), len(texts)), "mixture": texts * len(paths)}
        table = pa.table(names | {name: each.ravel().round(4) for name, each in scores.items()})
        if output is not None:
            save_csv(job, table, output, overwrite)
        job.summary |= {"output": output, "mixtures": len(weights), "targets": len(paths)}
        job.summary["sources"] = mixer.names
    return table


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
        place = job.output(output, None, overwrite)
        shares = as_weights(weights, list(corpora))
        tables = {name: corpus.collect() for name, corpus in corpora.items()}
        model_labelled = frozenset(name for name, model in loaded.items() if model.teachers)
        drawn = resampled(tables, shares, sentences, model_labelled, seed)
        return deliver(job, LocalDataset.of(drawn), drawn, place, pandas)


def as_models(models: Models) -> dict[str, SourceModel]:
    if isinstance(models, Mapping):
        return dict(sorted(models.items()))
    protect(model_folders(models).values())
    return load_models(models)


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


def save_csv(job: Job, table: pa.Table, path: PathLike, overwrite: bool) -> None:
    """The run gets it too, unless it names groups, which are values from the user's records."""
    with staged(path, overwrite) as file:
        write_csv(table, file)
        if "group" not in table.column_names or table["group"].null_count == len(table):
            job.run.log_text(file.read_text("utf-8"), Location.of(path).name)


def deliver(job: Job, rows: Dataset, given: Corpus, output: Output | None, pandas: bool) -> Any:
    """The rows, as a DataFrame if one was `given`; or, once they are written, the job's summary."""
    if output is None:
        return returned(rows, given, pandas)
    totals = output.write(
        rows, [name for name in ("tokens", "labels") if name in rows.schema.names]
    )
    job.summary |= {"output": output.path, "sentences": totals.sentences, "tokens": totals.tokens}
    return job.summary
