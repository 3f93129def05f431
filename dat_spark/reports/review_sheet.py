"""The review sheet as a file for a spreadsheet, in which every phrase stays text."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from dat_spark.reports.page import visible
from dat_spark.reports.spreadsheet import inert

# The answer stands beside the suggestion, and the long examples come last.
_WIDTHS = {"phrase": 32, "count": 8, "suggested": 14, "answer": 14, "examples": 110}
_LINE_HEIGHT = 15


def write_csv_sheet(sheet: pa.Table, path: Path) -> None:
    # Excel takes a file with no byte-order mark for one in the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(inert, row) for row in _rows(sheet, "  |  "))


def write_xlsx_sheet(sheet: pa.Table, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    page = (workbook := Workbook()).active
    page.title, page.freeze_panes = "questions", "B2"
    for number, row in enumerate(_rows(sheet, "\n"), 1):
        page.row_dimensions[number].height = _LINE_HEIGHT * (row[-1].count("\n") + 1)
        for column, value in enumerate(row, 1):
            cell = page.cell(number, column, visible(value) if isinstance(value, str) else value)
            cell.alignment = Alignment(vertical="top", wrap_text=True)
            cell.font = Font(bold=number == 1)
            if isinstance(value, str):
                cell.data_type, cell.number_format = "s", "@"
    for letter, width in zip("ABCDE", _WIDTHS.values(), strict=True):
        page.column_dimensions[letter].width = width
    with path.open("wb") as file:
        workbook.save(file)


def _rows(sheet: pa.Table, between_examples: str) -> Iterator[list[Any]]:
    yield list(_WIDTHS)
    for row in sheet.to_pylist():
        row |= {
            "phrase": " ".join(row["phrase"]),
            "examples": between_examples.join(row["examples"]),
        }
        yield [row[name] for name in _WIDTHS]
