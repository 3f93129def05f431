"""`predict` as a step over rows, which adds the frozen model's answers as columns."""

import warnings
from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.predict import Entity, predict
from dat_spark.adaptation.prediction.translating import Rows, translated
from dat_spark.adaptation.sentences import Sentences, TokenOffsets
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.reserved import keep_input_columns
from dat_spark.corpus.schema import NUMBERS, WORDS, extended, with_columns
from dat_spark.corpus.text.labels import unnamed
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from, trees_from
from dat_spark.frozen.onnx import OnnxInt8
from dat_spark.frozen.protocol import Tagger
from dat_spark.frozen.transformer import Transformer

# `start` and `end` count characters of the document, and are null where the input had no text.
# `confidence` is null where the frozen model has no probabilities.
ENTITY = pa.struct(
    {
        "label": pa.string(),
        "text": pa.string(),
        "first_token": pa.int32(),
        "last_token": pa.int32(),
        "start": pa.int64(),
        "end": pa.int64(),
        "confidence": pa.float64(),
    }
)
PREDICTED = [pa.field("predicted_labels", WORDS), pa.field("entities", pa.list_(ENTITY))]
PREDICTED_TREES = [pa.field("predicted_heads", NUMBERS), pa.field("predicted_relations", WORDS)]

_CHECKED_SENTENCES = 100


def tagged(sentences: Rows, model: Model, tagger: Tagger) -> Rows:
    """The translated rows, with `PREDICTED` and, from a parser, `PREDICTED_TREES`."""
    check_tagger(tagger, sentences)
    rows = translated(keep_input_columns(sentences, PREDICTED + PREDICTED_TREES), model)
    schema = extended(rows.schema, PREDICTED + PREDICTED_TREES * gives_trees(model, tagger))
    return rows.map(partial(tag_batch, rows.share(model), rows.share(tagger)), schema)


def tag_batch(model: Shared[Model], tagger: Shared[Any], batch: pa.Table) -> pa.Table:
    """The step of `tagged`, on rows that have a `translation`."""
    sentences = Sentences(batch)
    predictions = predict(model(), sentences, tagger())
    labels = [own.labels for own in predictions]
    _warn_if_unnamed({label for own in labels[:_CHECKED_SENTENCES] for label in own})
    entities = [
        [_entity_row(entity, words, layout) for entity in own.entities]
        for own, words, layout in zip(predictions, sentences.tokens, sentences.layouts, strict=True)
    ]
    columns = {
        "predicted_labels": pa.array(labels, WORDS),
        "entities": pa.array(entities, pa.list_(ENTITY)),
    }
    if gives_trees(model(), tagger()):
        translation = [words or [] for words in batch["translation"].to_pylist()]
        trees = trees_from(tagger(), translation, sentences.name)
        columns["predicted_heads"] = pa.array([[t.head for t in own] for own in trees], NUMBERS)
        columns["predicted_relations"] = pa.array([[t.relation for t in o] for o in trees], WORDS)
    return with_columns(batch, **columns)


def gives_trees(model: Model, tagger: Tagger) -> bool:
    """Entities from repaired views would pay for the trees with one more reading of the text."""
    if not (isinstance(tagger, Adapter) and tagger.parses):
        return False
    return not (model.rewriter_type.changes_tokens and tagger.reads_text)


def check_tagger(tagger: Tagger, sentences: Dataset) -> None:
    """What can be found wrong with a frozen model before the work starts."""
    if isinstance(tagger, Transformer):
        _warn_if_unnamed(set(tagger.model.labels.names))
    if isinstance(tagger, OnnxInt8):
        tagger.check(Sentences(sentences.head(_CHECKED_SENTENCES)).tokens)


def labels_of(tagger: Tagger, batch: pa.Table) -> pa.Array:
    """The frozen model's own labels for the tokens."""
    sentences = Sentences(batch)
    return pa.array(labels_from(tagger, sentences.tokens, sentences.name), WORDS)


def _warn_if_unnamed(labels: set[str]) -> None:
    if numbers := unnamed(labels):
        message = (
            f"the tagger's labels are numbers with no known meaning, such as {numbers[0]}, so they "
            "give no entities; name them in order after its SPEC, as in NAME#O,B-PER,I-PER"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)


def _entity_row(entity: Entity, words: list[str], layout: TokenOffsets | None) -> tuple[Any, ...]:
    (first, stop, label), confidence, characters = entity
    if layout is None:
        return label, " ".join(words[first:stop]), first, stop - 1, None, None, confidence
    low, high = characters or (layout.starts[first], layout.ends[stop - 1])
    before = layout.text_start or 0
    return label, layout.text[low:high], first, stop - 1, before + low, before + high, confidence
