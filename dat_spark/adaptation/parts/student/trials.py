"""Compare a student with its full system, on text that it did not learn from."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.sampling import results
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.spans import Spans
from dat_spark.frozen.adapter import Adapter

# For each sentence: how many entities both give, the student and the full system; and its doubt.
TRIALS = pa.schema(
    dict.fromkeys(("shared", "student", "full", "tokens"), pa.int64()) | {"doubt": pa.float64()}
)
# An agreement that rests on fewer entities says little.
FEWEST_ENTITIES = 100
REPORTED_BUDGETS = (0, 0.1, 0.25, 0.5, 0.75)


def student_of(chain: Chain) -> Student | None:
    return chain.part(Student)


def tried(
    chain: Chain,
    student: Student,
    engine: Dataset,
    rows: pa.Table,
    tagger: Adapter,
    full: Spans | None = None,
) -> pa.Table:
    """`TRIALS` of the student answering everything. `full` are the full system's known entities."""
    alone = chain.with_parts(replace(student, most_doubt=1.0, audited_share=0.0))
    rivals = [alone] if full is not None else [alone, chain.with_parts(without=[Student])]
    batch, (ours, *theirs) = Batch(rows), results(rivals, engine, rows, tagger)
    full = theirs[0].entities if full is None else full
    found = ours.entities[full.holds(ours.entities)], ours.entities, full
    counts = (np.bincount(batch.rows_of(spans), minlength=len(batch)) for spans in found)
    return pa.table([*counts, batch.tokens.lengths, ours.doubts], schema=TRIALS)


def calibrated(student: Student, trials: pa.Table) -> Student:
    """With the level of doubt that spends its share, or the least share that has its agreement."""
    share, wanted = student.share, student.agreement
    if wanted is not None:
        # A few trials can be lucky, so the agreement must hold by its standard error.
        curve = {percent / 100: agreement_within(trials, percent / 100) for percent in range(101)}
        share = min(each for each, (found, error) in curve.items() if found - error >= wanted)
    return replace(student, share=share, most_doubt=_most_doubt_for(trials, share))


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


def _most_doubt_for(trials: pa.Table, share: float) -> float:
    """The doubt that this share of the tokens exceeds. Every doubt lies between 0 and 1."""
    if share in (0, 1):
        return 1.0 if share == 0 else -1.0
    return float(np.quantile(np.repeat(trials["doubt"].to_numpy(), trials["tokens"]), 1 - share))
