"""`predict` as a step over rows, which adds the frozen model's answers as columns."""

from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints
from dat_spark._util.garbage import collection_paused
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.chunks import sample_of
from dat_spark.adaptation.prediction.predict import Prediction, predict
from dat_spark.adaptation.prediction.preparing import prepared, warn_if_unnamed
from dat_spark.adaptation.prediction.routing import LANGUAGE, languages_of, routed
from dat_spark.adaptation.prediction.translating import translation_fields, with_translation
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.reserved import Rows, keep_input_columns
from dat_spark.corpus.schema import NUMBERS, WORDS, conformed, extended, with_columns
from dat_spark.corpus.text.document_bounds import column_of
from dat_spark.corpus.text.documents import Documents, edges_of, needed_columns
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.corpus.text.prose import non_prose, repeated_lines
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import trees_from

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
# Of a model with a student or several frozen models.
ATTRIBUTED_ENTITY = pa.struct([*ENTITY, pa.field("given_by", pa.string())])
PREDICTED_TREES = [pa.field("predicted_heads", NUMBERS), pa.field("predicted_relations", WORDS)]

# Why a row was not tagged: its `language`, or that it is `menu`, `code` or `repeated`.
UNTAGGED = pa.field("untagged", pa.string())

_CHECKED_SENTENCES, _COMPARED_SENTENCES = 100, 200_000


def entity_type(model: Model) -> pa.StructType:
    parts = [model, *model.by_language.values()]
    return (
        ATTRIBUTED_ENTITY if any({"student", "ensemble"} & {*p.tables} for p in parts) else ENTITY
    )


def predicted_fields(model: Model) -> list[pa.Field]:
    return [pa.field("predicted_labels", WORDS), pa.field("entities", pa.list_(entity_type(model)))]


def tagged(sentences: Rows, model: Model, tagger: Adapter, prose_only: bool = False) -> Rows:
    """The translated rows, with the `predicted_fields` and, from a parser, `PREDICTED_TREES`."""
    tagger, (model,) = prepared(tagger, [model], sentences)
    fields = translation_fields(model) + predicted_fields(model)
    if prose_only or tagger.by_language:
        fields.append(UNTAGGED)
    rows = keep_input_columns(sentences, fields + PREDICTED_TREES)
    if gives_trees(model, tagger):
        fields += PREDICTED_TREES
    if tagger.by_language:
        fields.append(LANGUAGE)
    repeated = rows.share(_repeated_lines(rows)) if prose_only else None
    step = partial(tag_batch, rows.share(model), rows.share(tagger), repeated=repeated)
    return rows.map_documents(step, extended(rows.schema, fields))


@collection_paused()
def tag_batch(
    model: Shared[Model],
    tagger: Shared[Adapter],
    batch: pa.Table,
    repeated: Shared[Ints] | None = None,
) -> pa.Table:
    """The step of `tagged`. With the `repeated` lines, only prose is tagged."""
    taggers, kind = tagger().by_language, entity_type(model())
    if repeated is None and not taggers:
        return _tagged_rows(model(), tagger(), batch, kind)
    reasons = (
        pa.nulls(len(batch), pa.string()) if repeated is None else non_prose(batch, repeated())
    )
    routes = pa.repeat("", len(batch))
    if taggers:
        routes = languages_of(Documents(batch), taggers)
        batch = with_columns(batch, language=routes)
        reasons = pc.if_else(pc.is_in(routes, pa.array(taggers)), reasons, "language")

    def step(language: str | None, rows: pa.Table) -> pa.Table:
        if language is None:
            return _untagged_rows(model(), rows, kind)
        part, own = model().for_language(language), taggers.get(language, tagger())
        return _tagged_rows(part, own, rows, kind, may_parse=not taggers)

    rows = routed(batch, pc.if_else(reasons.is_null(), routes, None), step)
    # Untagged rows lack some of these columns, and a batch may have no other rows.
    fields = translation_fields(model()) + PREDICTED_TREES * gives_trees(model(), tagger())
    return with_columns(conformed(rows, extended(rows.schema, fields)), untagged=reasons)


def entities_in(model: Model, tagger: Adapter, documents: Documents) -> pa.Array:
    """The column `entities` alone. For a short text that is quicker than `tag_batch`."""
    if tagger.by_language:
        return tag_batch(lambda: model, lambda: tagger, documents.rows)["entities"]
    return entity_lists(predict(model, documents, tagger), entity_type(model))


def _repeated_lines(rows: Dataset) -> Ints:
    if "url" not in rows.schema.names:
        return np.empty(0, np.int64)
    columns = [*needed_columns(rows.schema), "url"]
    return repeated_lines(sample_of(rows.select(*columns), _COMPARED_SENTENCES)[0])


def _untagged_rows(model: Model, rows: pa.Table, kind: pa.StructType) -> pa.Table:
    text = Encoded.of(rows["tokens"])
    return with_columns(
        rows,
        translation=rows["tokens"].cast(WORDS),
        rewritten=pa.repeat(0, len(rows)),
        model_id=pa.repeat(model.id, len(rows)),
        predicted_labels=text.nested(pa.repeat(OUTSIDE, len(text.ids))),
        entities=pa.repeat(pa.scalar([], pa.list_(kind)), len(rows)),
    )


def _tagged_rows(
    model: Model, tagger: Adapter, batch: pa.Table, kind: pa.StructType, may_parse: bool = True
) -> pa.Table:
    documents = Documents(batch)
    prediction = predict(model, documents, tagger)
    last_view = prediction.evidence.views[-1].text
    rows = with_translation(documents, model, prediction.rewritings.translation, last_view)
    warn_if_unnamed(chain.from_iterable(prediction.labels[:_CHECKED_SENTENCES]))
    columns = {
        "predicted_labels": pa.array(prediction.labels, WORDS),
        "entities": entity_lists(prediction, kind),
    }
    if may_parse and gives_trees(model, tagger):
        trees = trees_from(tagger, rows["translation"].to_pylist(), documents.name)
        columns["predicted_heads"] = pa.array([[t.head for t in tree] for tree in trees], NUMBERS)
        columns["predicted_relations"] = pa.array(
            [[t.relation for t in tree] for tree in trees], WORDS
        )
    return with_columns(rows, **columns)


def gives_trees(model: Model, tagger: Adapter) -> bool:
    """Not where entities come from repaired text, since trees would need a second reading."""
    return tagger.parses and not (model.rewriter_type.changes_tokens and tagger.reads_text)


def entity_lists(prediction: Prediction, kind: pa.StructType) -> pa.ListArray:
    """Each entity is in the row in which it starts, and its tokens are those of that row."""
    documents, spans = prediction.evidence.documents, prediction.entities
    (firsts, stops), offsets = documents.token_ranges(spans), documents.encoded.offsets
    rows = documents.encoded.sentences_of(firsts)
    shifts = column_of(documents.rows, "text_start").fill_null(0).to_numpy() - documents.origins
    columns = [
        [span.type for span in spans],
        [documents.text[start:end] for start, end, _ in spans],
        firsts - offsets[rows],
        np.minimum(stops, offsets[rows + 1]) - offsets[rows] - 1,
        *(
            pa.array(edges + shifts[rows], mask=~documents.is_raw[rows])
            for edges in edges_of(spans)
        ),
        prediction.confidences,
        *([prediction.givers] if kind == ATTRIBUTED_ENTITY else []),
    ]
    arrays = [pa.array(column, field.type) for column, field in zip(columns, kind, strict=True)]
    bounds = np.searchsorted(rows, np.arange(len(documents) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(bounds, pa.StructArray.from_arrays(arrays, fields=list(kind)))
