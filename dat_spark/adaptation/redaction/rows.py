"""Redaction as a step over rows, which gives one for each document."""

import warnings
from functools import partial

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.document_rows import document_fields
from dat_spark.adaptation.redaction.redacting import REDACTED, Redaction, redacted_documents
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.reserved import Rows
from dat_spark.corpus.text.documents import Documents, needed_columns
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter

# These hold whatever else a record had, or would be mistaken for ours.
_LEFT_OUT = {"other_fields", "input_text", "model_id", *REDACTED.names}
_OF_A_STREAM = ("file", "delivery_id")


def redacted(sentences: Rows, model: Model, tagger: Adapter, redaction: Redaction) -> Rows:
    """A row for each document. The tagger and the model must have been `prepared`."""
    first, *passed = (f for f in document_fields(sentences.schema) if f.name not in _LEFT_OUT)
    if texts := [
        field.name for field in passed if _is_text(field.type) and field.name not in _OF_A_STREAM
    ]:
        message = f"these columns are passed on as they are, and may hold names: {', '.join(texts)}"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    names = [field.name for field in (first, *passed)]
    rows = sentences.select(*dict.fromkeys([*needed_columns(sentences.schema), *names]))
    step = partial(_redact, rows.share(model), rows.share(tagger), redaction, names)
    return rows.map_documents(step, pa.schema([first, *REDACTED, *passed]))


def _redact(
    model: Shared[Model],
    tagger: Shared[Adapter],
    redaction: Redaction,
    passed: list[str],
    batch: pa.Table,
) -> pa.Table:
    documents = Documents(batch)
    rows = redacted_documents(model(), tagger(), redaction, documents)
    for name in passed:
        rows = rows.append_column(name, batch[name].take(documents.openings[:-1]))
    return rows


def _is_text(kind: pa.DataType) -> bool:
    return not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind))
