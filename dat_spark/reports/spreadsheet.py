"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

_BATCH_ROWS = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@")
# It starts like a formula, and is none. Every cell that was read from CSV comes here as text.
_NEGATIVE_NUMBER = re.compile(r"-([0-9]+|[0-9]*[.,][0-9]+)([eE][-+]?[0-9]+)?")


def write_csv(table: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        file.write(csv_header(table.schema))
        for start in range(0, len(table), _BATCH_ROWS):
            file.write(csv_rows(table.slice(start, _BATCH_ROWS)))


def csv_header(schema: pa.Schema) -> bytes:
    return _lines([schema.names])


def csv_rows(table: pa.Table) -> bytes:
    return _lines(zip(*(column.to_pylist() for column in table.columns), strict=True))


def inert(value: object) -> object:
    """Text that could be read as a formula gets a leading apostrophe."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return "'" + value
    return value


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    """A list of words or numbers is joined by spaces, and other nested values are JSON."""
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, list) and all(isinstance(item, str | int | float) for item in value):
        value = " ".join(map(str, value))
    elif isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return value if _NEGATIVE_NUMBER.fullmatch(str(value)) else inert(str(value))
