"""Translate a dataset of sentences."""

from functools import partial

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.alignment import ViewText
from dat_spark.adaptation.prediction.routing import languages_of, routed
from dat_spark.adaptation.views import Rewrites, View
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.reserved import Rows, keep_input_columns
from dat_spark.corpus.schema import WORDS, conformed, extended, with_columns
from dat_spark.corpus.text.documents import Documents

# `rewritten` is the number of tokens that changed.
TRANSLATION = [
    pa.field("translation", WORDS),
    pa.field("rewritten", pa.int64()),
    pa.field("model_id", pa.string()),
]
REPAIRED = [pa.field("repaired_text", pa.string())]


def translation_fields(model: Model) -> list[pa.Field]:
    parts = [model, *model.by_language.values()]
    changes_tokens = any(part.rewriter_type.changes_tokens for part in parts)
    return TRANSLATION + (REPAIRED if changes_tokens else [])


def translated(sentences: Rows, model: Model) -> Rows:
    sentences = keep_input_columns(sentences, added := translation_fields(model))
    step = partial(translate_batch, sentences.share(model))
    schema = extended(sentences.schema, added)
    if model.rewriter_type.changes_tokens or model.by_language:
        return sentences.map_documents(step, schema)
    return sentences.map(step, schema)


def translate_batch(shared: Shared[Model], batch: pa.Table) -> pa.Table:
    if not (model := shared()).by_language:
        return _translated_rows(model, batch)
    languages = languages_of(Documents(batch), model.by_language)
    found = routed(
        batch, languages, lambda code, rows: _translated_rows(model.for_language(str(code)), rows)
    )
    # A batch may have no row in a language that gives `repaired_text`.
    return conformed(found, extended(found.schema, translation_fields(model)))


def _translated_rows(model: Model, batch: pa.Table) -> pa.Table:
    documents = Documents(batch)
    if not model.rewriter_type.changes_tokens:
        return with_translation(documents, model, model.rewriter.rewrite(documents.encoded))
    views, translation = model.rewriter.rewritings(View.of(documents.encoded, documents.spaces))
    return with_translation(documents, model, translation, ViewText(views[-1], documents))


def with_translation(
    documents: Documents, model: Model, translation: Rewrites, last_view: ViewText | None = None
) -> pa.Table:
    words, rewritten = translation.applied_to(documents.encoded)
    ids = pa.repeat(model.id, len(documents))
    columns = {"translation": words, "rewritten": pa.array(rewritten), "model_id": ids}
    if last_view is not None and model.rewriter_type.changes_tokens:
        columns["repaired_text"] = last_view.sentence_texts
    return with_columns(documents.rows, **columns)
