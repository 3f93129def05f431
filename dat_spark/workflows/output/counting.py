"""Count sentences and records in the very pass that writes them.

A task reads, works and writes in one chain of generators. The reader notes each file that it has
finished, and the last stage adds one row, the task's report, to what it hands on.
"""

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from dat_spark.corpus.dataset import Step
from dat_spark.corpus.reading.audit import AUDIT
from dat_spark.corpus.schema import conformed
from dat_spark.corpus.writing.writers import TOTALS, Totals

# With a prefix, since they may stand beside a user's columns.
COUNTS = pa.schema([(f"_dat_{name}", pa.int64()) for name in TOTALS.names])
REPORT = COUNTS.append(pa.field("_dat_audit", pa.binary()))

_NOTED = ContextVar[list[pa.Table] | None]("noted", default=None)


def note_piece(audit_row: pa.Table) -> None:
    """For `Plan.on_piece_read`. Outside a counted pass, it does nothing."""
    if (noted := _NOTED.get()) is not None:
        noted.append(audit_row)


@dataclass
class Counter:
    """The sentences that have passed, and the audit of the files that they came from."""

    totals: Totals = field(default_factory=Totals)
    audit: list[pa.Table] = field(default_factory=list)

    def counted(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        _NOTED.set(self.audit)
        try:
            for batch in batches:
                self.totals += Totals.of(batch)
                yield batch
        finally:
            _NOTED.set(None)

    def report(self) -> pa.Table:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, AUDIT) as writer:
            writer.write_table(self.audit_table())
        values = [*vars(self.totals).values(), sink.getvalue().to_pybytes()]
        return pa.table([[value] for value in values], schema=REPORT)

    def add_reports(self, rows: pa.Table) -> Self:
        """Rows that are not reports are passed over."""
        for report in rows.select(REPORT.names).drop_null().to_pylist():
            *counts, audit = report.values()
            self.totals += Totals(*counts)
            self.audit.append(pa.ipc.open_stream(audit).read_all())
        return self

    def audit_table(self) -> pa.Table:
        return pa.concat_tables([AUDIT.empty_table(), *self.audit])


def reporting_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([*(column.with_nullable(True) for column in schema), *REPORT])


def reporting(step: Step, schema: pa.Schema, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The results of a step and then the report, all with the `reporting_schema` of `schema`."""
    counter, both = Counter(), reporting_schema(schema)
    for batch in counter.counted(batches):
        yield conformed(step(batch), both)
    yield conformed(counter.report(), both)
