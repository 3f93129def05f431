"""What each task does to write a job's rows: it renders them, and counts them in the same pass.

A task reads, works and writes in one chain of generators. The reader notes each file that it has
finished, and the last stage adds one row, the task's report, to what it hands on.
"""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pyarrow as pa

from dat_spark.corpus.dataset import Dataset, Step
from dat_spark.corpus.reading.records import AUDIT
from dat_spark.corpus.schema import conformed
from dat_spark.corpus.writers import TOTALS, TextFormat, Totals, rendered
from dat_spark.reports.spreadsheet import csv_header, csv_rows

# Consumes all of a task's sentences, and gives the rows to hand on, if any.
Writer = Callable[[Iterator[pa.Table]], Iterable[pa.Table]]

# With a prefix, since they may stand beside a user's columns.
COUNTS = pa.schema([(f"_dat_{name}", pa.int64()) for name in TOTALS.names])
REPORT = COUNTS.append(pa.field("_dat_audit", pa.binary()))

_NOTED = ContextVar[list[pa.Table] | None]("noted", default=None)

FileFormat = TextFormat | Literal["csv"]
BYTES = pa.schema([("bytes", pa.binary())])

# Without it, Excel takes a CSV file for the encoding of its locale.
_BYTE_ORDER_MARK = "\ufeff"


def note_piece(audit_row: pa.Table) -> None:
    """For `Plan.on_piece_read`. Outside a counted pass, it does nothing."""
    if (noted := _NOTED.get()) is not None:
        noted.append(audit_row)


def with_reports(sentences: Dataset, writer: Writer, written: Iterable[pa.Field] = ()) -> Dataset:
    """The rows that `writer` gives, which have the fields `written`, and each task's report."""
    schema = pa.schema([*(field.with_nullable(True) for field in written), *REPORT])
    return sentences.then(partial(_write_and_report, writer, schema), schema)


def read_reports(reports: pa.Table) -> tuple[Totals, pa.Table]:
    """The sentences that were written, and the audit of the files that they came from."""
    audits = (pa.ipc.open_stream(audit).read_all() for audit in reports["_dat_audit"].to_pylist())
    totals = Totals(*(sum(reports[name].to_pylist()) for name in COUNTS.names))
    return totals, pa.concat_tables([AUDIT.empty_table(), *audits])


def _write_and_report(
    writer: Writer, schema: pa.Schema, batches: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    totals, audits = Totals(), [AUDIT.empty_table()]

    def counted(batch: pa.Table) -> pa.Table:
        nonlocal totals
        totals += Totals.of(batch)
        return batch

    _NOTED.set(audits)
    try:
        yield from (conformed(rows, schema) for rows in writer(map(counted, batches)))
    finally:
        _NOTED.set(None)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), AUDIT) as stream:
        stream.write_table(pa.concat_tables(audits))
    values = [*vars(totals).values(), sink.getvalue().to_pybytes()]
    yield conformed(pa.table([[value] for value in values], schema=REPORT), schema)


@dataclass(frozen=True)
class Renderer:
    """Each task renders its own rows, and the driver only lays the parts end to end."""

    format: FileFormat
    columns: Sequence[str]
    layout: Step
    is_packed: bool

    def header(self, schema: pa.Schema) -> bytes:
        if self.format != "csv":
            return b""
        return self._packed(_BYTE_ORDER_MARK.encode() + csv_header(schema))

    def __call__(self, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for rows in map(self.layout, batches):
            text = (
                csv_rows(rows)
                if self.format == "csv"
                else rendered(rows, self.format, self.columns)
            )
            yield pa.table([[self._packed(text)]], schema=BYTES)

    def _packed(self, text: bytes) -> bytes:
        # Gzip members laid end to end are one gzip file.
        return gzip.compress(text, 6, mtime=0) if self.is_packed else text
