"""A sheet is rows under a header, in CSV, TSV or xlsx. Only this module finds a header."""

import csv
import io
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading import streams
from dat_spark.corpus.reading.columns import Columns, Contents
from dat_spark.corpus.reading.readers import delimited
from dat_spark.corpus.reading.readers.delimited import Row
from dat_spark.corpus.reading.records import ContentError, Filtered, Outcome, Rejected, faults_named
from dat_spark.corpus.reading.streams import Line, numbered_lines
from dat_spark.errors import warn

# Given a row's cells, it raises `ContentError` with the reason why they are not the header.
HeaderCheck = Callable[[list[str]], object]
# A row that may be the header: its line, its cells as names, and the separator that gave them.
_Header = tuple[int, list[str], str]

# A title, notes and empty rows may stand above the header.
_HEADER_WITHIN = 20
# How Excel stores a control character, such as a carriage return.
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_NO_WORKBOOK = "not a whole xlsx workbook; save it as xlsx or CSV"

_SAMPLE_ROWS, _ROWS_TO_TELL = 100, 4
_A_TOKEN_A_ROW = (
    "each row has one token, and not a sentence; save it as CoNLL, with tabs, and a blank line "
    "between sentences"
)


class Sheet(NamedTuple):
    """`line` is the header's. Each `Row` has a cell for each name. Empty rows are left out."""

    line: int
    names: list[str]
    rows: Iterator[Row | Filtered | Rejected]


class NamedRow(NamedTuple):
    """`number` is the row's line in a CSV file, or its row in a workbook, from 1."""

    number: int
    cells: dict[str, Any]


def named_rows(
    path: str | os.PathLike[str],
    required: Sequence[str],
    encoding: str = "utf-8",
    min_columns: int = 1,
) -> Iterator[NamedRow]:
    """The rows of a CSV, TSV or xlsx file as users save it. Any fault is an `InputError`.

    The header is the first row with every name in `required` and at least `min_columns` cells.
    Cells are keyed by their names in lower case. Text is stripped, and an empty cell is `""`. Cells
    of a workbook keep their types: number, bool, datetime. Of several sheets with the header, a
    filled one is read, the active one before the others.

    >>> [row.cells["word"] for row in named_rows("never.csv", ["word"])]  # doctest: +SKIP
    """
    path, options = os.fspath(path), ReadOptions(encoding=encoding)
    with faults_named(path), streams.open_bytes(path, options) as stream:
        found = _sheets_of(stream, options, partial(_require_names, required, min_columns))
        sheets = {title: list(_named(sheet)) for title, sheet in found.items()}
    filled = [
        title
        for title, rows in sheets.items()
        if any(all(row.cells[name.lower()] != "" for name in required) for row in rows)
    ]
    if len(filled) > 1:
        titles = ", ".join(map(repr, filled))
        warn(f"{path}: the sheets {titles} are all filled; the first is read")
    return iter(sheets[next(iter(filled or sheets))])


def _named(sheet: Sheet) -> Iterator[NamedRow]:
    for row in sheet.rows:
        if isinstance(row, Rejected):
            raise ContentError(row.reason, row.place)
        if isinstance(row, Row):
            cells = (cell.strip() if isinstance(cell, str) else cell for cell in row.cells)
            yield NamedRow(row.line, dict(zip(map(str.lower, sheet.names), cells, strict=True)))


def _require_names(required: Sequence[str], min_columns: int, names: list[str]) -> None:
    missing = [name for name in required if name.lower() not in map(str.lower, names)]
    needed = f"it needs the header: {','.join(required)}"
    if missing:
        raise ContentError(f"no column {missing[0]!r}; {needed}")
    if len(names) < min_columns:
        raise ContentError(f"fewer than {min_columns} columns; {needed}, and more")


def _sheets_of(
    stream: io.BufferedReader, options: ReadOptions, check: HeaderCheck, lone_separator: str = ","
) -> dict[str, Sheet]:
    """The sheets that have a header, by title. There is at least one, and a text file is one.

    Its separator is the one under which a row passes `check`, or for one column `lone_separator`.
    """
    if not stream.peek(4).startswith(streams.ZIP_MAGIC):
        head = list(islice(lines := numbered_lines(stream, options), _HEADER_WITHIN))
        line, names, separator = text_header(head, options, check)
        separator = separator if len(names) > 1 else lone_separator
        below, is_quoted = chain(head[line:], lines), '"' in str(head[line - 1][1])
        rows = delimited.rows(below, separator, len(names), is_quoted, options)
        return {"": Sheet(line, names, _fitted(rows, names, options))}
    sheets, faults = {}, []
    for title, cells in _worksheets(stream, options).items():
        top = list(islice(cells, _HEADER_WITHIN))
        try:
            line, names, _ = _find_header(((row.line, _names(row.cells), "") for row in top), check)
            sheets[title] = Sheet(line, names, _fitted(chain(top[line:], cells), names, options))
        except ContentError as error:
            faults += [error] if top else []
    if not sheets:
        raise faults[0] if faults else ContentError("its visible sheets are empty")
    return sheets


def text_header(head: list[Line], options: ReadOptions, check: HeaderCheck) -> _Header:
    return _find_header(_split_each_way(head[:_HEADER_WITHIN], options), check)


def _split_each_way(lines: list[Line], options: ReadOptions) -> Iterator[_Header]:
    style = delimited.DIALECTS[options.quoting or "double"]
    for number, line in lines:
        if isinstance(line, Rejected):
            raise ContentError(line.reason, number)
        for separator in sorted(",\t;|", key=line.count, reverse=True):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, **style))
                yield number, _names(cells), separator


def _names(cells: list[Any]) -> list[str]:
    return [str(cell).strip() or f"column_{place}" for place, cell in enumerate(cells, 1)]


def _find_header(candidates: Iterable[_Header], check: HeaderCheck) -> _Header:
    faults: list[tuple[bool, int, str]] = []
    for line, names, separator in candidates:
        try:
            check(names)
        except ContentError as error:
            # A row of one cell is more likely a title than the header, so its fault comes last.
            faults += [(len(names) == 1, line, str(error))] if names else []
            continue
        if len({name.lower() for name in names}) < len(names):
            raise ContentError("two columns have the same name", line)
        return line, names, separator
    _, line, cause = min(faults, key=lambda fault: fault[0], default=(True, 1, "it is empty"))
    raise ContentError(cause, line)


def _fitted(
    rows: Iterable[Row | Rejected], names: list[str], options: ReadOptions
) -> Iterator[Row | Filtered | Rejected]:
    width = len(names)
    for row in rows:
        if isinstance(row, Rejected):
            yield row
            continue
        # A workbook, whose rows have no `raw`, does not store the empty cells at the end of a row.
        cells = row.cells if row.raw else row.cells + [""] * (width - len(row.cells))
        is_kept = options.keeps_blank and row.raw.strip() and len(cells) >= width
        if not (is_kept or any(str(cell).strip() for cell in cells)):
            continue
        if len(cells) < width or any(cell != "" for cell in cells[width:]):
            count = len(row.raw.splitlines())
            quoted = f", in a quoted row of {count} lines" if count > 1 else ""
            yield Rejected(row.line, f"{len(cells)} columns where the header has {width}{quoted}")
        # Files that were joined have their header again. In one column, that may as well be text.
        elif width > 1 and cells[-1] == names[-1] and _names(cells) == names and not is_kept:
            yield Filtered(row.line, "header")
        else:
            yield Row(row.line, cells[:width], row.raw)


def _worksheets(stream: io.BufferedReader, options: ReadOptions) -> dict[str, Iterator[Row]]:
    """The visible sheets, the active one first, or `options.sheet`. Formulas give values."""
    import openpyxl  # It takes a fifth of a second.

    content = streams.seekable(stream)
    with streams.damage_named(_NO_WORKBOOK, Exception):  # openpyxl has no base class of errors.
        members = zipfile.ZipFile(content).infolist()
        unpacked, packed = sum(m.file_size for m in members), sum(m.compress_size for m in members)
        streams.require_plausible_size(unpacked, packed, options)
        with warnings.catch_warnings(action="ignore"):  # Of styles, which are not read.
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    if options.sheet is None:
        sheets = sorted(book.worksheets, key=lambda sheet: sheet is not book.active)
        return {s.title: _worksheet_rows(s) for s in sheets if s.sheet_state == "visible"}
    if options.sheet not in book.sheetnames:
        raise ContentError(f"no sheet {options.sheet!r} among {', '.join(book.sheetnames)}")
    return {options.sheet: _worksheet_rows(book[options.sheet])}


def _worksheet_rows(sheet: Any) -> Iterator[Row]:
    with streams.damage_named(_NO_WORKBOOK, Exception):
        sheet.reset_dimensions()  # Some programs state too few rows.
        for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            yield Row(number, list(map(_value, cells)))


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell)
    return "" if cell is None else cell


def sheet_records(stream: io.BufferedReader, options: ReadOptions) -> Iterator[Outcome]:
    """A sheet as a corpus. A workbook gives the rows that its sheet would give as CSV."""
    # Under a header of one column a comma is part of the text, so only a tab separates.
    sheets = _sheets_of(stream, options, partial(Columns.of, options=options), lone_separator="\t")
    if len(sheets) > 1:
        listed = ", ".join(map(repr, sheets))
        raise ContentError(f"the sheets {listed} all have text; name one with --sheet")
    ((line, names, rest),) = sheets.values()
    head = list(islice(rest, _SAMPLE_ROWS))
    sound = [list(map(_as_string, row.cells)) for row in head if isinstance(row, Row)]
    samples = {name: [cells[place] for cells in sound] for place, name in enumerate(names)}
    columns = _columns(samples, line, options)
    yield columns.layout(dict.fromkeys(names, pa.string()))
    for row in chain(head, rest):
        if isinstance(row, Row):
            cells = row.cells if row.raw else list(map(_as_string, row.cells))
            values = dict(zip(names, cells, strict=True))
            yield columns.outcome(row.line, values, len(row.raw) or sum(map(len, cells)))
        else:
            yield row


def _columns(samples: dict[str, list[str]], line: int, options: ReadOptions) -> Columns:
    found = Contents.of(samples, are_cells=True)
    # A column that has only empty lists is not taken for spans.
    spans = {name for name in found.spans if set(samples[name]) - {"", "[]"}}
    columns = Columns.of(samples, options, found._replace(spans=frozenset(spans)))
    for name in (name for name, role in columns.names.items() if role == "tokens"):
        if name in found.misnamed and any(samples[name]) and options.word_column is None:
            cause = f"the column {name!r} holds numbers; name the text with --text-column"
            raise ContentError(cause, line)
        are_single = not any(" " in cell or cell.startswith("[") for cell in samples[name])
        if are_single and len(samples[name]) >= _ROWS_TO_TELL:
            raise ContentError(_A_TOKEN_A_ROW, line + 1)
    return columns


def _as_string(cell: object) -> str:
    # A workbook stores a date as its midnight.
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)
