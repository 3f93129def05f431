"""Tagged sentences as one row for each entity, or for each document."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous, offsets_of
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.schema import OWN_NAMES

_OF_A_SENTENCE = OWN_NAMES | {"rewritten", "repaired_text", "untagged"}
_PLACE = ("document_id", "sentence_index")
# Of no use beside an entity, or given under another name.
_LEFT_OUT = ("text", "text_start", "space_before", "space_after", "rewritten", "repaired_text")


def entity_rows(tagged: pa.Table) -> pa.Table:
    """An entity's fields, its `sentence`, and the sentence's columns that hold a single value."""
    entities = contiguous(tagged["entities"])
    rows, found = pc.list_parent_indices(entities), entities.flatten()
    sentences = pc.binary_join(tagged["tokens"], " ")
    if "text" in tagged.column_names and "starts" in tagged.column_names:
        sentences = pc.coalesce(tagged["text"], sentences)
    columns = {name: tagged[name].take(rows) for name in _PLACE}
    columns |= dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    columns["sentence"] = sentences.take(rows)
    for field in tagged.schema:
        if not (pa.types.is_nested(field.type) or field.name in (*_PLACE, *_LEFT_OUT)):
            name = field.name
            while name in columns:
                name = f"input_{name}"
            columns[name] = tagged[field.name].take(rows)
    return pa.table(columns)


def document_rows(tagged: pa.Table) -> pa.Table:
    """A document's `text`, its `entities`, and the columns with one plain value for all of it."""
    batch, entities = Batch(tagged), contiguous(tagged["entities"])
    names = [
        f.name
        for f in tagged.schema
        if f.name not in _OF_A_SENTENCE and not pa.types.is_nested(f.type)
    ]
    rows, found = (
        tagged.select(["document_id", *names]).take(batch.openings[:-1]),
        entities.flatten(),
    )
    kept = [f for f in found.type if f.name not in ("first_token", "last_token")]
    bounds = offsets_of(entities.value_lengths().fill_null(0).to_numpy())[batch.openings]
    values = pa.StructArray.from_arrays([found.field(f.name) for f in kept], fields=kept)
    rows = rows.add_column(1, "text", pa.array(batch.texts, pa.string()))
    return rows.add_column(2, "entities", pa.ListArray.from_arrays(bounds.astype(np.int32), values))
