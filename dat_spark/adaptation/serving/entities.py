"""Tag the rows of a request, each a sentence or a whole document: one row out for each row in."""

from typing import Any, cast

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.prediction.tagging import entity_type, tag_batch
from dat_spark.adaptation.redaction.redacting import Replacement
from dat_spark.adaptation.serving.pipeline import Pipeline
from dat_spark.adaptation.serving.texts import places_of, sentences_of
from dat_spark.adaptation.serving.translation import answered
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.schema import WORDS, words_array
from dat_spark.errors import ConfigError, InputError
from dat_spark.frozen.adapter import Adapter

SERVED_SENTENCE = pa.struct(
    {"start": pa.int64(), "end": pa.int64(), "tokens": WORDS, "predicted_labels": WORDS}
)


def tagged_schema(model: Model) -> pa.Schema:
    """A token's number counts within its sentence, and a character's within the row's text."""
    entity = pa.struct([*entity_type(model), pa.field("sentence_index", pa.int64())])
    return pa.schema({"entities": pa.list_(entity), "sentences": pa.list_(SERVED_SENTENCE)})


def served_columns(
    model: Model,
    tagger: Adapter,
    tokens: list[list[str] | None],
    texts: list[str | None],
    threshold: str = "",
    redact: str = "",
    replacement: str = "",
) -> dict[str, list[Any]]:
    """With types to `redact`, the columns that would give the text away are null."""
    if not redact:
        if threshold:
            tagger, (model,) = prepared(tagger, [model.with_threshold(threshold)])
        tables = answered(model, tokens, texts), tagged_rows(model, tagger, tokens, texts)
        found = {name: table[name].to_pylist() for table in tables for name in table.column_names}
        return found | {"redacted_text": [None] * len(texts)}
    given = [
        text if words is None else " ".join(words)
        for words, text in zip(tokens, texts, strict=True)
    ]
    redacted = Pipeline(model, tagger).redact(
        [text or "" for text in given],
        redact,
        replacement=cast(Replacement, replacement or "type"),
        threshold=_redaction_threshold(threshold),
    )
    columns = ["tokens", "translation", *tagged_schema(model).names]
    return {name: [None] * len(given) for name in columns} | {
        "model_id": [model.id] * len(given),
        "redacted_text": [
            None if old is None else new for old, new in zip(given, redacted, strict=True)
        ],
    }


def tagged_rows(
    model: Model, tagger: Adapter, tokens: list[list[str] | None], texts: list[str | None]
) -> pa.Table:
    """A row with no tokens has its text split into sentences. With neither, it stays null."""
    schema = tagged_schema(model)
    rows: list[Any] = [
        {name: None if words is None and text is None else [] for name in schema.names}
        for words, text in zip(tokens, texts, strict=True)
    ]
    documents = {
        row: text for row, text in enumerate(texts) if text is not None and tokens[row] is None
    }
    for batch in (_sentences(tokens), sentences_of(documents, model)):
        if batch.num_rows:
            batch = tag_batch(lambda: model, lambda: tagger, batch)
        for sentence in batch.to_pylist():
            row, start = rows[sentence["row"]], sentence.get("text_start")
            place = {"sentence_index": sentence["sentence_index"]}
            row["entities"] += [entity | place for entity in sentence["entities"]]
            end = None if start is None else start + len(sentence["text"])
            row["sentences"].append(sentence | {"start": start, "end": end})
    return pa.Table.from_pylist(rows, schema)


def _redaction_threshold(given: str) -> float | None:
    try:
        return float(given) if given else None
    except ValueError:
        raise ConfigError(f"with redact, the threshold is one number, not {given!r}") from None


def _sentences(tokens: list[list[str] | None]) -> pa.Table:
    rows = [row for row, words in enumerate(tokens) if words]
    words, most = words_array([tokens[row] or [] for row in rows]), ReadOptions.max_sentence_tokens
    for row, length in zip(rows, words.value_lengths().to_pylist(), strict=True):
        if length > most:
            raise InputError(f"row {row + 1}: it has more than {most:,} tokens; send it as `text`")
    indexes = pa.array([0] * len(rows), pa.int64())
    return pa.table(places_of(rows) | {"sentence_index": indexes, "tokens": words})
