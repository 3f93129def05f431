"""Translate a dataset of sentences."""

from functools import partial
from typing import TypeVar

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.reserved import keep_input_columns
from dat_spark.corpus.schema import WORDS, extended, with_columns

Rows = TypeVar("Rows", bound=Dataset)

# `rewritten` is the number of tokens that changed.
TRANSLATION = [
    pa.field("translation", WORDS),
    pa.field("rewritten", pa.int64()),
    pa.field("model_id", pa.string()),
]


def translated(sentences: Rows, model: Model) -> Rows:
    sentences = keep_input_columns(sentences, TRANSLATION)
    step = partial(translate_batch, sentences.share(model))
    return sentences.map(step, extended(sentences.schema, TRANSLATION))


def translate_batch(shared: Shared[Model], batch: pa.Table) -> pa.Table:
    model = shared()
    translation, rewritten = model.translate_encoded(Encoded.of(batch["tokens"]))
    ids = pa.repeat(model.id, len(batch))
    return with_columns(batch, translation=translation, rewritten=pa.array(rewritten), model_id=ids)
