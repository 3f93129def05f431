"""CSV and TSV with a header. The separator is the one under which a row names the text's column."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import Line, numbered_lines
from dat_spark.corpus.reading.records import (
    BadRecordError,
    FileLayout,
    Outcome,
    Rejected,
    UnreadableError,
)
from dat_spark.corpus.tabular.columns import Columns, Contents
from dat_spark.corpus.tabular.delimited import Row
from dat_spark.corpus.tabular.sheets import Sheet, csv_sheet

_SAMPLE_ROWS = 100
_ROWS_TO_TELL = 4


class _Sampled(NamedTuple):
    columns: Columns
    rows: Iterator[Row]


def find_sheet(lines: Iterator[Line], options: ReadOptions) -> Sheet:
    # Under a header of one column a comma is part of the text, so only a tab separates.
    return csv_sheet(lines, options, partial(Columns.of, options=options), default_separator="\t")


def layout(head: BinaryIO, options: ReadOptions) -> FileLayout:
    return sheet_layout(find_sheet(numbered_lines(head, options), options), options)


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    return sheet_records(find_sheet(numbered_lines(stream, options), options), options)


def sheet_layout(sheet: Sheet, options: ReadOptions) -> FileLayout:
    return _sampled(sheet, options).columns.layout(dict.fromkeys(sheet.header.names, pa.string()))


def sheet_records(sheet: Sheet, options: ReadOptions) -> Iterator[Outcome]:
    """Of a sheet whose cells are all strings."""
    columns, rows = _sampled(sheet, options)
    for number, cells, raw in rows:
        if isinstance(cells, Rejected):
            yield cells
            continue
        try:
            yield columns.record(number, dict(zip(columns.names, cells, strict=True)), len(raw))
        except BadRecordError as error:
            yield Rejected(number, str(error))


def _sampled(sheet: Sheet, options: ReadOptions) -> _Sampled:
    head, names = list(islice(sheet.rows, _SAMPLE_ROWS)), sheet.header.names
    sound = [row.cells for row in head if isinstance(row.cells, list)]
    samples = {name: [cells[place] for cells in sound] for place, name in enumerate(names)}
    found = Contents.of(samples, are_cells=True)
    # A column that has only empty lists is not taken for spans.
    spans = {name for name in found.spans if set(samples[name]) - {"", "[]"}}
    columns = Columns.of(names, options, found._replace(spans=frozenset(spans)))
    for name, role in columns.names.items():
        is_counts = name in found.misnamed and any(samples[name]) and options.word_column is None
        if role == "tokens" and is_counts:
            cause = f"the column {name!r} holds numbers; name the text with --text-column"
            raise UnreadableError(cause, sheet.header.line)
        are_single = not any(" " in cell or cell.startswith("[") for cell in samples[name])
        if role == "tokens" and are_single and len(sound) >= _ROWS_TO_TELL:
            raise UnreadableError(
                "each row has one token, and not a sentence; save it as CoNLL, with tabs, and a "
                "blank line between sentences",
                sheet.header.line + 1,
            )
    return _Sampled(columns, chain(head, sheet.rows))
