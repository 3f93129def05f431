"""Compare a student with its full system, on text that it did not learn from."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.predict import predict_each
from dat_spark.adaptation.rescorers.student import RESCORER
from dat_spark.adaptation.rescorers.student.answering import Budget
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span
from dat_spark.frozen.adapter import Adapter

# For each sentence: how many entities both give, the student and the full system; and its doubt.
TRIALS = pa.schema(
    dict.fromkeys(("shared", "student", "full", "tokens"), pa.int64()) | {"doubt": pa.float64()}
)


def budgets_of(model: Model) -> dict[str | None, Budget]:
    """By language, or under None for a model of one."""
    parts = [(None, model), *model.by_language.items()]
    return {
        code: Budget.from_table(part.tables["student"])
        for code, part in parts
        if "student" in part.tables
    }


def rivals_of(model: Model) -> tuple[Model, Model]:
    """A model whose student answers everything, and the full system."""
    sure = replace(Budget.from_table(model.tables["student"]), most_doubt=1.0)
    without = dict.fromkeys(RESCORER.tables)
    return model.with_tables(student=sure.to_table()), model.with_tables(**without)


def tried(rivals: Shared[tuple[Model, Model]], tagger: Shared[Adapter], rows: pa.Table) -> pa.Table:
    """The step from sentences to `TRIALS`."""
    documents = Documents(rows)
    predictions = predict_each(rivals(), documents, tagger())
    ours, theirs = (documents.by_row(dict.fromkeys(each.entities, 1.0)) for each in predictions)
    assert predictions[0].evidence.student is not None
    return trials_of(documents, ours, theirs, predictions[0].evidence.student.doubts)


def trials_of(
    documents: Documents,
    student: Iterable[Collection[Span]],
    full: Iterable[Collection[Span]],
    doubts: Floats,
) -> pa.Table:
    counts = [(len({*a} & {*b}), len(a), len(b)) for a, b in zip(student, full, strict=True)]
    columns = [*np.reshape(counts, (-1, 3)).T, documents.encoded.lengths, doubts]
    return pa.table(columns, schema=TRIALS)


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
