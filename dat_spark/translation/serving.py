"""Answer a request to a served model: one row out for each row in."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.sentences import retokenised
from dat_spark.corpus.streams import is_encodable
from dat_spark.errors import InputError
from dat_spark.translation.model import Model, words_array


def answered(
    model: Model, tokens: Iterable[Sequence[str] | None], texts: Iterable[str | None]
) -> pa.Table:
    """`tokens`, `translation` and `model_id`. A row's text is tokenised as the source was."""
    rows = list(zip(tokens, texts, strict=True))
    for number, (words, text) in enumerate(rows, 1):
        if (words is None) == (text is None):
            raise InputError(f"row {number}: give either `tokens`, a list of words, or `text`")
        if text is not None and not is_encodable(text):
            raise InputError(f"row {number}: its text is not valid Unicode")
    raw = pa.table({"text": pa.array([text for _, text in rows if text is not None], pa.string())})
    split = iter(retokenised(model.tokenisation or ReadOptions.tokenisation, raw)["tokens"])
    sentences = words_array(next(split).as_py() if words is None else words for words, _ in rows)
    return pa.table(
        {
            "tokens": sentences,
            "translation": model.translate(sentences),
            "model_id": pa.repeat(model.id, len(rows)),
        }
    )
