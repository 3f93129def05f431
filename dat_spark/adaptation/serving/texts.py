"""Strings, each a whole document, as the batch that `predict` takes."""

from collections.abc import Mapping

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import is_encodable
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.errors import InputError


def sentences_of(texts: Mapping[int, str], model: Model) -> pa.Table:
    """Each sentence has the number of its text as its `row`. A blank text has no sentence."""
    most = ReadOptions.max_document_bytes
    for row, text in texts.items():
        if not is_encodable(text):
            raise InputError(f"row {row + 1}: its text is not valid Unicode")
        if len(text.encode()) > most:
            raise InputError(f"row {row + 1}: its text has more than {most:,} bytes")
    table = pa.table(places_of(list(texts)) | {"text": pa.array(texts.values(), pa.string())})
    style = model.tokenisation or ReadOptions.tokenisation
    return split_documents(table, style) if texts else table


def places_of(rows: list[int]) -> dict[str, pa.Array]:
    names = pa.array([f"row {row + 1}" for row in rows], pa.string())
    return {"row": pa.array(rows, pa.int64()), "document_id": names}
