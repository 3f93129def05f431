"""Teach the student the full system's answers on the target, and fit its doubt to the budget."""

import warnings
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, contiguous, ranks_in_runs
from dat_spark._util.hash_table import Keys
from dat_spark._util.progress import report
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.chunks import map_chunks, sample_of
from dat_spark.adaptation.prediction.decoding import Decoding, best_of
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.privacy import document_counts, document_numbers
from dat_spark.adaptation.rescorers.student.answering import (
    Budget,
    Student,
    doubts_of,
    student_tables,
)
from dat_spark.adaptation.rescorers.student.checking import (
    agreement_within,
    most_doubt_for,
    trials_of,
)
from dat_spark.adaptation.rescorers.student.features import Text, WordVectors, text_of
from dat_spark.adaptation.rescorers.student.training import trained
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.documents import Documents, needed_columns
from dat_spark.corpus.text.labels import Span
from dat_spark.errors import ConfigError, DatSparkWarning, InputError
from dat_spark.frozen.adapter import Adapter

_SENTENCES, _FEWEST_SENTENCES = 100_000, 50
# Every tenth of so many blocks is held out. Neighbours share names, so they go together.
_BLOCKS, _HELD_OUT = 50, 10
_FEWEST_ENTITIES = 100
_REPORTED_BUDGETS = (0, 0.1, 0.25, 0.5, 0.75)
# The student is taught a mix: this share of the full system's decision, and the rest its scores.
_DECISION_SHARE = 0.7
_SPAN = {"start": pa.int32(), "end": pa.int32(), "type": pa.string(), "score": pa.float64()}
_TAUGHT = pa.schema(
    {"translation": WORDS, "spans": pa.list_(pa.struct(_SPAN | {"is_chosen": pa.bool_()}))}
)


def with_student(model: Model, inputs: LearningInputs, budget: float) -> Model:
    """What the user has stated applies to the student's answers too, so it is not taught."""
    assert inputs.tagger is not None
    assert inputs.target is not None
    rows = inputs.target.select(*needed_columns(inputs.target.schema))
    tagger, _ = prepared(inputs.tagger, [model], rows)
    if tagger.output == "tags":
        raise ConfigError("--budget is for entities, and this tagger gives plain tags")
    if len(sample := sample_of(rows, _SENTENCES)[0]) < _FEWEST_SENTENCES:
        raise InputError(f"--budget needs a target of at least {_FEWEST_SENTENCES} sentences")
    report(f"Teaching the student the answers on {len(sample):,} sentences")
    step = partial(_taught, rows.share(model.before("student")), rows.share(tagger))
    taught = map_chunks(rows, sample, step, _TAUGHT).collect()
    documents, vectors = Documents(sample), WordVectors.of(tagger.word_vectors())
    text = text_of(documents.encoded, contiguous(taught["translation"]), vectors)
    types, targets = _targets(taught, text)
    is_held_out = np.arange(len(sample)) * _BLOCKS // len(sample) % _HELD_OUT == _HELD_OUT // 2
    learned = np.flatnonzero(~is_held_out & (documents.encoded.lengths > 0))
    keys = _common_keys(text, document_numbers(sample), model.settings.min_documents)
    weights = trained(text, keys, vectors.matrix, targets, learned)
    model = model.with_tables(
        student=Budget(types, 0.0, 0.0).to_table(), **student_tables(keys, weights, vectors)
    )
    trials = _trials(model, sample.filter(is_held_out), taught.filter(is_held_out), vectors)
    if (entities := trials["full"].to_numpy().sum()) < _FEWEST_ENTITIES:
        message = f"the agreement rests on only {entities} entities; a student needs far more text"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    fitted = Budget(types, most_doubt_for(trials, budget), budget)
    shares = sorted({*_REPORTED_BUDGETS, budget})
    curve = {f"{share:g}": agreement_within(trials, share)[0] for share in shares}
    facts = {
        "budget": budget,
        "agreement": curve[f"{budget:g}"],
        "agreement_by_budget": curve,
        "agreement_of_each_budget": "; ".join(f"{share}: {f1:.1f}" for share, f1 in curve.items()),
    }
    return replace(model.with_tables(student=fitted.to_table()), facts=model.facts | facts)


def _trials(model: Model, rows: pa.Table, taught: pa.Table, vectors: WordVectors) -> pa.Table:
    """From the answers at hand, so the frozen model need not read these rows again."""
    student, documents = cast(Student, model.rescorers["student"]), Documents(rows)
    text = text_of(documents.encoded, contiguous(taught["translation"]), vectors)
    probabilities = student.probabilities(text)
    scores = student.scores(documents, probabilities, np.ones(len(rows), bool))
    chosen = best_of((model.decision or Decoding()).passing(scores), scores, documents)
    ours = documents.by_row(dict.fromkeys(chosen, 1.0))
    theirs = [
        {Span(s["start"], s["end"], s["type"]) for s in spans if s["is_chosen"]}
        for spans in taught["spans"].to_pylist()
    ]
    return trials_of(documents, ours, theirs, doubts_of(documents, probabilities))


def _taught(model: Shared[Model], tagger: Shared[Adapter], chunk: pa.Table) -> pa.Table:
    prediction = predict(model(), documents := Documents(chunk), tagger())
    chosen = dict.fromkeys(prediction.entities, 0.0)
    rows = zip(documents.by_row(chosen | prediction.scores), documents.by_row(chosen), strict=True)
    spans = [[(*span, score, span in best) for span, score in row.items()] for row, best in rows]
    words, _ = prediction.rewritings.translation.applied_to(documents.encoded)
    return pa.table([words.cast(WORDS), spans], schema=_TAUGHT)


def _targets(taught: pa.Table, text: Text) -> tuple[list[str], Floats]:
    """The types, and for each token a probability of each of their `label_names`."""
    spans = contiguous(taught["spans"])
    starts, ends, kinds, scores, is_chosen = (
        column.to_numpy(zero_copy_only=False) for column in spans.flatten().flatten()
    )
    types, numbers = np.unique(kinds.astype(str), return_inverse=True)
    weights = _DECISION_SHARE * is_chosen + (1 - _DECISION_SHARE) * np.minimum(scores, 1)
    owners = np.repeat(np.arange(len(starts)), ends - starts)
    ranks = ranks_in_runs(owners)
    tokens = (text.offsets[spans.value_parent_indices()] + starts)[owners] + ranks
    targets = np.zeros((len(text.ids), 1 + 2 * len(types)), np.float32)
    np.add.at(targets, (tokens, 1 + 2 * numbers[owners] + (ranks > 0)), weights[owners])
    targets[:, 0] = np.maximum(1 - targets.sum(axis=1), 0)
    return types.tolist(), targets / targets.sum(axis=1, keepdims=True)


def _common_keys(text: Text, documents: Ints, fewest: int) -> Keys:
    """Those that at least this many documents have."""
    uses = np.unique(text.ids << 32 | np.repeat(documents, np.diff(text.offsets)))
    common = []
    for column in text.keys.T:
        keys, numbers = np.unique(column, return_inverse=True)
        counts = document_counts(numbers[uses >> 32], uses & 0xFFFF_FFFF, len(keys))
        common.append(keys[counts >= fewest])
    return Keys(np.unique(np.concatenate(common)))
