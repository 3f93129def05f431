"""Read one piece of a corpus, a file or a run of its lines or row groups, as sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.files import File
from dat_spark.corpus.languages import is_wanted
from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.readers import parquet
from dat_spark.corpus.records import (
    BadRecordError,
    Filtered,
    Outcome,
    Record,
    Rejected,
    Tally,
    UnreadableError,
)
from dat_spark.corpus.schema import BATCH_SENTENCES, conformed
from dat_spark.corpus.sentences import split_documents
from dat_spark.corpus.streams import open_bytes, run_of_lines
from dat_spark.corpus.tables import sentences_of
from dat_spark.corpus.values import table_of, with_strays_folded
from dat_spark.errors import InputError

_BATCH_CHARACTERS = 1 << 20
_BATCH_TOKENS = 1 << 19


def reader(name: FormatName) -> ModuleType:
    return import_module(f"dat_spark.corpus.readers.{name}")


@dataclass(frozen=True)
class Piece:
    """Part `part` of `parts` of a file."""

    file: File
    format: FormatName
    part: int = 0
    parts: int = 1

    def error(self, rejected: Rejected) -> InputError:
        unit = {"warc": "record", "parquet": "row"}.get(self.format, "line")
        place = "" if rejected.place is None else f", {unit} {rejected.place}"
        return InputError(f"{self.file.path}{place}: {rejected.reason}")

    def batches(
        self, schema: pa.Schema, options: ReadOptions, tally: Tally | None = None
    ) -> Iterator[pa.Table]:
        """A bad record goes into the tally. With no tally, it is an error."""
        counted = Tally() if tally is None else tally
        if self.format == "parquet":
            tables = self._from_tables(options, counted)
        else:
            records = self._accepted(options, counted, is_strict=tally is None)
            tables = self._from_records(records, schema, options)
        for table in tables:
            if tally is None and counted.rejected:
                break
            yield conformed(with_strays_folded(table, schema), schema)
        if tally is None and counted.rejected:
            raise self.error(counted.rejected[0])

    def _from_tables(self, options: ReadOptions, tally: Tally) -> Iterator[pa.Table]:
        try:
            for first, rows in parquet.tables(self.file, self.part, self.parts):
                yield sentences_of(rows, self.file.path, first, options, tally)
        except (UnreadableError, BadRecordError) as error:
            tally.rejected.append(Rejected(None, str(error)))

    def outcomes(self, options: ReadOptions) -> Iterator[Outcome]:
        earlier = 0
        try:
            with open_bytes(self.file.path, options) as stream:
                if self.parts > 1:
                    stream, earlier = run_of_lines(stream, self.file.size, self.part, self.parts)
                for outcome in reader(self.format).records(stream, options):
                    yield replace(outcome, place=outcome.place + earlier) if earlier else outcome
        except UnreadableError as error:
            yield Rejected(error.place and error.place + earlier, str(error))

    def _accepted(self, options: ReadOptions, tally: Tally, is_strict: bool) -> Iterator[Record]:
        for outcome in self.outcomes(options):
            if isinstance(outcome, Record):
                outcome = _judged(outcome, options)
            tally.count(outcome)
            if isinstance(outcome, Record):
                yield outcome
            elif is_strict and isinstance(outcome, Rejected):
                raise self.error(outcome)

    def _from_records(
        self, records: Iterable[Record], schema: pa.Schema, options: ReadOptions
    ) -> Iterator[pa.Table]:
        sentences = 0
        for rows in _grouped(map(self._row, records)):
            is_raw = "tokens" not in rows[0]
            table = table_of(rows, schema)
            if is_raw:
                table = split_documents(table, options.tokenisation, wrapped=self.format == "text")
            if self.format == "text":  # One document runs through all the batches.
                place = table.schema.get_field_index("sentence_index")
                table = table.set_column(place, "sentence_index", pc.add(table[place], sentences))
                sentences += table.num_rows
            yield table

    def _row(self, record: Record) -> dict[str, Any]:
        row = record.columns
        place = row.pop("document_place", record.place)
        row.setdefault("document_id", f"{self.file.path}#{place}")
        row.setdefault("sentence_index", 0)
        return row


def _judged(record: Record, options: ReadOptions) -> Outcome:
    tokens, labels = record.columns.get("tokens"), record.columns.get("labels")
    if not is_wanted(record.columns.get("language"), options.languages):
        return Filtered(record.place)
    if tokens is None:
        return record if record.columns["text"].strip() else Filtered(record.place)
    if len(tokens) > options.max_sentence_tokens:
        return Rejected.too_long(record.place, options.max_sentence_tokens)
    if labels is not None and len(labels) != len(tokens):
        return Rejected(record.place, f"{len(labels)} labels for {len(tokens)} words")
    return record if tokens else Filtered(record.place)


def _grouped(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Batches of bounded size, each all of sentences or all of documents."""
    batch, fill = list[dict[str, Any]](), 0.0
    for row in rows:
        is_full = fill >= 1 or len(batch) == BATCH_SENTENCES
        if batch and (is_full or ("tokens" in row) != ("tokens" in batch[0])):
            yield batch
            batch, fill = [], 0.0
        batch.append(row)
        fill += len(row.get("tokens", ())) / _BATCH_TOKENS
        fill += len(row.get("text") or "") / _BATCH_CHARACTERS
    if batch:
        yield batch
