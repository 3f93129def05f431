"""Tagged sentences as one row for each entity."""

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous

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
