"""CSV and TSV with a header. The separator is the one under which a row names the text's column."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

import pyarrow as pa

from dat_spark.corpus.columns import Columns
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import BadRecordError, Outcome, Record, Rejected, UnreadableError
from dat_spark.corpus.streams import numbered_lines

_SEPARATORS = ",\t;|"
# A title, notes and empty rows may stand above the header.
_HEADER_WITHIN = 20
_ROWS_TO_TELL = 4

Line = tuple[int, str | Rejected]


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    columns: Columns


def find_header(lines: list[Line], options: ReadOptions) -> Header:
    faults: list[tuple[int, int, str]] = []
    for number, line in lines[:_HEADER_WITHIN]:
        if isinstance(line, Rejected):
            raise UnreadableError(line.reason, number)
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                names = [cell.strip() or f"column_{i}" for i, cell in enumerate(cells, 1)]
                try:
                    columns = Columns.of(names, options)
                except BadRecordError as error:
                    faults.append((number, len(names), str(error)))
                    continue
                if len({name.lower() for name in names}) < len(names):
                    raise UnreadableError("two columns have the same name", number)
                return Header(number, separator, names, columns)
    number, _, cause = next(
        (fault for fault in faults if fault[1] > 1), (faults or [(1, 0, "it is empty")])[0]
    )
    raise UnreadableError(cause, number)


def fields(head: BinaryIO, options: ReadOptions) -> list[pa.Field]:
    header = find_header(list(islice(numbered_lines(head, options), _HEADER_WITHIN)), options)
    return header.columns.fields(dict.fromkeys(header.names, pa.string()))


def records(
    stream: BinaryIO, options: ReadOptions, is_word_list: bool = False
) -> Iterator[Outcome]:
    rest = numbered_lines(stream, options)
    head = list(islice(rest, _HEADER_WITHIN))
    header = find_header(head, options)
    width = len(header.names)
    if not is_word_list:
        _require_sentences(head, header, options)
    for number, cells in _rows(chain(head[header.line :], rest), header.separator, options):
        if isinstance(cells, Rejected):
            yield cells
        elif not "".join(cells).strip() or cells == header.names:
            continue
        elif len(cells) < width or any(cells[width:]):
            yield Rejected(number, f"{len(cells)} columns where the header has {width}")
        else:
            try:
                yield Record(
                    number, header.columns.record(dict(zip(header.names, cells, strict=False)))
                )
            except BadRecordError as error:
                yield Rejected(number, str(error))


def _require_sentences(head: list[Line], header: Header, options: ReadOptions) -> None:
    """Rows of one token each would pass for sentences of one word."""
    roles = list(header.columns.names.values())
    rows = [row for _, row in _rows(iter(head[header.line :]), header.separator, options)]
    whole = [row for row in rows if isinstance(row, list) and len(row) >= len(roles) and any(row)]
    if "tokens" in roles and len(whole) >= _ROWS_TO_TELL:
        words = [row[roles.index("tokens")] for row in whole]
        if not any(" " in cell or cell.startswith('["') for cell in words):
            raise UnreadableError(
                "each row has one token, and not a sentence; save it as CoNLL, with tabs, and a "
                "blank line between sentences",
                header.line + 1,
            )


def _rows(
    lines: Iterator[Line], separator: str, options: ReadOptions
) -> Iterator[tuple[int, list[str] | Rejected]]:
    """Each row, which may span lines, with the number of its first line."""
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line[1] if isinstance(line[1], str) else "\n"

    csv.field_size_limit(max(csv.field_size_limit(), options.max_document_bytes))
    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        taken.clear()
        row: list[str] | Rejected
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            text = taken[0][1]
            if separator == "\t" and len(taken) == 1 and isinstance(text, str):
                row = text.rstrip("\r\n").split("\t")  # Plain TSV gives quotes no meaning.
            else:
                row = Rejected(taken[0][0], f"a quote is not closed or not doubled ({error})")
        yield taken[0][0], next((line for _, line in taken if isinstance(line, Rejected)), row)
