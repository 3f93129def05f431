"""The rows of a CSV or TSV file. A stray quote costs its own line, never the lines after it."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import Any, NamedTuple

from dat_spark.corpus.options import Quoting, ReadOptions
from dat_spark.corpus.reading.records import Rejected
from dat_spark.corpus.reading.streams import Line

DIALECTS: dict[Quoting, dict[str, Any]] = {
    "double": {"skipinitialspace": True},
    "backslash": {"skipinitialspace": True, "doublequote": False, "escapechar": "\\"},
    "none": {"quoting": csv.QUOTE_NONE},
}
_SAMPLE_ROWS = 200
_TSV_CELL = r'(?:"(?:[^"]++|"")*+"|[^"\t\r\n]*+)'
_QUOTED_TSV_ROW = re.compile(rf"{_TSV_CELL}(?:\t{_TSV_CELL})*+\s*")
_NEEDLESSLY_QUOTED = re.compile(r'"[^",;]+"')
_DIGITS = re.compile(r"\d+")


class Row(NamedTuple):
    """`line` is the number of its first line, and `raw` its text in the file."""

    line: int
    cells: list[Any]
    raw: str = ""


def rows(
    lines: Iterator[Line], separator: str, width: int, is_header_quoted: bool, options: ReadOptions
) -> Iterator[Row | Rejected]:
    """The rows below a header of `width` cells. Every line is in exactly one of them."""
    quoting, limit = options.quoting, options.max_document_bytes
    csv.field_size_limit(max(csv.field_size_limit(), limit))
    if quoting is None and separator == "\t" and not is_header_quoted:
        lines, ahead = tee(lines)
        first = islice(_parsed(ahead, separator, width, None, limit), _SAMPLE_ROWS)
        sample = [row for row in first if isinstance(row, Row)]
        quoting = "none" if _is_plain_tsv(sample, width) else None
    return _parsed(lines, separator, width, quoting, limit)


def _is_plain_tsv(sample: list[Row], width: int) -> bool:
    """Whether quotes are text. Spreadsheets and pandas quote cells of TSV, and scripts don't."""
    plain = quoted = 0
    for _, cells, raw in sample:
        if '"' not in raw:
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


def _parsed(
    lines: Iterator[Line], separator: str, width: int, quoting: Quoting | None, limit: int
) -> Iterator[Row | Rejected]:
    """With no `quoting` it expects doubled quotes, but does not let a cell hold whole rows."""
    style = DIALECTS[quoting or "double"]
    dialect = csv.reader((), delimiter=separator, strict=True, **style).dialect
    may_be_plain, pushed_back = quoting is None and separator == "\t", deque[Line]()
    # A quote that is open before this line would fail as the last one did. Not following it
    # again keeps the time linear.
    failed_at = 0
    while line := pushed_back.popleft() if pushed_back else next(lines, None):
        number, text = line
        if isinstance(text, Rejected):
            yield text
            continue
        more, fault = list[Line](), None
        try:
            following = _following(pushed_back, lines, more, limit) if number >= failed_at else ()
            cells = next(csv.reader(chain([text], following), dialect))
        except csv.Error as error:
            fault = f"is not closed or not doubled ({error})"
        texts = [text, *(line for _, line in more if isinstance(line, str))] if more else [text]
        if more and not (fault or quoting) and _are_rows(texts, separator, width, len(cells)):
            fault = "opens a cell that would hold the next rows"
        if fault:  # The first line stands alone, and the others are read again.
            pushed_back.extendleft(reversed(more))
            failed_at = more[-1][0] if more else failed_at
            rejected = Rejected(number, f"a quote {fault}; --quoting says how the file quotes")
            yield Row(number, _plain_cells(text), text) if may_be_plain else rejected
        elif not more:
            is_plain = may_be_plain and len(cells) != width == text.count("\t") + 1
            yield Row(number, _plain_cells(text) if is_plain else cells, text)
        else:
            bad_lines = (line for _, line in more if isinstance(line, Rejected))
            yield next(bad_lines, Row(number, cells, "".join(texts)))


def _following(
    pushed_back: deque[Line], lines: Iterator[Line], taken: list[Line], limit: int
) -> Iterator[str]:
    """The next lines, for as long as a quoted cell goes on. Each is noted in `taken`."""
    while limit >= 0 and (line := pushed_back.popleft() if pushed_back else next(lines, None)):
        taken.append(line)
        text = line[1] if isinstance(line[1], str) else "\n"
        limit -= len(text)
        yield text


def _are_rows(texts: list[str], separator: str, width: int, cells: int) -> bool:
    """Whether the lines of one quoted row are each a row, so that its quotes were strays."""
    split = [text.split(separator) for text in texts if not text.isspace()]
    if width == 1 or any(len(row) < width for row in split):
        return False
    # Prose has commas on every line, but seldom tabs, or a number at the same end of each.
    ends = ({_DIGITS.sub("0", row[end].strip()) for row in split} for end in (0, -1))
    has_numbers = any(len(shapes) == 1 and "0" in shapes.pop() for shapes in ends)
    return separator == "\t" or cells != width or has_numbers
