"""Redaction as a step over rows, which gives one for each document."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.redaction.redacting import (
    COUNTS,
    REDACTED,
    UNTAGGED,
    Redaction,
    redacted_documents,
)
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Rows, Shared, keep_input_columns
from dat_spark.corpus.schema import OTHER_FIELDS, OWN_NAMES, with_columns
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter

# What `tag` and `translate` write describes one sentence, and so has no place in a document's row.
_OF_A_TAGGED_SENTENCE = {
    *("translation", "rewritten", "repaired_text", "model_id"),
    *("predicted_labels", "entities", "untagged"),
}
# A stream finds the rows of a file by this hash.
_DELIVERY = "delivery_id"
TALLY = pa.schema(COUNTS.type.value_type)


def redacted(
    sentences: Rows, model: Model, tagger: Adapter, redaction: Redaction, counted: bool = False
) -> Rows:
    """A row for each document, with `COUNTS` if it is `counted`.

    The tagger and the model must have been `prepared`.
    """
    added = [*[UNTAGGED] * bool(tagger.by_language or tagger.may_reject), *[COUNTS] * counted]
    names = sentences.schema.names
    if {"translation", "rewritten", "model_id"} <= set(names):
        sentences = sentences.select(*(name for name in names if name not in _OF_A_TAGGED_SENTENCE))
    if OTHER_FIELDS[0].name not in names and (unknown := {*redaction.keep_columns} - {*names}):
        raise ConfigError(f"--keep-columns names {min(unknown)!r}, and there is no such column")
    sentences = keep_input_columns(sentences, [*REDACTED, UNTAGGED, COUNTS])
    redaction = replace(redaction, keep_columns=(*redaction.keep_columns, _DELIVERY))
    first = sentences.schema.field("document_id")
    passed = [
        field.with_nullable(True) for field in sentences.schema if field.name not in OWN_NAMES
    ]
    columns = [field.name for field in (first, *passed)]
    step = partial(_redact, sentences.share(model), sentences.share(tagger), redaction, columns)
    return sentences.map_documents(step, pa.schema([first, *REDACTED, *passed, *added]))


def tally(batch: pa.Table) -> pa.Table:
    """The `COUNTS` of these rows as a table."""
    return pa.Table.from_struct_array(contiguous(batch[COUNTS.name]).flatten())


def without_counts(batch: pa.Table) -> pa.Table:
    return batch.drop_columns(COUNTS.name)


def _redact(
    model: Shared[Model],
    tagger: Shared[Adapter],
    redaction: Redaction,
    columns: list[str],
    batch: pa.Table,
) -> pa.Table:
    documents = Batch(batch)
    firsts = batch.take(documents.openings[:-1])
    rows = redacted_documents(model(), tagger(), redaction, documents, firsts.select(columns))
    # A text that was null has no tokens, and unlike a blank one no offsets.
    is_null = pc.and_(
        pc.equal(rows["redacted_text"], ""), ~documents.is_raw[documents.openings[:-1]]
    )
    return with_columns(rows, redacted_text=pc.if_else(is_null, None, rows["redacted_text"]))
