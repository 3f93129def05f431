"""What the library finds in one row, in the form in which a served model gives it."""

import pyarrow as pa

import dat_spark


def library_entities(model, tagger, column, value):
    sentences = dat_spark.tag(model, pa.table({column: [value]}), tagger) if value else None
    return [
        entity | {"sentence_index": sentence["sentence_index"]}
        for sentence in (sentences.to_pylist() if sentences else [])
        for entity in sentence["entities"]
    ]
