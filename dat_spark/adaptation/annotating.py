"""A model's predictions as columns of the sentences. `translate` is `tag` with no frozen model.

`entity_rows` and `document_rows` lay those out again, with a row for each entity or document.
"""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous, offsets_of
from dat_spark._util.garbage import collection_paused
from dat_spark.adaptation.alignment import ViewText
from dat_spark.adaptation.chain import Prediction
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import prepared, warn_if_unnamed
from dat_spark.adaptation.routing import Routed, in_order, predictions
from dat_spark.adaptation.sampling import sample_of
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset, Rows, Shared, keep_input_columns
from dat_spark.corpus.schema import NUMBERS, OWN_NAMES, WORDS, conformed, extended, with_columns
from dat_spark.corpus.text.prose import repeated_lines
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import trees_from

# `start` and `end` count characters of the document, and are null where the input had no text.
# `confidence` is null where the frozen model has no probabilities.
_ENTITY = {
    "label": pa.string(),
    "text": pa.string(),
    "first_token": pa.int32(),
    "last_token": pa.int32(),
    "start": pa.int64(),
    "end": pa.int64(),
    "confidence": pa.float64(),
}
_TREES = {"predicted_heads": NUMBERS, "predicted_relations": WORDS}
_CHECKED_SENTENCES, _COMPARED_SENTENCES = 100, 200_000

_OF_A_SENTENCE = OWN_NAMES | {"rewritten", "repaired_text", "untagged"}
_PLACE = ("document_id", "sentence_index")
# Of no use beside an entity, or given under another name.
_LEFT_OUT = ("text", "text_start", "space_before", "space_after", "rewritten", "repaired_text")


def entity_type(model: Model) -> pa.StructType:
    """With `given_by`, where an entity may come from several frozen models or from a part."""
    each = [model, *model.by_language.values()]
    has_givers = any(own.members or any(p.answers_first for p in own.scorers) for own in each)
    return pa.struct(_ENTITY | ({"given_by": pa.string()} if has_givers else {}))


def added_columns(model: Model, tagger: Adapter | None, prose_only: bool = False) -> pa.Schema:
    """`rewritten` is the number of tokens that changed, and `untagged` is as `Routed` has it."""
    columns = {"translation": WORDS, "rewritten": pa.int64(), "model_id": pa.string()}
    if any(own.changes_tokens for own in (model, *model.by_language.values())):
        columns["repaired_text"] = pa.string()
    if tagger is not None:
        columns |= {"predicted_labels": WORDS, "entities": pa.list_(entity_type(model))}
        if prose_only or tagger.by_language or tagger.may_reject:
            columns["untagged"] = pa.string()
        # Where entities come from repaired text, trees would need a second reading.
        if tagger.parses and not (model.changes_tokens and tagger.reads_text):
            columns |= _TREES
        if tagger.by_language:
            columns["language"] = pa.string()
    return pa.schema(columns)


def annotated(
    sentences: Rows, model: Model, tagger: Adapter | None = None, prose_only: bool = False
) -> Rows:
    """The rows with their `added_columns`."""
    if tagger is not None:
        tagger, (model,) = prepared(tagger, [model], sentences)
    added = added_columns(model, tagger, prose_only)
    # A stated `language` is replaced by its code. An earlier run's trees are not passed on as ours.
    ours = [field for field in added if field.name != "language"]
    rows = keep_input_columns(sentences, ours + list(pa.schema(_TREES)) * (tagger is not None))
    repeated = _repeated_lines(rows) if prose_only else None
    step = partial(_step, rows.share(model), rows.share(tagger), rows.share(repeated))
    return rows.map_documents(step, extended(rows.schema, list(added)))


@collection_paused()
def annotate(
    model: Model, tagger: Adapter | None, rows: pa.Table, repeated: Ints | None = None
) -> pa.Table:
    """The step of `annotated`, for a model and a tagger that are `prepared`."""
    added = added_columns(model, tagger, repeated is not None)

    def columns_of(routed: Routed) -> pa.Table:
        return conformed(pa.table(_columns(routed, model, tagger, added)), added)

    found = in_order(predictions(model, tagger, Batch(rows), repeated), columns_of)
    return with_columns(rows, **dict(zip(found.column_names, found.columns, strict=True)))


def entity_columns(prediction: Prediction) -> tuple[list[int], dict[str, list[Any]]]:
    """The row in which each entity starts, and its fields. Its tokens are those of that row."""
    batch, spans, offsets = prediction.batch, prediction.entities, prediction.batch.tokens.offsets
    firsts, stops = batch.token_ranges(spans)
    rows = batch.tokens.sentences_of(firsts)
    # What turns a place in the batch into one in its document, which only raw text has.
    shifts = (
        np.array([start or 0 for start in batch.column("text_start")], np.int64) - batch.origins
    )
    starts, ends = edges = (np.array([spans.starts, spans.ends]) + shifts[rows]).astype(object)
    edges[:, ~batch.is_raw[rows]] = None
    return rows.tolist(), {
        "label": spans.types.tolist(),
        "text": [batch.text[start:end] for start, end, _ in spans],
        "first_token": (firsts - offsets[rows]).tolist(),
        "last_token": (np.minimum(stops, offsets[rows + 1]) - offsets[rows] - 1).tolist(),
        "start": starts.tolist(),
        "end": ends.tolist(),
        "confidence": prediction.confidences,
        "given_by": prediction.givers,
    }


def _step(
    model: Shared[Model],
    tagger: Shared[Adapter | None],
    repeated: Shared[Ints | None],
    rows: pa.Table,
) -> pa.Table:
    return annotate(model(), tagger(), rows, repeated())


def _columns(
    routed: Routed, model: Model, tagger: Adapter | None, added: pa.Schema
) -> dict[str, Any]:
    prediction, batch = routed.prediction, routed.prediction.batch
    rewriting, translation = prediction.evidence.rewriting, prediction.translation
    changed = batch.tokens.sentences_of(rewriting.translation.places)
    columns = {"translation": translation, "rewritten": np.bincount(changed, minlength=len(batch))}
    for name, value in (
        ("model_id", model.id),
        ("language", routed.language),
        ("untagged", routed.untagged),
    ):
        columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(batch))
    if prediction.chain.changes_tokens:
        columns["repaired_text"] = pa.array(
            map(str.strip, ViewText(rewriting.last).rows), pa.string()
        )
    if tagger is None:
        return columns
    warn_if_unnamed(chain.from_iterable(prediction.labels[:_CHECKED_SENTENCES]))
    (rows, fields), kind = entity_columns(prediction), added.field("entities").type.value_type
    entities = pa.StructArray.from_arrays(
        [pa.array(fields[f.name], f.type) for f in kind], fields=list(kind)
    )
    bounds = np.searchsorted(rows, np.arange(len(batch) + 1)).astype(np.int32)
    columns["entities"] = pa.ListArray.from_arrays(bounds, entities)
    columns["predicted_labels"] = pa.array(prediction.labels, WORDS)
    if "predicted_heads" in added.names and not routed.untagged:
        trees = trees_from(tagger, translation.to_pylist(), batch.name)
        columns["predicted_heads"] = pa.array([[t.head for t in tree] for tree in trees], NUMBERS)
        columns["predicted_relations"] = pa.array(
            [[t.relation for t in tree] for tree in trees], WORDS
        )
    return columns


def _repeated_lines(rows: Dataset) -> Ints:
    if "url" not in rows.schema.names:
        return np.empty(0, np.int64)
    columns = [*needed_columns(rows.schema), "url"]
    return repeated_lines(sample_of(rows.select(*columns), _COMPARED_SENTENCES)[0])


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
