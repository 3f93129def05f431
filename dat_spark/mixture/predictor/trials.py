"""Scores and label-free evidence side by side, for each document of some treebanks.

A treebank that is in the shared model says nothing about text from a new domain. So the sources
are split into folds, and each fold's test sets are also parsed by models trained without that fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints, offsets_of
from dat_spark._util.progress import report
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import with_columns
from dat_spark.mixture.parser.mixer import Analyses
from dat_spark.mixture.parser.source import ANNOTATIONS, SourceModel, check_treebank
from dat_spark.mixture.predictor.evidence import Ensemble
from dat_spark.mixture.training.sampling import sample_mixtures
from dat_spark.mixture.training.scoring import METRICS, correct_tokens, in_tasks, sum_by_part
from dat_spark.mixture.training.sources import labelled_sources, retrained_without

DOCUMENT = "document"
FOLDS = 3
DOCUMENT_TOKENS = 800
"""Shorter documents are joined to the next, and those over twice as long are split."""
MIXTURES = 12


@dataclass(frozen=True)
class Trial:
    """One test set under one set of models."""

    target: str
    sources: Sequence[str]
    mixtures: Floats
    """As [mixture, source]. The first is the uniform mixture of the labelled sources."""
    correct: Ints
    """Tokens as [document, mixture]."""
    evidence: Ints
    """`Ensemble.counts` as [document, count]."""


def with_documents(name: str, treebank: pa.Table) -> pa.Table:
    """The treebank with a column `DOCUMENT` that numbers runs of about `DOCUMENT_TOKENS`."""
    check_treebank(name, treebank)
    lengths = pc.list_value_length(treebank["tokens"]).fill_null(0).to_pylist()
    ids, left = treebank["document_id"].to_pylist(), sum(lengths)
    numbers, number, size = [], 0, 0
    for i, length in enumerate(lengths):
        is_full = size >= DOCUMENT_TOKENS * (2 if ids[i] == ids[i - 1] else 1)
        if is_full and left >= DOCUMENT_TOKENS / 2:
            number, size = number + 1, 0
        numbers.append(number)
        size, left = size + length, left - length
    return with_columns(treebank.select(["tokens", *ANNOTATIONS]), **{DOCUMENT: np.array(numbers)})


def cross_validation_trials(
    engine: Dataset,
    models: Mapping[str, SourceModel],
    treebanks: Mapping[str, pa.Table],
    metric: str = "las",
) -> list[Trial]:
    """Each test set under the models and, if it is named like a source, under models without it.

    `treebanks` are as `with_documents` gives them.
    """
    trials, labelled = run_trials(engine, models, treebanks, metric), labelled_sources(models)
    # Dealt out by size, so that every fold leaves about as much to train on.
    candidates = sorted(labelled.keys() & treebanks, key=lambda n: (len(labelled[n].sentences), n))
    for fold in (candidates[start::FOLDS] for start in range(FOLDS)):
        if 0 < len(fold) < len(labelled):
            report(f"Training without {', '.join(fold)}")
            others = retrained_without(engine, models, fold)
            trials += run_trials(engine, others, {name: treebanks[name] for name in fold}, metric)
    return trials


def run_trials(
    engine: Dataset,
    models: Mapping[str, SourceModel],
    treebanks: Mapping[str, pa.Table],
    metric: str = "las",
    ensemble: Ensemble | None = None,
) -> list[Trial]:
    """Parse each test set under the ensemble, each source alone and `MIXTURES` random mixtures."""
    ensemble = ensemble or Ensemble.of(models)
    mixtures = np.vstack([ensemble.mixtures, sample_mixtures(len(models), MIXTURES)])
    documents = [treebank[DOCUMENT].to_numpy() for treebank in treebanks.values()]
    firsts = offsets_of(np.array([numbers.max() + 1 for numbers in documents]))
    sentences = in_tasks(engine, treebanks.values(), list(map(np.add, documents, firsts)))
    count = partial(_count, ensemble, METRICS.index(metric))
    sums = sum_by_part(sentences, firsts[-1], ensemble.mixer, mixtures, count)
    return [
        Trial(name, list(models), mixtures, *np.hsplit(own, [len(mixtures)]))
        for name, own in zip(treebanks, np.split(sums, firsts[1:-1]), strict=True)
    ]


def _count(ensemble: Ensemble, metric: int, gold: pa.Table, found: Analyses) -> Ints:
    correct = np.split(correct_tokens(ensemble.mixer, gold, found), len(METRICS))[metric]
    return np.vstack([correct, ensemble.counts(gold, found)])
