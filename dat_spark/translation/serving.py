"""Answer a request to a served model: one row out for each row in."""

from typing import Any

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.sentences import retokenised
from dat_spark.corpus.streams import is_encodable
from dat_spark.errors import InputError
from dat_spark.translation.model import Model, words_array


def answered(model: Model, tokens: list[list[str] | None], texts: list[str | None]) -> pa.Table:
    """A row with no tokens has its text tokenised like the source. With neither, it stays null."""
    raw = {row: text for row, text in enumerate(texts) if text is not None and tokens[row] is None}
    for row, text in raw.items():
        if not is_encodable(text):
            raise InputError(f"row {row + 1}: its text is not valid Unicode")
    style = model.tokenisation or ReadOptions.tokenisation
    split = retokenised(style, pa.table({"text": pa.array(raw.values(), pa.string())}))
    made = dict(zip(raw, split["tokens"].to_pylist(), strict=True))
    rows: list[Any] = [made.get(row, words) for row, words in enumerate(tokens)]
    sentences = words_array(rows)
    return pa.table(
        {
            "tokens": sentences,
            "translation": model.translate(sentences),
            "model_id": pa.repeat(model.id, len(sentences)),
        }
    )
