"""The sheets of an xlsx workbook, as rows of typed cells."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import UnreadableError
from dat_spark.corpus.reading.streams import require_plausible_size, seekable
from dat_spark.corpus.tabular.delimited import Row
from dat_spark.errors import DatSparkError

# How Excel stores a control character, such as a carriage return.
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def worksheets(stream: BinaryIO, options: ReadOptions) -> dict[str, Iterator[Row]]:
    """The visible sheets, the active one first, or `options.sheet`. Formulas give values."""
    import openpyxl  # It takes a fifth of a second.

    stream = seekable(stream)
    with _faults_named():
        members = zipfile.ZipFile(stream).infolist()
        unpacked = sum(member.file_size for member in members)
        require_plausible_size(unpacked, sum(member.compress_size for member in members), options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and extensions, which are not read.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    if options.sheet is None:
        sheets = sorted(book.worksheets, key=lambda sheet: sheet is not book.active)
        return {s.title: _rows(s) for s in sheets if s.sheet_state == "visible"}
    if options.sheet not in book.sheetnames:
        raise UnreadableError(f"no sheet {options.sheet!r} among {', '.join(book.sheetnames)}")
    return {options.sheet: _rows(book[options.sheet])}


def _rows(sheet: Any) -> Iterator[Row]:
    with _faults_named():
        sheet.reset_dimensions()  # Some programs state too few rows.
        for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            yield Row(number, list(map(_value, cells)))


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell)
    return "" if cell is None else cell


@contextmanager
def _faults_named() -> Iterator[None]:
    try:
        yield
    except (DatSparkError, UnreadableError):
        raise
    except Exception as error:  # openpyxl has no base class for its errors.
        raise UnreadableError(
            f"not a whole xlsx workbook ({error}); save it as xlsx or CSV"
        ) from error
