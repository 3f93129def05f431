"""Compare a model that has a student with its full system, on new text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints
from dat_spark.adaptation.languages import holding
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.tagging import entities_in
from dat_spark.adaptation.rescorers.student import RESCORER
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.text.documents import Documents
from dat_spark.frozen.adapter import Adapter

# For each sentence: the entities that both give, those under the budget, and the full system's.
AGREEMENT_COUNTS = pa.schema(dict.fromkeys(("shared", "budgeted", "full"), pa.int64()))


def has_student(model: Model) -> bool:
    return any("student" in part.tables for part in (model, *model.by_language.values()))


def without_student(model: Model) -> Model:
    if parts := model.by_language:
        return holding(model, {code: without_student(part) for code, part in parts.items()})
    return model.with_tables(**dict.fromkeys(RESCORER.tables))


def agreement_counts(
    models: Shared[tuple[Model, Model]], tagger: Shared[Adapter], batch: pa.Table
) -> pa.Table:
    """A step. The second of the `models` is the first `without_student`."""
    documents = Documents(batch)

    def entities(model: Model) -> Iterator[set[tuple[int, int, str]]]:
        for row in entities_in(model, tagger(), documents).to_pylist():
            yield {(each["first_token"], each["last_token"], each["label"]) for each in row}

    counts = [(len(a & b), len(a), len(b)) for a, b in zip(*map(entities, models()), strict=True)]
    return pa.table(list(np.reshape(counts, (-1, 3)).T), schema=AGREEMENT_COUNTS)


def agreement_of(counts: Ints) -> tuple[float, float]:
    """The F1 of rows of `AGREEMENT_COUNTS`, and its standard error as a ratio of sums."""
    twice_shared, given = 2 * counts[:, 0], counts[:, 1] + counts[:, 2]
    if not given.any():
        return 100.0, 0.0
    f1 = twice_shared.sum() / given.sum()
    return float(100 * f1), float(100 * np.linalg.norm(twice_shared - f1 * given) / given.sum())
