"""An Excel workbook. Its sheet gives the rows that the same sheet would give as CSV."""

from collections.abc import Iterator
from datetime import datetime, time
from functools import partial
from typing import BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.readers.csv import sheet_layout, sheet_records
from dat_spark.corpus.reading.records import (
    FileLayout,
    Outcome,
    Rejected,
    UnreadableError,
    quoted_names,
)
from dat_spark.corpus.tabular.columns import Columns
from dat_spark.corpus.tabular.delimited import Row
from dat_spark.corpus.tabular.sheets import Sheet, workbook_sheets


def layout(stream: BinaryIO, options: ReadOptions) -> FileLayout:
    """It needs the whole file."""
    return sheet_layout(_sheet(stream, options), options)


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    return sheet_records(_sheet(stream, options), options)


def _sheet(stream: BinaryIO, options: ReadOptions) -> Sheet:
    sheets = workbook_sheets(stream, options, partial(Columns.of, options=options))
    if len(sheets) > 1:
        names = quoted_names(list(sheets))
        raise UnreadableError(f"the sheets {names} all have text; name one with --sheet")
    (sheet,) = sheets.values()
    return Sheet(sheet.header, map(_as_strings, sheet.rows))


def _as_strings(row: Row) -> Row:
    if isinstance(row.cells, Rejected):
        return row
    cells = list(map(_as_string, row.cells))
    return Row(row.line, cells, "".join(cells))


def _as_string(cell: object) -> str:
    # A workbook stores a date as its midnight.
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)
