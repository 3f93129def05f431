"""Teach a student again from a stream's own output, at no further cost in the frozen model.

That output has the frozen model's answers wherever the student was in doubt, and on the audited
documents. The student learns from all the others, and is judged on the audited ones.
"""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.parts.student.learning import MOST_SENTENCES
from dat_spark.adaptation.parts.student.network import Schedule
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.parts.student.teaching import Examples, taught
from dat_spark.adaptation.parts.student.trials import (
    FEWEST_ENTITIES,
    REPORTED_BUDGETS,
    agreement_within,
    calibrated,
    tried,
)
from dat_spark.adaptation.sampling import sample_of
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import usual_type
from dat_spark.frozen.adapter import Adapter

# The audit aims at so many sentences, within these shares of all.
_AUDITED_SENTENCES, _LEAST_AUDITED, _MOST_AUDITED = 2_000, 0.01, 0.1
_SCHEDULE = Schedule(passes=4, rate=0.5)


def audited(student: Student, sentences: int) -> Student:
    """The share only ever falls, so what is audited now was audited in every earlier batch."""
    share = np.clip(_AUDITED_SENTENCES / max(sentences, 1), _LEAST_AUDITED, _MOST_AUDITED)
    return replace(student, audited_share=float(share))


def retaught(
    chain: Chain, student: Student, tagged: Dataset, tagger: Adapter, fewest_documents: int
) -> Student | None:
    """The better of it and its successor, calibrated anew. None while too little is audited."""
    audit = audit_of(student, tagged)
    before = audit_trials(chain, student, tagged, audit, tagger)
    if before["full"].to_numpy().sum() < FEWEST_ENTITIES:
        return None
    batch = Batch(sample_of(_answers(tagged), MOST_SENTENCES)[0])
    entities, translation = _entities(batch, student), contiguous(batch.rows["translation"])
    examples = Examples.of(batch, translation, entities, entities, student.is_audited(batch.rows))
    successor = taught(student, [examples], fewest_documents, _SCHEDULE)
    after = audit_trials(chain, successor, tagged, audit, tagger)
    if _mean_agreement(after) > _mean_agreement(before):
        return calibrated(successor, after)
    return calibrated(student, before)


def audit_of(student: Student, tagged: Dataset) -> pa.Table:
    """A bounded sample of the rows that the frozen model has read whatever the student's doubt."""
    rows, shared = _answers(tagged), tagged.share(student)
    own = rows.map(lambda t: t.filter(shared().is_audited(t)), rows.schema)
    return sample_of(own, _AUDITED_SENTENCES)[0]


def audit_trials(
    chain: Chain, student: Student, engine: Dataset, audit: pa.Table, tagger: Adapter
) -> pa.Table:
    return tried(chain, student, engine, audit, tagger, _entities(Batch(audit), student))


def _answers(tagged: Dataset) -> Dataset:
    return tagged.select(*needed_columns(tagged.schema), "translation", "entities")


def _mean_agreement(trials: pa.Table) -> float:
    return fmean(agreement_within(trials, share)[0] for share in REPORTED_BUDGETS)


def _entities(batch: Batch, student: Student) -> Spans:
    """The rows' own, under the student's names. Several languages write one set of types."""
    lists, known = contiguous(batch.rows["entities"]), student.taught_types
    found, offsets = lists.flatten(), batch.tokens.offsets[pc.list_parent_indices(lists).to_numpy()]
    names = {usual_type(kind): kind for kind in known}
    labels = found.field("label").to_pylist()
    types = [kind if kind in known else names.get(usual_type(kind), kind) for kind in labels]
    firsts, lasts = (offsets + found.field(f"{end}_token").to_numpy() for end in ("first", "last"))
    confidences = found.field("confidence").fill_null(1).to_numpy()
    return batch.spans_on(firsts, lasts + 1, types, confidences)
