"""Train a shared model on all the treebanks, and then a correction to it for each."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.schema import conformed
from dat_spark.io.stored import content_id
from dat_spark.mixture.parser.learning import Schedule, train_parameters
from dat_spark.mixture.parser.source import (
    PARAMETERS,
    PARTS,
    TREEBANK,
    Matrices,
    SharedModel,
    SourceModel,
    check_treebank,
    labels_in,
    scaled,
)

WHOLE_MODEL = Schedule(epochs=6, rate=0.045)
# The shared model nearly fits its treebanks already, so a correction aims at a wider margin.
CORRECTION = Schedule(epochs=6, rate=0.015, margin=1.15, initial_squares=4)
CORRECTION_SCALE = 2.0
"""Corrections mostly cancel in a mixture, so each is stored multiplied by this."""

_OF_TASKS = PARAMETERS.append(pa.field("task", pa.int64()))


# A treebank, and the parts to train on it.
_Task = tuple[pa.Table, Sequence[str]]


def train_models(
    engine: Dataset,
    treebanks: Mapping[str, pa.Table],
    *,
    shared: SharedModel | None = None,
    separate: bool = False,
    seed: int = 0,
) -> dict[str, SourceModel]:
    """A model for each treebank.

    Args:
        engine: Any dataset of the engine that is to run the tasks.
        treebanks: By name.
        shared: A shared model to correct, in place of training one.
        separate: Train each treebank from nothing, with no shared model.
        seed: Of the order in which sentences are visited.
    """
    for name, treebank in treebanks.items():
        check_treebank(name, treebank)
    corpora = {name: conformed(treebanks[name], TREEBANK) for name in sorted(treebanks)}
    tasks: list[_Task] = [(corpus, PARTS) for corpus in corpora.values()]
    if not separate:
        shared = shared or _shared_model(engine, corpora, seed)
    if shared is None:
        learned = _trained(engine, tasks, None, seed)
    elif shared.sources == tuple(corpora) and len(corpora) == 1:
        learned = [PARAMETERS.empty_table()]
    else:
        learned = [scaled(each, CORRECTION_SCALE) for each in _trained(engine, tasks, shared, seed)]
    own = dict(zip(corpora, learned, strict=True))
    return {name: SourceModel(name, corpora[name], own[name], (), shared) for name in treebanks}


def retrained_without(
    engine: Dataset, models: Mapping[str, SourceModel], left_out: Collection[str], seed: int = 0
) -> dict[str, SourceModel]:
    """The other labelled sources, with a shared model that has seen none of those left out."""
    kept = {name: model for name, model in labelled_sources(models).items() if name not in left_out}
    return train_models(engine, {name: model.sentences for name, model in kept.items()}, seed=seed)


def labelled_sources(models: Mapping[str, SourceModel]) -> dict[str, SourceModel]:
    """Those that are not self-trained."""
    return {name: model for name, model in models.items() if not model.teachers}


def source_texts(models: Mapping[str, SourceModel]) -> dict[str, Dataset]:
    return {name: LocalDataset.of(model.sentences) for name, model in models.items()}


def _shared_model(engine: Dataset, corpora: Mapping[str, pa.Table], seed: int) -> SharedModel:
    together, names = pa.concat_tables(corpora.values()), tuple(corpora)
    parts = pa.concat_tables(_trained(engine, [(together, [part]) for part in PARTS], None, seed))
    return SharedModel(content_id({"sources": names}, {"parameters": parts}), names, parts)


def _trained(
    engine: Dataset, tasks: list[_Task], shared: SharedModel | None, seed: int
) -> list[pa.Table]:
    """For each task a correction to the shared model, or with none a whole model."""
    numbers = engine.distribute(pa.table({"task": np.arange(len(tasks))}), len(tasks))
    rows = numbers.map(partial(_train, engine.share((tasks, shared)), seed), _OF_TASKS).collect()
    return [rows.filter(pc.field("task") == n).drop_columns("task") for n in range(len(tasks))]


def _train(
    work: Shared[tuple[list[_Task], SharedModel | None]], seed: int, numbers: pa.Table
) -> pa.Table:
    (tasks, shared), results = work(), []
    # Every correction has a column for each label of all the treebanks.
    start = shared and _start(shared.parameters, [treebank for treebank, _ in tasks])
    schedule = CORRECTION if shared else WHOLE_MODEL
    for number in numbers["task"].to_pylist():
        treebank, parts = tasks[number]
        own = start or _start(PARAMETERS.empty_table(), [treebank])
        learned = train_parameters(treebank, own, schedule, seed, parts)
        results.append(learned.append_column("task", pa.repeat(number, len(learned))))
    return pa.concat_tables(results)


def _start(parameters: pa.Table, treebanks: list[pa.Table]) -> Matrices:
    return Matrices.of(parameters, *labels_in(treebanks, [parameters]))
