"""A corpus in CSV, TSV or xlsx. A workbook gives the rows that its sheet would give as CSV."""

import io
from collections.abc import Iterator
from datetime import datetime, time
from functools import partial
from itertools import chain, islice

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import Outcome, UnreadableError
from dat_spark.corpus.tabular.columns import Columns, Contents
from dat_spark.corpus.tabular.delimited import Row
from dat_spark.corpus.tabular.sheets import sheets_of

_SAMPLE_ROWS, _ROWS_TO_TELL = 100, 4
_A_TOKEN_A_ROW = (
    "each row has one token, and not a sentence; save it as CoNLL, with tabs, and a blank line "
    "between sentences"
)


def records(stream: io.BufferedReader, options: ReadOptions) -> Iterator[Outcome]:
    # Under a header of one column a comma is part of the text, so only a tab separates.
    sheets = sheets_of(stream, options, partial(Columns.of, options=options), lone_separator="\t")
    if len(sheets) > 1:
        listed = ", ".join(map(repr, sheets))
        raise UnreadableError(f"the sheets {listed} all have text; name one with --sheet")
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
            raise UnreadableError(cause, line)
        are_single = not any(" " in cell or cell.startswith("[") for cell in samples[name])
        if are_single and len(samples[name]) >= _ROWS_TO_TELL:
            raise UnreadableError(_A_TOKEN_A_ROW, line + 1)
    return columns


def _as_string(cell: object) -> str:
    # A workbook stores a date as its midnight.
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)
