"""Answer a request to a served model: one row out for each row in."""

from typing import Any

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import is_encodable
from dat_spark.corpus.schema import words_array
from dat_spark.corpus.text.tokeniser import tokenise
from dat_spark.errors import InputError


def answered(model: Model, tokens: list[list[str] | None], texts: list[str | None]) -> pa.Table:
    """A row with no tokens has its text tokenised like the source. With neither, it stays null."""
    style = model.tokenisation or ReadOptions.tokenisation
    rows: list[Any] = list(tokens)
    for row, raw in enumerate(texts):
        if raw is None or tokens[row] is not None:
            continue
        if not is_encodable(raw):
            raise InputError(f"row {row + 1}: its text is not valid Unicode")
        rows[row] = tokenise(pa.array([raw]), style).words.to_pylist()
    sentences = words_array(rows)
    return pa.table(
        {
            "tokens": sentences,
            "translation": model.translate(sentences),
            "model_id": pa.repeat(model.id, len(sentences)),
        }
    )
