"""Sentences as one row for each document."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import contiguous, offsets_of
from dat_spark.corpus.schema import OWN_NAMES
from dat_spark.corpus.text.documents import Documents

_OF_A_SENTENCE = OWN_NAMES | {"rewritten", "repaired_text", "untagged"}


def document_fields(schema: pa.Schema) -> list[pa.Field]:
    """`document_id`, and the other columns with one plain value for a whole document."""
    others = [f for f in schema if f.name not in _OF_A_SENTENCE and not pa.types.is_nested(f.type)]
    return [schema.field("document_id"), *others]


def document_rows(tagged: pa.Table) -> pa.Table:
    """With each document's `text` and `entities`, whose offsets count in that text."""
    documents, entities = Documents(tagged), contiguous(tagged["entities"])
    names = [field.name for field in document_fields(tagged.schema)]
    rows, found = tagged.select(names).take(documents.openings[:-1]), entities.flatten()
    kept = [f for f in found.type if f.name not in ("first_token", "last_token")]
    bounds = offsets_of(entities.value_lengths().fill_null(0).to_numpy())[documents.openings]
    values = pa.StructArray.from_arrays([found.field(f.name) for f in kept], fields=kept)
    texts = [documents.text[start:end] for start, end in pairwise(documents.bounds.tolist())]
    rows = rows.add_column(1, "text", pa.array(texts, pa.string()))
    return rows.add_column(2, "entities", pa.ListArray.from_arrays(bounds.astype(np.int32), values))
