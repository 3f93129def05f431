"""Train a shared model on all the treebanks, and then a correction to it for each."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.schema import conformed
from dat_spark.mixture.parser.fitting import Schedule, train_parameters
from dat_spark.mixture.parser.parameters import PARAMETERS, PARTS, Matrices, scaled
from dat_spark.mixture.parser.source import SharedModel, SourceModel
from dat_spark.mixture.parser.treebank import TREEBANK, check_treebank

WHOLE_MODEL = Schedule(epochs=6, rate=0.045)
# The shared model nearly fits its treebanks already, so a correction aims at a wider margin.
CORRECTION = Schedule(epochs=6, rate=0.015, margin=1.15, initial_squares=4)
CORRECTION_SCALE = 2.0
"""Corrections mostly cancel in a mixture, so each is stored multiplied by this."""

_OF_TASKS = PARAMETERS.append(pa.field("task", pa.int64()))


class _Task(NamedTuple):
    treebank: pa.Table
    parts: Sequence[str] = PARTS


def train_models(
    engine: Dataset,
    treebanks: Mapping[str, pa.Table],
    teachers: Mapping[str, tuple[str, ...]] | None = None,
    *,
    shared: SharedModel | None = None,
    separate: bool = False,
    seed: int = 0,
) -> dict[str, SourceModel]:
    """A model for each treebank.

    Args:
        engine: Any dataset of the engine that is to run the tasks.
        treebanks: By name.
        teachers: Who labelled those that are model-labelled.
        shared: A shared model to correct, in place of training one.
        separate: Train each treebank from nothing, with no shared model.
        seed: Of the order in which sentences are visited.
    """
    for name, treebank in treebanks.items():
        check_treebank(name, treebank)
    corpora = {name: conformed(treebanks[name], TREEBANK) for name in sorted(treebanks)}
    tasks = [_Task(corpus) for corpus in corpora.values()]
    if separate:
        shared, corrections = None, _trained(engine, tasks, None, WHOLE_MODEL, seed)
    else:
        shared = shared or _shared_model(engine, corpora, seed)
        if shared.sources == tuple(corpora) and len(corpora) == 1:
            corrections = [PARAMETERS.empty_table()]
        else:
            learned = _trained(engine, tasks, shared, CORRECTION, seed)
            corrections = [scaled(correction, CORRECTION_SCALE) for correction in learned]
    parameters = dict(zip(corpora, corrections, strict=True))
    return {
        name: SourceModel(
            name, corpora[name], parameters[name], (teachers or {}).get(name, ()), shared
        )
        for name in treebanks
    }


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
    together = pa.concat_tables(corpora.values())
    parts = _trained(engine, [_Task(together, [part]) for part in PARTS], None, WHOLE_MODEL, seed)
    return SharedModel.of(corpora, pa.concat_tables(parts))


def _trained(
    engine: Dataset, tasks: list[_Task], start: SharedModel | None, schedule: Schedule, seed: int
) -> list[pa.Table]:
    numbers = engine.distribute(pa.table({"task": np.arange(len(tasks))}), len(tasks))
    step = partial(_train, engine.share((tasks, start)), schedule, seed)
    rows = numbers.map(step, _OF_TASKS).collect()
    # Rows come in the order of their tasks.
    bounds = np.searchsorted(rows["task"].to_numpy(), np.arange(len(tasks) + 1))
    return [rows[bounds[i] : bounds[i + 1]].select(PARAMETERS.names) for i in range(len(tasks))]


def _train(
    work: Shared[tuple[list[_Task], SharedModel | None]],
    schedule: Schedule,
    seed: int,
    numbers: pa.Table,
) -> pa.Table:
    tasks, shared = work()
    start = shared and _start(shared, (task.treebank for task in tasks))
    results = []
    for number in numbers["task"].to_pylist():
        treebank, parts = tasks[number]
        learned = train_parameters(
            treebank, start or _start(None, [treebank]), schedule, seed, parts
        )
        results.append(learned.append_column("task", pa.repeat(number, len(learned))))
    return pa.concat_tables(results)


def _start(shared: SharedModel | None, treebanks: Iterable[pa.Table]) -> Matrices:
    """The shared model, or zeros, with a column for every label of the treebanks."""
    labels = {
        column: set(shared.labels[column] if shared else ()) for column in ("labels", "relations")
    }
    for treebank in treebanks:
        for column, known in labels.items():
            known.update(pc.unique(pc.list_flatten(treebank[column])).to_pylist())
    parameters = shared.parameters if shared else PARAMETERS.empty_table()
    return Matrices.of(parameters, *map(sorted, labels.values()))
