"""Translate, run a frozen model on the translation, and put its answers on the original words."""

from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.translating import Rows, translated
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.labels import entity_spans, has_positions
from dat_spark.corpus.reserved import keep_input_columns
from dat_spark.corpus.schema import NUMBERS, WORDS, extended, with_columns
from dat_spark.frozen.adapter import Parsed, ParsingAdapter
from dat_spark.frozen.calling import answers_from, labels_from
from dat_spark.frozen.protocol import Tagger

# `start` and `end` count characters of the document, and are null where the input had no text.
ENTITY = pa.struct(
    {
        "label": pa.string(),
        "text": pa.string(),
        "first_token": pa.int32(),
        "last_token": pa.int32(),
        "start": pa.int64(),
        "end": pa.int64(),
    }
)
PREDICTED = [pa.field("predicted_labels", WORDS), pa.field("entities", pa.list_(ENTITY))]
PREDICTED_TREES = [pa.field("predicted_heads", NUMBERS), pa.field("predicted_relations", WORDS)]


def tagged(sentences: Rows, model: Model, tagger: Tagger) -> Rows:
    """The translated rows, with `PREDICTED` and, from a parser, `PREDICTED_TREES`."""
    rows = translated(keep_input_columns(sentences, PREDICTED + PREDICTED_TREES), model)
    parses = isinstance(tagger, ParsingAdapter) and tagger.parses
    schema = extended(rows.schema, PREDICTED + (PREDICTED_TREES if parses else []))
    return rows.map(partial(tag_batch, rows.share(tagger), parses), schema)


def tag_batch(shared: Shared[Any], parses: bool, batch: pa.Table) -> pa.Table:
    """The step of `tagged`, on rows that have a `translation`."""
    sentences, namer, trees = _sentences(batch, "translation"), partial(_name, batch), {}
    if parses:
        parsed = answers_from(shared().parse, sentences, Parsed, namer)
        labels = [[token.label for token in tokens] for tokens in parsed]
        heads, relations = ([[t[part] for t in tokens] for tokens in parsed] for part in (1, 2))
        trees["predicted_heads"] = pa.array(heads, NUMBERS)
        trees["predicted_relations"] = pa.array(relations, WORDS)
    else:
        labels = labels_from(shared(), sentences, namer)
    needed = {"tokens", "text", "text_start", "starts", "ends"} & set(batch.column_names)
    entities = map(_entities, batch.select(list(needed)).to_pylist(), labels)
    return with_columns(
        batch,
        predicted_labels=pa.array(labels, WORDS),
        entities=pa.array(entities, pa.list_(ENTITY)),
        **trees,
    )


def labels_of(tagger: Tagger, batch: pa.Table, column: str) -> pa.Array:
    """The frozen model's labels for the sentences in `column`."""
    return pa.array(labels_from(tagger, _sentences(batch, column), partial(_name, batch)), WORDS)


def _sentences(batch: pa.Table, column: str) -> list[list[str]]:
    return [words or [] for words in batch[column].to_pylist()]


def _name(batch: pa.Table, row: int) -> str:
    if not {"document_id", "sentence_index"} <= set(batch.column_names):
        return "the sentence"
    return f"{batch['document_id'][row]}, sentence {batch['sentence_index'][row]}"


def _entities(row: dict[str, Any], labels: Any) -> list[tuple[Any, ...]]:
    if not has_positions(labels):
        return []
    entities = []
    for first, stop, label in sorted(entity_spans(labels)):
        text, start, end = " ".join(row["tokens"][first:stop]), None, None
        if row.get("text") is not None and row.get("starts") is not None:
            low, high, before = row["starts"][first], row["ends"][stop - 1], row["text_start"] or 0
            text, start, end = row["text"][low:high], before + low, before + high
        entities.append((label, text, first, stop - 1, start, end))
    return entities
