"""Translate a dataset of sentences."""

from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.raw_text import rendered
from dat_spark.adaptation.sentences import Sentences
from dat_spark.adaptation.views import View
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.reserved import keep_input_columns
from dat_spark.corpus.schema import WORDS, extended, with_columns

Rows = TypeVar("Rows", bound=Dataset)

# `rewritten` is the number of tokens that changed.
TRANSLATION = [
    pa.field("translation", WORDS),
    pa.field("rewritten", pa.int64()),
    pa.field("model_id", pa.string()),
]
REPAIRED = [pa.field("repaired_text", pa.string())]


def translated(sentences: Rows, model: Model) -> Rows:
    added = TRANSLATION + REPAIRED * model.rewriter_type.changes_tokens
    sentences = keep_input_columns(sentences, added)
    step = partial(translate_batch, sentences.share(model))
    return sentences.map(step, extended(sentences.schema, added))


def translate_batch(shared: Shared[Model], batch: pa.Table) -> pa.Table:
    model = shared()
    sentences = Sentences(batch)
    translation, rewritten = model.translate_encoded(sentences.encoded)
    ids = pa.repeat(model.id, len(batch))
    columns = {"translation": translation, "rewritten": pa.array(rewritten), "model_id": ids}
    if model.rewriter_type.changes_tokens:
        columns["repaired_text"] = _as_text(model.rewriter.views(sentences.encoded)[-1], sentences)
    return with_columns(batch, **columns)


def _as_text(view: View, sentences: Sentences) -> pa.Array:
    if not any(sentences.layouts):
        return pc.binary_join(view.sentences, " ")
    views = view.named(view.name, np.ones(len(sentences))).by_sentence(sentences.tokens)
    texts = [
        rendered(own, layout).text if layout else " ".join(own.tokens)
        for own, layout in zip(filter(None, views), sentences.layouts, strict=True)
    ]
    return pa.array(texts, pa.string())
