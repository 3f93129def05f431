"""`mixture train`"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from dat_spark._util.progress import report
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.errors import ConfigError
from dat_spark.io.location import PathLike
from dat_spark.mixture.parser.source import (
    FORMAT,
    SourceModel,
    common_shared,
    folder_for,
    load_models,
    model_folders,
    save_models,
)
from dat_spark.mixture.training.self_training import SELF_TRAINING_SENTENCES, self_train
from dat_spark.mixture.training.sources import labelled_sources, train_models
from dat_spark.workflows.mixture.inputs import style_of_models
from dat_spark.workflows.runtime.corpora import Named, named_paths
from dat_spark.workflows.runtime.job import running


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
        old = {} if models is None else _kept_models(models, names, overwrite)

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


def _kept_models(folder: PathLike, names: list[str], overwrite: bool) -> dict[str, SourceModel]:
    """Check that `names` can be saved, and load the other sources."""
    places = model_folders(folder)
    for name in names:
        FORMAT.require_free(places.get(name) or folder_for(folder, name), overwrite)
    if not places.keys() - names:
        return {}
    return {name: model for name, model in load_models(folder).items() if name not in names}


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
