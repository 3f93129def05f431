"""Tag the rows of a request, each a sentence or a whole document: one row out for each row in."""

from typing import Any

import pyarrow as pa

from dat_spark.adaptation.model import Model, words_array
from dat_spark.adaptation.prediction.tagging import ENTITY, tag_batch
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import is_encodable
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.errors import InputError
from dat_spark.frozen.adapter import Adapter

# A token's number counts within its sentence, and a character's within the row's text.
SERVED_ENTITY = pa.struct([*ENTITY, pa.field("sentence_index", pa.int64())])
SERVED_SENTENCE = pa.struct(
    {"start": pa.int64(), "end": pa.int64(), "tokens": WORDS, "predicted_labels": WORDS}
)
TAGGED = pa.schema({"entities": pa.list_(SERVED_ENTITY), "sentences": pa.list_(SERVED_SENTENCE)})


def tagged_rows(
    model: Model, tagger: Adapter, tokens: list[list[str] | None], texts: list[str | None]
) -> pa.Table:
    """A row with no tokens has its text split into sentences. With neither, it stays null."""
    rows: list[Any] = [
        {name: None if words is None and text is None else [] for name in TAGGED.names}
        for words, text in zip(tokens, texts, strict=True)
    ]
    documents = {
        row: text for row, text in enumerate(texts) if text is not None and tokens[row] is None
    }
    for batch in (_sentences(tokens), _split(documents, model)):
        if batch.num_rows:
            batch = tag_batch(lambda: model, lambda: tagger, batch)
        for sentence in batch.to_pylist():
            row, start = rows[sentence["row"]], sentence.get("text_start")
            place = {"sentence_index": sentence["sentence_index"]}
            row["entities"] += [entity | place for entity in sentence["entities"]]
            end = None if start is None else start + len(sentence["text"])
            row["sentences"].append(sentence | {"start": start, "end": end})
    return pa.Table.from_pylist(rows, TAGGED)


def _sentences(tokens: list[list[str] | None]) -> pa.Table:
    rows = [row for row, words in enumerate(tokens) if words]
    words, most = words_array([tokens[row] or [] for row in rows]), ReadOptions.max_sentence_tokens
    for row, length in zip(rows, words.value_lengths().to_pylist(), strict=True):
        if length > most:
            raise InputError(f"row {row + 1}: it has more than {most:,} tokens; send it as `text`")
    indexes = pa.array([0] * len(rows), pa.int64())
    return pa.table(_places(rows) | {"sentence_index": indexes, "tokens": words})


def _split(documents: dict[int, str], model: Model) -> pa.Table:
    most = ReadOptions.max_document_bytes
    for row, text in documents.items():
        if not is_encodable(text):
            raise InputError(f"row {row + 1}: its text is not valid Unicode")
        if len(text.encode()) > most:
            raise InputError(f"row {row + 1}: its text has more than {most:,} bytes")
    table = pa.table(_places(list(documents)) | {"text": pa.array(documents.values(), pa.string())})
    style = model.tokenisation or ReadOptions.tokenisation
    return split_documents(table, style) if documents else table


def _places(rows: list[int]) -> dict[str, pa.Array]:
    names = pa.array([f"row {row + 1}" for row in rows], pa.string())
    return {"row": pa.array(rows, pa.int64()), "document_id": names}
