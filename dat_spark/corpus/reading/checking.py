"""The one judge of records: those of any format or table are checked and split here, by column.

Every record ends up in the tally exactly once, as accepted, filtered or rejected.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, contiguous
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.columns import FOR_EACH_TOKEN
from dat_spark.corpus.reading.records import (
    CONTENT_FAULTS,
    Filtered,
    Outcome,
    Record,
    Records,
    Rejected,
    Tally,
)
from dat_spark.corpus.reading.values import fitted, table_of
from dat_spark.corpus.schema import BATCH_SENTENCES, OWN_FIELDS, WORDS, input_name, with_columns
from dat_spark.corpus.text.document_bounds import column_of
from dat_spark.corpus.text.labels import label_number
from dat_spark.corpus.text.languages import is_wanted
from dat_spark.corpus.text.sentences import split_documents

Value = TypeVar("Value")

NO_TEXT = "its text is missing"

_BATCH_CHARACTERS, _BATCH_TOKENS = 1 << 21, 1 << 19
_LONGEST_ID = 4_096
# The checks read these columns, even where the corpus's schema lacks them.
_CHECKED = [*OWN_FIELDS.values(), pa.field("language", pa.string())]


@dataclass(frozen=True)
class Checker:
    """Makes sentences with `schema` from the records of the file or table `name`."""

    name: str
    schema: pa.Schema
    options: ReadOptions
    # The values of the folders named `key=value` that the file lies in.
    partitions: Mapping[str, str | None] = field(default_factory=dict)
    # Whether a full line of text may go on in the next.
    is_wrapped: bool = False
    tally: Tally = field(default_factory=Tally)

    def sentences(self, outcomes: Iterable[Outcome]) -> Iterator[pa.Table]:
        """Batches of bounded size. One may be empty, so that a caller can stop at a reject."""
        held, fill = list[Record](), 0.0
        for outcome in outcomes:
            if isinstance(outcome, Record):
                row = outcome.columns
                if held and ("tokens" in row) != ("tokens" in held[0].columns):
                    yield from self._of_rows(held)
                    held, fill = [], 0.0
                held.append(outcome)
                fill += len(row.get("tokens") or ()) / _BATCH_TOKENS
                fill += (outcome.size or len(row.get("text") or "")) / _BATCH_CHARACTERS
            elif isinstance(outcome, Records):
                yield self._of_columns(outcome)
            elif isinstance(outcome, Filtered):
                self.tally.filtered_as[outcome.reason] += 1
            elif isinstance(outcome, Rejected):
                self.tally.rejected.append(outcome)
                fill += 1 / BATCH_SENTENCES
            if fill >= 1 or len(held) == BATCH_SENTENCES:
                yield from self._of_rows(held) if held else [self.schema.empty_table()]
                held, fill = [], 0.0
        if held:
            yield from self._of_rows(held)

    def _of_rows(self, records: list[Record]) -> Iterator[pa.Table]:
        """Halving finds a record that Arrow can't hold."""
        rows = [record.columns for record in records]
        if self.partitions:
            rows = [with_partitions(row, self.partitions) for row in rows]
        places, counts = [r.place for r in records], [r.count for r in records]
        documents = [record.document_place or record.place for record in records]
        try:
            types = pa.schema({f.name: f.type for f in _CHECKED + list(self.schema)})
            table = table_of(rows, types)
            yield self._split(Records(table, places, documents, counts, [r.spans for r in records]))
        except CONTENT_FAULTS as error:
            if half := len(records) // 2:
                yield from self._of_rows(records[:half])
                yield from self._of_rows(records[half:])
            else:
                self.tally.rejected.append(Rejected.because_of(error, places[0]))

    def _of_columns(self, records: Records) -> pa.Table:
        rows = records.table
        added = {n: pa.array([v] * len(rows), pa.string()) for n, v in self.partitions.items()}
        columns = with_partitions(dict(zip(rows.column_names, rows.columns, strict=True)), added)
        try:
            return self._split(replace(records, table=pa.table(columns)))
        except CONTENT_FAULTS as error:
            self.tally.rejected += [Rejected.because_of(error, place) for place in records.places]
            return self.schema.empty_table()

    def _split(self, records: Records) -> pa.Table:
        """Records are counted only once they have become rows."""
        rows, options, faults = records.table, self.options, _Faults()
        rows = with_columns(rows, document_id=_ids(rows, self.name, records.document_places))
        has_long_id = _is_over(rows["document_id"], _LONGEST_ID)
        faults.add(f"its id is over {_LONGEST_ID:,} bytes", has_long_id)
        counts, is_raw = np.array(records.counts, np.int64), "tokens" not in rows.column_names
        if is_raw:
            text, limit = rows["text"], options.max_document_bytes
            faults.add(NO_TEXT, _mask(text.is_null()) & (not options.keeps_blank))
            # A passage of several lines is no record, and each of its lines was measured.
            faults.add(Rejected.too_large(0, limit).reason, _is_over(text, limit) & (counts == 1))
            is_blank = _mask(pc.utf8_is_space(text)) | ~_is_over(text, 0)
        else:
            rows = _checked_tokens(rows, options, faults)
            rows = _with_named_labels(rows, options.label_names or records.label_names, faults)
            is_blank = _mask(pc.equal(pc.list_value_length(rows["tokens"]), 0))
            is_blank &= not records.keeps_empty
        is_sound = np.ones(len(rows), bool)
        is_sound[list(faults)] = False
        is_filled = is_sound & (~is_blank | options.keeps_blank)
        is_kept = is_filled & _in_languages(rows, options.languages, is_raw)

        has_urls = "url" in rows.column_names and not is_filled.all()
        empty_urls = rows["url"].filter(is_sound & ~is_filled).drop_null() if has_urls else ()
        rows = rows if is_kept.all() else rows.filter(is_kept)
        if is_raw:
            spans = list(compress(records.spans, is_kept.tolist()))
            is_labelled = "labels" in self.schema.names and spans.count(None) < len(spans)
            settings = self.is_wrapped, spans if is_labelled else None, options.keeps_blank
            rows = split_documents(rows, options.tokenisation, *settings)
        sentences = fitted(rows, self.schema)
        self.tally.accepted += int(counts[is_kept].sum())
        self.tally.filtered_as["empty"] += int(counts[is_sound & ~is_filled].sum())
        self.tally.empty_urls += map(str, empty_urls)
        self.tally.filtered_as["other_language"] += int(counts[is_filled & ~is_kept].sum())
        self.tally.rejected += [Rejected(records.places[row], why) for row, why in faults.items()]
        return sentences


def with_partitions(columns: Mapping[str, Value], folders: Mapping[str, Value]) -> dict[str, Value]:
    """A row's values, a table's columns or their types, with those that folders give, as in Spark.

    A column that has a folder's name is kept as `input_…`, and so is a folder named like one of
    our columns. Only `document_id` is replaced.
    """
    added = {
        input_name(name, ()) if name in OWN_FIELDS and name != "document_id" else name: value
        for name, value in folders.items()
    }
    clashing = added.keys() - {"document_id"}
    return {input_name(n, columns) if n in clashing else n: v for n, v in columns.items()} | added


class _Faults(dict[int, str]):
    """The first reason why each bad row is bad."""

    def add(self, reason: str, is_bad: Bools) -> None:
        for row in np.flatnonzero(is_bad).tolist():
            self.setdefault(row, reason)


def _mask(condition: pa.ChunkedArray) -> Bools:
    return np.array(condition.fill_null(False), bool)


def _is_over(strings: pa.ChunkedArray, size: int) -> Bools:
    return _mask(pc.greater(pc.binary_length(strings), size))


def _ids(rows: pa.Table, name: str, places: Sequence[int]) -> pa.Array:
    """A record whose id is null or empty is named by its file and its place there."""
    given = column_of(rows, "document_id").fill_null("")
    numbers = pa.array(places, pa.int64()).cast(pa.string())
    numbered = pc.binary_join_element_wise(name, numbers, "#")
    return pc.if_else(pc.equal(given, ""), numbered, given)


def _in_languages(rows: pa.Table, wanted: tuple[str, ...], is_raw: bool) -> Bools:
    if not wanted:
        return np.ones(len(rows), bool)
    nothing = [None] * len(rows)
    stated = rows["language"].to_pylist() if "language" in rows.column_names else nothing
    texts = rows["text"].to_pylist() if is_raw else nothing
    return np.array([is_wanted(s, wanted, t) for s, t in zip(stated, texts, strict=True)], bool)


def _checked_tokens(rows: pa.Table, options: ReadOptions, faults: _Faults) -> pa.Table:
    """The sentences with an index, and without their labels if none are wanted."""
    tokens = rows["tokens"].fill_null([]) if options.keeps_blank else rows["tokens"]
    indices = column_of(rows, "sentence_index").fill_null(0)
    rows = with_columns(rows, tokens=tokens, sentence_index=indices)
    lengths, limit = pc.list_value_length(tokens), options.max_sentence_tokens
    faults.add("it has no words", _mask(lengths.is_null()))
    too_long = f"the sentence is over {limit:,} tokens (--max-sentence-tokens)"
    faults.add(too_long, _mask(pc.greater(lengths, limit)))
    if "labels" in rows.column_names and not options.wants_labels:
        rows = rows.drop_columns("labels")
    for name in (n for n in ("tokens", "labels", *FOR_EACH_TOKEN) if n in rows.column_names):
        lists = contiguous(rows[name])
        if lists.flatten().null_count and name != "relations":
            parents = pc.list_parent_indices(lists).filter(lists.flatten().is_null())
            faults.add(f"one of its {name} is null", np.isin(np.arange(len(lists)), parents))
        own = pc.list_value_length(lists)
        for row in np.flatnonzero(_mask(pc.not_equal(lengths, own))).tolist():
            faults.setdefault(row, f"{own[row]} {name} for {lengths[row]} words")
    return rows


def _with_named_labels(rows: pa.Table, label_names: Sequence[str], faults: _Faults) -> pa.Table:
    if not label_names or "labels" not in rows.column_names:
        return rows
    labels: list[Any] = rows["labels"].to_pylist()
    for row, own in enumerate(labels):
        numbers = [n for n in map(label_number, filter(None, own or ())) if n is not None]
        if not numbers or len(numbers) < len(own):  # Labels that are no numbers stay.
            continue
        unknown = [number for number in numbers if not 0 <= number < len(label_names)]
        labels[row] = None if unknown else [label_names[number] for number in numbers]
        if unknown and max(numbers) >= 0:  # A test set whose labels are all -1 has none.
            cause = f"the label {unknown[0]} is not among the {len(label_names)} label names"
            faults.setdefault(row, cause)
    return with_columns(rows, labels=pa.array(labels, WORDS))
