"""Compare a student with its full system, on text that it did not learn from."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.sampling import results
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset
from dat_spark.frozen.adapter import Adapter

# For each sentence: how many entities both give, the student and the full system; and its doubt.
TRIALS = pa.schema(
    dict.fromkeys(("shared", "student", "full", "tokens"), pa.int64()) | {"doubt": pa.float64()}
)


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


def most_doubt_for(trials: pa.Table, share: float) -> float:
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
    is_doubted = doubts > most_doubt_for(trials, share)
    right = 2 * np.where(is_doubted, full, shared)
    given = full + np.where(is_doubted, full, student)
    if not given.any():
        return 100.0, 0.0
    f1 = right.sum() / given.sum()
    return float(round(100 * f1, 1)), float(100 * np.linalg.norm(right - f1 * given) / given.sum())
