"""A sheet is rows under a header, in CSV, TSV or xlsx. Only this module finds a header."""

import csv
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import Line, numbered_lines
from dat_spark.corpus.reading.records import BadRecordError, Rejected, UnreadableError, quoted_names
from dat_spark.corpus.reading.streams import ZIP_MAGIC, open_bytes, require_known_content
from dat_spark.corpus.tabular import delimited
from dat_spark.corpus.tabular.delimited import Row
from dat_spark.corpus.tabular.workbooks import worksheets
from dat_spark.errors import DatSparkWarning, InputError

# Given a row's cells, it raises `BadRecordError` with the reason why they are not the header.
HeaderCheck = Callable[[list[str]], object]

_SEPARATORS = ",\t;|"
# A title, notes and empty rows may stand above the header.
_HEADER_WITHIN = 20


class Header(NamedTuple):
    line: int
    names: list[str]
    separator: str = ""


@dataclass(frozen=True)
class Sheet:
    """Each of `rows` has a cell for each name, or is rejected. Empty rows are left out."""

    header: Header
    rows: Iterator[Row]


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
    check = partial(_require_names, required, min_columns)
    try:
        with open_bytes(path, options) as stream:
            require_known_content(stream)
            if stream.peek(4).startswith(ZIP_MAGIC):
                sheet = _filled_sheet(workbook_sheets(stream, options, check), required, path)
            else:
                sheet = csv_sheet(numbered_lines(stream, options), options, check)
            names = [name.lower() for name in sheet.header.names]
            for number, cells, _ in sheet.rows:
                if isinstance(cells, Rejected):
                    raise UnreadableError(cells.reason, cells.place)
                stripped = (cell.strip() if isinstance(cell, str) else cell for cell in cells)
                yield NamedRow(number, dict(zip(names, stripped, strict=True)))
    except UnreadableError as error:
        raise InputError.at(path, error.place, str(error)) from error


def _filled_sheet(sheets: dict[str, Sheet], required: Sequence[str], path: str) -> Sheet:
    listed, filled = {name: list(sheet.rows) for name, sheet in sheets.items()}, []
    for name, rows in listed.items():
        places = [
            list(map(str.lower, sheets[name].header.names)).index(n.lower()) for n in required
        ]
        if any(
            isinstance(cells, list) and all(cells[p] != "" for p in places) for _, cells, _ in rows
        ):
            filled.append(name)
    if len(filled) > 1:
        message = f"{path}: the sheets {quoted_names(filled)} are all filled; the first is read"
        warnings.warn(message, DatSparkWarning, stacklevel=3)
    name = next(iter(filled or sheets))
    return Sheet(sheets[name].header, iter(listed[name]))


def _require_names(required: Sequence[str], min_columns: int, names: list[str]) -> None:
    missing = [name for name in required if name.lower() not in map(str.lower, names)]
    needed = f"it needs the header: {','.join(required)}"
    if missing:
        raise BadRecordError(f"no column {missing[0]!r} among {quoted_names(names)}; {needed}")
    if len(names) < min_columns:
        raise BadRecordError(f"fewer than {min_columns} columns; {needed}, and more")


def csv_sheet(
    lines: Iterator[Line], options: ReadOptions, check: HeaderCheck, default_separator: str = ","
) -> Sheet:
    """The separator is the one under which a row passes `check`, or the default for one column."""
    head = list(islice(lines, _HEADER_WITHIN))
    header = _find_header(_split_each_way(head, options), check)
    separator = header.separator if len(header.names) > 1 else default_separator
    below = chain(head[header.line :], lines)
    is_quoted = '"' in str(head[header.line - 1][1])
    rows = delimited.rows(below, separator, len(header.names), is_quoted, options)
    return Sheet(header, _fitted(rows, header.names))


def workbook_sheets(stream: BinaryIO, options: ReadOptions, check: HeaderCheck) -> dict[str, Sheet]:
    """The sheets that have a header, by name. There is at least one."""
    sheets, faults = {}, []
    for name, rows in worksheets(stream, options).items():
        head = list(islice(rows, _HEADER_WITHIN))
        candidates = (Header(n, _names(cells)) for n, cells, _ in head if isinstance(cells, list))
        try:
            header = _find_header(candidates, check)
        except UnreadableError as error:
            faults += [error] if head else []
            continue
        below = map(partial(_padded, len(header.names)), chain(head[header.line :], rows))
        sheets[name] = Sheet(header, _fitted(below, header.names))
    if not sheets:
        raise faults[0] if faults else UnreadableError("its visible sheets are empty")
    return sheets


def _split_each_way(lines: list[Line], options: ReadOptions) -> Iterator[Header]:
    for number, line in lines:
        if isinstance(line, Rejected):
            raise UnreadableError(line.reason, number)
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            with suppress(csv.Error):
                cells = delimited.cells_of(line, separator, options.quoting)
                yield Header(number, _names(cells), separator)


def _names(cells: list[Any]) -> list[str]:
    return [str(cell).strip() or f"column_{place}" for place, cell in enumerate(cells, 1)]


def _find_header(candidates: Iterable[Header], check: HeaderCheck) -> Header:
    faults: list[tuple[Header, str]] = []
    for header in candidates:
        try:
            check(header.names)
        except BadRecordError as error:
            faults += [(header, str(error))] if header.names else []
            continue
        if len({name.lower() for name in header.names}) < len(header.names):
            raise UnreadableError("two columns have the same name", header.line)
        return header
    if not faults:
        raise UnreadableError("it is empty", 1)
    # A row of one cell is more likely a title than the header.
    header, cause = next((fault for fault in faults if len(fault[0].names) > 1), faults[0])
    raise UnreadableError(cause, header.line)


def _padded(width: int, row: Row) -> Row:
    """A workbook does not store the empty cells at the end of a row."""
    assert isinstance(row.cells, list)
    return row._replace(cells=row.cells + [""] * (width - len(row.cells)))


def _fitted(rows: Iterable[Row], names: list[str]) -> Iterator[Row]:
    width = len(names)
    for row in rows:
        cells = row.cells
        if isinstance(cells, Rejected):
            yield row
        elif not any(str(cell).strip() for cell in cells) or _repeats(cells, names):
            continue
        elif len(cells) == width:
            yield row
        elif len(cells) < width or any(cell != "" for cell in cells[width:]):
            cause = f"{len(cells)} columns where the header has {width}"
            yield row._replace(cells=Rejected(row.line, cause))
        else:
            yield row._replace(cells=cells[:width])


def _repeats(cells: list[Any], names: list[str]) -> bool:
    """Files that were joined have their header again, the later ones after a byte-order mark."""
    last = len(names) - 1
    if len(cells) != len(names) or (last and _names(cells)[last] != names[last]):
        return False
    return _names([str(cells[0]).lstrip("\ufeff"), *cells[1:]]) == names
