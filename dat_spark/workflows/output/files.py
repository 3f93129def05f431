"""Rows as the bytes of a single file: CoNLL, JSON Lines, text, or CSV for a spreadsheet."""

import csv
import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from dat_spark.corpus.dataset import Step
from dat_spark.corpus.writing.writers import TextFormat, rendered
from dat_spark.reports.spreadsheet import inert

FileFormat = TextFormat | Literal["csv"]
BYTES = pa.schema([("bytes", pa.binary())])

# Without it, Excel takes a CSV file for the encoding of its locale.
_BYTE_ORDER_MARK = "\ufeff"
# It starts like a formula, and is none. Every cell that was read from CSV comes here as text.
_NEGATIVE_NUMBER = re.compile(r"-([0-9]+|[0-9]*[.,][0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Renderer:
    """Each task renders its own rows, and the driver only lays the parts end to end."""

    format: FileFormat
    columns: Sequence[str]
    layout: Step
    is_packed: bool

    def header(self, schema: pa.Schema) -> bytes:
        if self.format != "csv":
            return b""
        return self._packed(_BYTE_ORDER_MARK.encode() + _csv_lines([schema.names]))

    def __call__(self, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for rows in map(self.layout, batches):
            if self.format == "csv":
                text = _csv_lines(zip(*(each.to_pylist() for each in rows.columns), strict=True))
            else:
                text = rendered(rows, self.format, self.columns)
            yield pa.table([[self._packed(text)]], schema=BYTES)

    def _packed(self, text: bytes) -> bytes:
        # Gzip members laid end to end are one gzip file.
        return gzip.compress(text, 6, mtime=0) if self.is_packed else text


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue().encode()


def _csv_cell(value: Any) -> Any:
    """A list of words or numbers is joined by spaces, and other nested values are JSON."""
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, list) and all(isinstance(item, str | int | float) for item in value):
        value = " ".join(map(str, value))
    elif isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return value if _NEGATIVE_NUMBER.fullmatch(str(value)) else inert(str(value))
