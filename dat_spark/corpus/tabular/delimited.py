"""The rows of a CSV or TSV file. A stray quote costs its own line, never the lines after it."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice, tee
from typing import Any, NamedTuple

from dat_spark.corpus.options import Quoting, ReadOptions
from dat_spark.corpus.reading.lines import Line
from dat_spark.corpus.reading.records import Rejected

_DIALECTS: dict[Quoting, dict[str, Any]] = {
    "double": {"skipinitialspace": True},
    "backslash": {"skipinitialspace": True, "doublequote": False, "escapechar": "\\"},
    "none": {"quoting": csv.QUOTE_NONE},
}
_SAMPLE_ROWS = 200
_TSV_CELL = r'(?:"(?:[^"]++|"")*+"|[^"\t\r\n]*+)'
_QUOTED_TSV_ROW = re.compile(rf"{_TSV_CELL}(?:\t{_TSV_CELL})*+\s*")
_NEEDLESSLY_QUOTED = re.compile(r'"[^",;]+"')
_DIGITS = re.compile(r"\d+")
_QUOTING_FLAG = "--quoting says how the file quotes"


class Row(NamedTuple):
    """`line` is the number of its first line, and `raw` its text in the file."""

    line: int
    cells: list[Any] | Rejected
    raw: str = ""


def cells_of(line: str, separator: str, quoting: Quoting | None = None) -> list[str]:
    """One line by itself. Raises `csv.Error` if it is no row."""
    return next(csv.reader([line], delimiter=separator, **_DIALECTS[quoting or "double"]))


def rows(
    lines: Iterator[Line], separator: str, width: int, is_header_quoted: bool, options: ReadOptions
) -> Iterator[Row]:
    """The rows below a header of `width` cells. Every line is in exactly one of them."""
    csv.field_size_limit(max(csv.field_size_limit(), options.max_document_bytes))
    quoting = options.quoting
    if quoting is None and separator == "\t" and not is_header_quoted:
        lines, ahead = tee(lines)
        sample = list(islice(_Parser(ahead, separator, width, None, options), _SAMPLE_ROWS))
        quoting = "none" if _is_plain_tsv(sample, width) else None
    return iter(_Parser(lines, separator, width, quoting, options))


def _is_plain_tsv(sample: list[Row], width: int) -> bool:
    """Whether quotes are text. Spreadsheets and pandas quote cells of TSV, and scripts don't."""
    plain = quoted = 0
    for _, cells, raw in sample:
        if '"' not in raw or isinstance(cells, Rejected):
            continue
        if not _QUOTED_TSV_ROW.fullmatch(raw) or len(cells) != width:
            plain += 1
        elif any(mark in cell for cell in cells for mark in '"\t\r\n'):
            is_split_plainly = cells == _plain_cells(raw)
            plain, quoted = plain + is_split_plainly, quoted + (not is_split_plainly)
    if plain or quoted:
        return plain > quoted
    # A writer quotes either a whole column, or only the cells that need it.
    table = [cells for row in sample if len(cells := _plain_cells(row.raw)) == width]
    for column in zip(*table, strict=True):
        needless = [cell for cell in column if _NEEDLESSLY_QUOTED.fullmatch(cell)]
        is_tokenised = any(cell.startswith('" ') and cell.endswith(' "') for cell in needless)
        if is_tokenised or (needless and any(" " in c and c[0] != '"' for c in column)):
            return True
    return False


def _plain_cells(line: str) -> list[str]:
    return line.rstrip("\r\n").split("\t")


class _Parser:
    """With no `quoting` it expects doubled quotes, but does not let a cell hold whole rows."""

    def __init__(
        self,
        lines: Iterator[Line],
        separator: str,
        width: int,
        quoting: Quoting | None,
        options: ReadOptions,
    ) -> None:
        self._lines, self._separator, self._width, self._quoting = lines, separator, width, quoting
        self._limit = options.max_document_bytes
        self._dialect = csv.reader(
            (), delimiter=separator, strict=True, **_DIALECTS[quoting or "double"]
        ).dialect
        self._pushed_back = deque[Line]()
        # A quote that is open before this line would fail as the last one did. Not following it
        # again keeps the time linear.
        self._failed_at = 0

    def __iter__(self) -> Iterator[Row]:
        while (line := self._next_line()) is not None:
            number, text = line
            yield Row(number, text) if isinstance(text, Rejected) else self._row(number, text)

    def _next_line(self) -> Line | None:
        return self._pushed_back.popleft() if self._pushed_back else next(self._lines, None)

    def _row(self, number: int, text: str) -> Row:
        more: list[Line] = []
        try:
            cells = next(csv.reader(self._feed(number, text, more), self._dialect))
        except csv.Error as error:
            return self._alone(number, text, more, f"is not closed or not doubled ({error})")
        if not more:
            is_plain = len(cells) != self._width and self._fits_as_plain_tsv(text)
            return Row(number, _plain_cells(text) if is_plain else cells, text)
        texts = [text, *(line for _, line in more if isinstance(line, str))]
        if self._quoting is None and self._are_rows(texts, len(cells) == self._width):
            return self._alone(number, text, more, "opens a cell that would hold the next rows")
        fault = next((line for _, line in more if isinstance(line, Rejected)), None)
        if fault is None and (len(cells) < self._width or any(cells[self._width :])):
            cause = f"{len(cells)} columns where the header has {self._width}"
            fault = Rejected(number, f"{cause}, in a quoted row that ends on line {more[-1][0]}")
        return Row(number, fault or cells, "".join(texts))

    def _feed(self, number: int, text: str, more: list[Line]) -> Iterator[str]:
        yield text
        size = len(text)
        while number >= self._failed_at and size <= self._limit and (line := self._next_line()):
            more.append(line)
            text = line[1] if isinstance(line[1], str) else "\n"
            size += len(text)
            yield text

    def _alone(self, number: int, text: str, more: list[Line], fault: str) -> Row:
        """The first line by itself. The others are read again."""
        if more:
            self._pushed_back.extendleft(reversed(more))
            self._failed_at = more[-1][0]
        if self._quoting is None and self._separator == "\t":
            return Row(number, _plain_cells(text), text)
        return Row(number, Rejected(number, f"a quote {fault}; {_QUOTING_FLAG}"), text)

    def _fits_as_plain_tsv(self, text: str) -> bool:
        is_tsv = self._quoting is None and self._separator == "\t"
        return is_tsv and text.count("\t") + 1 == self._width

    def _are_rows(self, texts: list[str], fits: bool) -> bool:
        """Whether the lines of one quoted row are each a row, so that its quotes were strays."""
        split = [text.split(self._separator) for text in texts if not text.isspace()]
        if self._width == 1 or any(len(cells) < self._width for cells in split):
            return False
        # Prose has commas on every line, but seldom tabs, or a number at the same end of each.
        ends = ({_DIGITS.sub("0", cells[end].strip()) for cells in split} for end in (0, -1))
        has_numbers = any(len(shapes) == 1 and "0" in shapes.pop() for shapes in ends)
        return self._separator == "\t" or not fits or has_numbers
