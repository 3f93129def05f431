"""Teach the student the full system's answers on the target, and fit its doubt to the budget.

Trials compare a student with its full system, on text that it did not learn from.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, matrix_column, places_of
from dat_spark._util.hash_table import Keys
from dat_spark._util.progress import report
from dat_spark.adaptation.chain import AnyChain, Chain
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.parts.student.network import (
    Inputs,
    WordVectors,
    inputs_of,
    matrices_table,
    trained,
)
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.phrases import sentence_keys
from dat_spark.adaptation.privacy import common_keys, holders_of, is_identifying
from dat_spark.adaptation.sampling import Result, results, sample_of
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.spans import Spans
from dat_spark.errors import ConfigError, InputError, warn
from dat_spark.frozen.adapter import Adapter

_SENTENCES, _FEWEST_SENTENCES = 100_000, 50
# Every tenth of so many blocks is held out. Neighbours share names, so they go together.
_BLOCKS, _HELD_OUT = 50, 10
_FEWEST_ENTITIES = 100
_REPORTED_BUDGETS = (0, 0.1, 0.25, 0.5, 0.75)
# The student is taught a mix: this share of the full system's decision, and the rest its scores.
_DECISION_SHARE = 0.7

# For each sentence: how many entities both give, the student and the full system; and its doubt.
TRIALS = pa.schema(
    dict.fromkeys(("shared", "student", "full", "tokens"), pa.int64()) | {"doubt": pa.float64()}
)


def fit(chain: AnyChain, lessons: Lessons) -> AnyChain:
    """What the user has stated applies to the student's answers too, so it is not taught."""
    budget, target, tagger = lessons.budget, lessons.target, lessons.tagger
    if budget is None or target is None or tagger is None:
        return chain
    if tagger.output == "tags":
        raise ConfigError("--budget is for entities, and this tagger gives plain tags")
    if len(sample := sample_of(target, _SENTENCES)[0]) < _FEWEST_SENTENCES:
        raise InputError(f"--budget needs a target of at least {_FEWEST_SENTENCES} sentences")
    report(f"Teaching the student the answers on {len(sample):,} sentences")
    batch, (taught,) = Batch(sample), results([chain.before(Student)], target, sample, tagger)
    vectors = WordVectors.of(tagger.word_vectors())
    text = inputs_of(batch.tokens, Encoded.of(taught.translation), vectors)
    types, targets = _targets(batch, taught)
    is_held_out = np.arange(len(sample)) * _BLOCKS // len(sample) % _HELD_OUT == _HELD_OUT // 2
    learned = np.flatnonzero(~is_held_out & (batch.tokens.lengths > 0))
    keys = _common_features(text, batch, lessons.settings.min_documents)
    weights = trained(text, keys, vectors.matrix, targets, learned)
    # The last row of the features stands for all that it lacks.
    features = pa.table({"key": keys.keys, "vector": matrix_column(weights.features[:-1])})
    layers = matrices_table([weights.features[-1:], weights.projection, *weights.network.layers])
    labelled = [] if lessons.labels is None else np.unique(sentence_keys(lessons.labels)).tolist()
    student = Student(types, features, layers, vectors.table, labelled, budget)

    trials = tried(chain, student, target, sample.filter(is_held_out), tagger)
    if (entities := trials["full"].to_numpy().sum()) < _FEWEST_ENTITIES:
        warn(f"the agreement rests on only {entities} entities; a student needs far more text")
    shares = sorted({*_REPORTED_BUDGETS, budget})
    curve = {f"{share:g}": agreement_within(trials, share)[0] for share in shares}
    return chain.with_parts(
        replace(student, most_doubt=_most_doubt_for(trials, budget))
    ).with_facts(
        budget=budget,
        agreement=curve[f"{budget:g}"],
        agreement_by_budget=curve,
        agreement_of_each_budget="; ".join(f"{share}: {f1:.1f}" for share, f1 in curve.items()),
    )


def _targets(batch: Batch, taught: Result) -> tuple[list[str], Floats]:
    """The types, and for each token the probability of O, and of each type's B and I."""
    scores = taught.spans.scored((1 - _DECISION_SHARE) * np.minimum(taught.spans.scores, 1))
    decided = taught.entities.scored(np.full(len(taught.entities), _DECISION_SHARE))
    spans = Spans.joined([scores, decided], np.add)
    types, numbers = np.unique(spans.types, return_inverse=True)
    firsts, stops = batch.token_ranges(spans)
    # The student reads one sentence at a time, so a span ends with the sentence where it starts.
    stops = np.minimum(stops, batch.tokens.offsets[batch.rows_of(spans) + 1])
    tokens, owners = places_of(firsts, stops)
    labels = 1 + 2 * numbers[owners] + (tokens > firsts[owners])
    targets = np.zeros((len(batch.starts), 1 + 2 * len(types)), np.float32)
    np.add.at(targets, (tokens, labels), spans.scores[owners])
    targets[:, 0] = np.maximum(1 - targets.sum(axis=1), 0)
    return types.tolist(), targets / targets.sum(axis=1, keepdims=True)


def _common_features(text: Inputs, batch: Batch, fewest: int) -> Keys:
    rows = np.arange(len(batch)).repeat(batch.tokens.lengths)
    uses = np.unique((text.ids << 32 | rows)[~is_identifying(batch.tokens, fewest)])
    words, rows, holders = uses >> 32, uses & 0xFFFF_FFFF, holders_of(batch.rows)
    common = [common_keys(column[words], holders, rows, fewest) for column in text.keys.T]
    return Keys(np.unique(np.concatenate(common)))


def student_of(chain: Chain) -> Student | None:
    return chain.part(Student)


def tried(
    chain: Chain, student: Student, engine: Dataset, rows: pa.Table, tagger: Adapter
) -> pa.Table:
    """`TRIALS` of the student answering everything, against the model without it."""
    rivals = chain.with_parts(replace(student, most_doubt=1.0)), chain.with_parts(without=[Student])
    batch, (ours, theirs) = Batch(rows), results(rivals, engine, rows, tagger)
    found = ours.entities[theirs.entities.holds(ours.entities)], ours.entities, theirs.entities
    counts = (np.bincount(batch.rows_of(spans), minlength=len(batch)) for spans in found)
    return pa.table([*counts, batch.tokens.lengths, ours.doubts], schema=TRIALS)


def _most_doubt_for(trials: pa.Table, share: float) -> float:
    """The doubt that this share of the tokens exceeds. Every doubt lies between 0 and 1."""
    if share in (0, 1):
        return 1.0 if share == 0 else -1.0
    return float(np.quantile(np.repeat(trials["doubt"].to_numpy(), trials["tokens"]), 1 - share))


def share_above(trials: pa.Table, most_doubt: float) -> float:
    is_doubted = trials["doubt"].to_numpy() > most_doubt
    return float(np.average(is_doubted, weights=trials["tokens"]))


def agreement_within(trials: pa.Table, share: float) -> tuple[float, float]:
    """The F1 if the full system gets only this share, and its standard error as a ratio of sums."""
    shared, student, full, _, doubts = (column.to_numpy() for column in trials.columns)
    is_doubted = doubts > _most_doubt_for(trials, share)
    right = 2 * np.where(is_doubted, full, shared)
    given = full + np.where(is_doubted, full, student)
    if not given.any():
        return 100.0, 0.0
    f1 = right.sum() / given.sum()
    return float(round(100 * f1, 1)), float(100 * np.linalg.norm(right - f1 * given) / given.sum())
