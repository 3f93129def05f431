"""Rows as CSV that a spreadsheet opens as it stands."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from dat_spark.reports.spreadsheet import inert

# Without it, Excel takes the file for the encoding of its locale.
_BYTE_ORDER_MARK = "\ufeff"


def csv_header(schema: pa.Schema) -> bytes:
    return (_BYTE_ORDER_MARK + _lines([schema.names])).encode()


def csv_rows(batch: pa.Table) -> bytes:
    """A list of words or numbers is joined by spaces, and other nested values are JSON."""
    return _lines(zip(*(column.to_pylist() for column in batch.columns), strict=True)).encode()


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    cells = ([inert(_cell(value)) for value in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str | int | float) for item in value):
        return " ".join(map(str, value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value if isinstance(value, int | float | None) else str(value)
