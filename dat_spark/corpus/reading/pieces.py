"""Read one piece of a corpus, a file or a run of its lines or row groups, as sentences."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.lines import can_be_split, part_of_lines
from dat_spark.corpus.reading.records import (
    CONTENT_FAULTS,
    BadRecordError,
    FileLayout,
    Filtered,
    Outcome,
    Record,
    Rejected,
    Tally,
)
from dat_spark.corpus.reading.streams import open_bytes, require_known_content
from dat_spark.corpus.schema import BATCH_SENTENCES, OWN_NAMES, extended, input_name
from dat_spark.corpus.tabular.columns import LONGEST_ID
from dat_spark.corpus.tabular.label_names import named
from dat_spark.corpus.tabular.tables import sentences_of
from dat_spark.corpus.tabular.values import fitted, table_of
from dat_spark.corpus.text.languages import is_wanted
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.errors import InputError

_BATCH_CHARACTERS = 1 << 21
_BATCH_TOKENS = 1 << 19
_UNITS = {"warc": "record", "parquet": "row", "xlsx": "row"}


def reader(name: FormatName) -> ModuleType:
    return import_module(f"dat_spark.corpus.reading.readers.{name}")


@dataclass(frozen=True)
class Piece:
    """Part `part` of `parts` of a file. A zip archive is read as its `members`."""

    file: File
    format: FormatName
    part: int = 0
    parts: int = 1
    members: tuple["Piece", ...] = ()

    def error(self, rejected: Rejected) -> InputError:
        unit = _UNITS.get(self.format, "line")
        place = "" if rejected.place is None else f", {unit} {rejected.place}"
        return InputError(f"{self.file}{place}: {rejected.reason}")

    def batches(
        self, schema: pa.Schema, options: ReadOptions, tally: Tally | None = None
    ) -> Iterator[pa.Table]:
        """A bad record goes into the tally. With no tally, it is an error."""
        for piece in self.members or (self,):
            counted = Tally(stops_at_a_reject=tally is None)
            for table in piece._tables(schema, options, counted):
                if counted.has_stopped:
                    break
                yield table
            if tally is not None:
                tally.add(counted, piece.file.member)
            elif counted.rejected:
                raise piece.error(counted.rejected[0])

    def outcomes(self, options: ReadOptions) -> Iterator[Outcome]:
        earlier = 0
        try:
            with open_bytes(self.file.path, options, self.file.member) as stream:
                module = reader(self.format)
                if not self.part:
                    require_known_content(stream)
                is_split = self.parts > 1 and can_be_split(stream, options)
                if is_split and module.has_lines(stream, options):
                    lines, earlier = part_of_lines(stream, self.file.size, self.part, self.parts)
                    for outcome in module.line_records(lines, options):
                        yield replace(outcome, place=outcome.place + earlier)
                elif not self.part:  # The first part reads a file that can't be split after all.
                    yield from module.records(stream, options)
        except CONTENT_FAULTS as error:
            rejected = Rejected.because_of(error)
            if earlier or not self.part:
                yield replace(rejected, place=rejected.place and rejected.place + earlier)

    def _tables(self, schema: pa.Schema, options: ReadOptions, tally: Tally) -> Iterator[pa.Table]:
        if self.format == "parquet":
            return self._from_tables(schema, options, tally)
        return self._from_records(schema, options, tally)

    def _from_tables(
        self, schema: pa.Schema, options: ReadOptions, tally: Tally
    ) -> Iterator[pa.Table]:
        try:
            for first, rows in reader("parquet").tables(self.file, options, self.part, self.parts):
                if isinstance(rows, Rejected):
                    tally.count(rows)
                    continue
                counted = Tally()
                table = fitted(sentences_of(rows, str(self.file), first, options, counted), schema)
                tally.add(counted)
                yield table
        except CONTENT_FAULTS as error:
            tally.count(Rejected.because_of(error))

    def _from_records(
        self, schema: pa.Schema, options: ReadOptions, tally: Tally
    ) -> Iterator[pa.Table]:
        sentences = 0
        for records in _grouped(self._sound(options, tally)):
            for table in self._built(records, schema, options, tally):
                if self.format == "text":  # One document runs through all the batches.
                    place = schema.get_field_index("sentence_index")
                    table = table.set_column(place, schema[place], pc.add(table[place], sentences))
                    sentences += table.num_rows
                yield table

    def _sound(self, options: ReadOptions, tally: Tally) -> Iterator[Record]:
        name, partitions = str(self.file), self.file.partitions
        for outcome in self.outcomes(options):
            if isinstance(outcome, Record):
                row = outcome.columns
                if partitions:
                    _add_partitions(row, partitions)
                row.setdefault("document_id", f"{name}#{row.pop('document_place', outcome.place)}")
                row.setdefault("sentence_index", 0)
                outcome = _checked(outcome, options)
            if isinstance(outcome, Record):
                yield outcome
                continue
            tally.count(outcome)
            if tally.has_stopped:
                return

    def _built(
        self, records: list[Record], schema: pa.Schema, options: ReadOptions, tally: Tally
    ) -> Iterator[pa.Table]:
        """Records count as accepted only once they are rows. Halving finds one that can't be."""
        try:
            table = table_of([record.columns for record in records], schema)
            if "tokens" not in records[0].columns:
                spans = [record.spans for record in records]
                is_labelled = "labels" in schema.names and spans.count(None) < len(spans)
                wrapped, style = self.format == "text", options.tokenisation
                spans = spans if is_labelled else None
                table = split_documents(table, style, wrapped, spans, options.keeps_blank)
            table = fitted(table, schema)
        except CONTENT_FAULTS as error:
            if len(records) == 1:
                tally.count(replace(Rejected.because_of(error), place=records[0].place))
                return
            yield from self._built(records[: len(records) // 2], schema, options, tally)
            yield from self._built(records[len(records) // 2 :], schema, options, tally)
        else:
            tally.accepted += sum(record.count for record in records)
            yield table


def with_partitions(layout: FileLayout, partitions: Iterable[str]) -> FileLayout:
    """The layout of a file of records, with the columns that its folders give."""
    fields = {field.name: field for field in layout.fields}
    added = []
    for name in map(_partition_column, partitions):
        if name in fields and name != "document_id":
            added.append(fields[name].with_name(input_name(name, fields)))
        added += [] if name == "document_id" else [pa.field(name, pa.string())]
    return replace(layout, fields=list(extended(pa.schema(layout.fields), added)))


def _partition_column(name: str) -> str:
    return input_name(name, ()) if name in OWN_NAMES - {"document_id"} else name


def _add_partitions(row: dict[str, Any], partitions: Mapping[str, str | None]) -> None:
    for folder, value in partitions.items():
        name = _partition_column(folder)
        if row.get(name) is not None and name != "document_id":
            row[input_name(name, row)] = row[name]
        if value is not None or name != "document_id":
            row[name] = value


def _checked(record: Record, options: ReadOptions) -> Outcome:
    row, place = record.columns, record.place
    tokens, labels = row.get("tokens"), row.get("labels")
    if not is_wanted(row.get("language"), options.languages, None if tokens else row.get("text")):
        return Filtered(place, record.count, "other_language")
    if len(row["document_id"]) > LONGEST_ID:
        return Rejected(place, f"its id is over {LONGEST_ID:,} bytes")
    if tokens is None:
        if options.keeps_blank:
            return record
        if row["text"] is None:
            return Rejected(place, "its text is missing")
        return Filtered(place, record.count) if row["text"].isspace() or not row["text"] else record
    if len(tokens) > options.max_sentence_tokens:
        return Rejected.too_long(place, options.max_sentence_tokens)
    if labels is not None and not options.wants_labels:
        del row["labels"]
    elif labels is not None and len(labels) != len(tokens):
        return Rejected(place, f"{len(labels)} labels for {len(tokens)} words")
    elif labels is not None and options.label_names:
        try:
            row["labels"] = named(labels, options.label_names)
        except BadRecordError as error:
            return Rejected(place, str(error))
    return record if tokens or options.keeps_blank else Filtered(place)


def _grouped(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Batches of bounded size, each all of sentences or all of documents."""
    batch, fill = list[Record](), 0.0
    for record in records:
        row = record.columns
        is_full = fill >= 1 or len(batch) == BATCH_SENTENCES
        if batch and (is_full or ("tokens" in row) != ("tokens" in batch[0].columns)):
            yield batch
            batch, fill = [], 0.0
        batch.append(record)
        fill += len(row.get("tokens", ())) / _BATCH_TOKENS
        fill += (record.size or len(row.get("text") or "")) / _BATCH_CHARACTERS
    if batch:
        yield batch
