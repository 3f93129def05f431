"""Turn a user's table (Arrow, Parquet, Delta or a DataFrame) into sentences, a column at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, contiguous
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import (
    BadRecordError,
    FileLayout,
    Filtered,
    Record,
    Rejected,
    Tally,
)
from dat_spark.corpus.schema import OWN_FIELDS, WORDS, conformed, with_columns
from dat_spark.corpus.tabular import label_names
from dat_spark.corpus.tabular.arrow_types import portable, portable_type
from dat_spark.corpus.tabular.columns import LONGEST_ID, Columns, Contents
from dat_spark.corpus.tabular.values import json_text
from dat_spark.corpus.text.languages import is_wanted
from dat_spark.corpus.text.sentences import split_documents

NO_TEXT = "its text is missing"

# The columns that token objects fill.
_OF_TOKENS = ("tokens", "labels", "text_start", "starts", "ends")


@dataclass(frozen=True)
class TableColumns:
    """What a table's schema says of its columns."""

    columns: Columns
    layout: FileLayout
    label_names: tuple[str, ...]

    @classmethod
    def of(cls, schema: pa.Schema, options: ReadOptions) -> Self:
        types = {field.name: portable_type(field.type) for field in schema}
        found = Contents.of({name: [_example(kind)] for name, kind in types.items()})
        mistyped = {name for name, kind in types.items() if not _may_be_ours(name, kind)}
        found = found._replace(misnamed=found.misnamed | mistyped)
        columns, names = Columns.of(schema.names, options, found), options.label_names
        has_labels = is_unnamed = False
        for name, role in columns.names.items():
            kind = types[name]
            is_listed = role != "text" and pa.types.is_list(kind)
            if role in ("tokens", "labels", "text") and kind != pa.string() and not is_listed:
                raise BadRecordError(f"the column {name!r} holds {kind}, not words or text")
            if role == "tokens" and is_listed:
                has_labels = _has_labels(kind.value_type) and options.wants_labels
            if role == "labels":
                names = names or label_names.stored_names(schema, name)
                is_unnamed = is_listed and pa.types.is_integer(kind.value_type) and not names
        ambiguities = (label_names.UNNAMED,) if is_unnamed else ()
        return cls(
            columns, replace(columns.layout(types, has_labels), ambiguities=ambiguities), names
        )


def sentences_of(
    rows: pa.Table, name: str, first: int, options: ReadOptions, tally: Tally
) -> pa.Table:
    """The sentences of rows `first` and on of the table `name`. Bad rows are left in the tally."""
    table = TableColumns.of(rows.schema, options)
    columns, schema = table.columns, pa.schema(table.layout.fields)
    faults = _Faults(len(rows))
    given = portable(faults.without_bad_utf8(rows))
    rows = given.rename_columns(list(columns.names.values()))
    places = np.arange(len(rows)) + first
    rows = with_columns(rows, document_id=_ids(given, columns.id_column, name, places))
    faults.add(f"its id is over {LONGEST_ID:,} bytes", _is_over(rows["document_id"], LONGEST_ID))
    spans = None
    if columns.is_raw:
        if not options.keeps_blank:
            faults.add(NO_TEXT, rows["text"].is_null())
        limit = options.max_document_bytes
        faults.add(Rejected.too_large(0, limit).reason, _is_over(rows["text"], limit))
        if columns.span_column:
            spans = [
                record.spans if record else None for record in _records(given, columns, faults)
            ]
    else:
        rows = with_columns(rows, **_token_columns(given, rows, table, faults))
        if "sentence_index" not in rows.column_names:
            rows = rows.append_column("sentence_index", pa.array(np.zeros(len(rows), np.int64)))
        _check_tokens(rows, options, faults)

    is_kept = ~faults.is_bad
    if columns.is_raw and not options.keeps_blank:
        is_kept &= ~_as_mask(pc.utf8_is_space(rows["text"])) & _as_mask(_is_over(rows["text"], 0))
    tally.count(Filtered(first, int((~is_kept & ~faults.is_bad).sum())))
    if options.languages:
        is_other = is_kept & ~_in_languages(rows, options.languages, columns.is_raw)
        tally.count(Filtered(first, int(is_other.sum()), "other_language"))
        is_kept &= ~is_other
    rows = rows if is_kept.all() else rows.filter(is_kept)
    if columns.is_raw:
        spans = None if spans is None else [spans[row] for row in np.flatnonzero(is_kept)]
        rows = split_documents(rows, options.tokenisation, False, spans, options.keeps_blank)
    sentences = conformed(rows, schema)
    tally.rejected += [Rejected(first + row, why) for row, why in sorted(faults.reasons.items())]
    tally.accepted += int(is_kept.sum())
    return sentences


def _in_languages(rows: pa.Table, wanted: tuple[str, ...], is_raw: bool) -> Bools:
    nothing = [None] * len(rows)
    stated = rows["language"].to_pylist() if "language" in rows.column_names else nothing
    texts = rows["text"].to_pylist() if is_raw else nothing
    return np.array([is_wanted(s, wanted, t) for s, t in zip(stated, texts, strict=True)], bool)


class _Faults:
    """The first reason why each bad row is bad."""

    def __init__(self, rows: int) -> None:
        self.is_bad: Bools = np.zeros(rows, bool)
        self.reasons: dict[int, str] = {}

    def add(self, reason: str, condition: Any) -> None:
        for row in np.flatnonzero(_as_mask(condition)).tolist():
            self._add(row, reason)

    def each(self, convert: Callable[[Any], Any], values: list[Any]) -> list[Any]:
        """Each row's converted value, or None where the row is bad."""
        results: list[Any] = [None] * len(values)
        for row in np.flatnonzero(~self.is_bad).tolist():
            try:
                results[row] = convert(values[row])
            except BadRecordError as error:
                self._add(row, str(error))
        return results

    def without_bad_utf8(self, rows: pa.Table) -> pa.Table:
        """Parquet does not check its strings. A row with a broken one is emptied."""
        if _is_valid(rows):
            return rows
        is_broken = np.array([not _is_valid(rows.take([row])) for row in range(len(rows))], bool)
        self.add("one of its strings is not UTF-8", is_broken)
        return rows.take(pa.array(np.arange(len(rows)), mask=is_broken))

    def _add(self, row: int, reason: str) -> None:
        self.reasons.setdefault(row, reason)
        self.is_bad[row] = True


def _is_valid(rows: pa.Table) -> bool:
    try:
        rows.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _as_mask(condition: Any) -> Bools:
    is_numpy = isinstance(condition, np.ndarray)
    return np.array(condition if is_numpy else condition.fill_null(False), bool)


def _is_over(strings: pa.ChunkedArray, size: int) -> pa.ChunkedArray:
    return pc.greater(pc.binary_length(strings), size)


def _example(kind: pa.DataType) -> Any:
    """A value of the type, from which `Contents` can tell what its column is."""
    if pa.types.is_list(kind):
        return [_example(kind.value_type)]
    if pa.types.is_struct(kind):
        return {field.name: _example(field.type) for field in kind}
    return "a" if kind == pa.string() else 0


def _may_be_ours(name: str, kind: pa.DataType) -> bool:
    if name not in OWN_FIELDS or name in ("document_id", "tokens", "labels"):
        return True
    example, ours = _example(kind), _example(OWN_FIELDS[name].type)
    # A partition folder's value is a string.
    return bool(example == ours) or (name == "sentence_index" and example == "a")


def _has_labels(token: pa.DataType) -> bool:
    names = {field.name for field in token} if pa.types.is_struct(token) else set()
    return pa.types.is_list(token) or bool(names & {"label", "ner", "tag"})


def _ids(rows: pa.Table, column: str | None, name: str, places: Any) -> pa.Array:
    """A row whose id is null or empty is named by its table and its number there."""
    numbered = pc.binary_join_element_wise(name, pa.array(places).cast(pa.string()), "#")
    if column is None:
        return numbered
    ids = rows[column]
    if ids.type == pa.binary() or pa.types.is_nested(ids.type):
        ids = pa.array(map(_id_text, ids.to_pylist()), pa.string())
    ids = ids.cast(pa.string()).fill_null("")
    return pc.if_else(pc.equal(ids, ""), numbered, ids)


def _id_text(value: object) -> str | None:
    if not isinstance(value, bytes):
        return None if value is None else json_text(value)
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else value.hex()


def _records(given: pa.Table, columns: Columns, faults: _Faults) -> list[Record | None]:
    """The rows one by one, as the other formats' records are made."""
    needed = [
        name
        for name, role in columns.names.items()
        if role in ("tokens", "labels", "text") or name == columns.span_column
    ]
    without_id = replace(columns, id_column=None)
    return faults.each(lambda row: without_id.record(0, row), given.select(needed).to_pylist())


def _token_columns(
    given: pa.Table, rows: pa.Table, table: TableColumns, faults: _Faults
) -> dict[str, pa.Array]:
    roles = [role for role in ("tokens", "labels") if role in rows.column_names]
    if table.columns.span_column is None and all(_is_plain(rows[role]) for role in roles):
        found = {role: _listed(rows[role]) for role in roles}
    else:
        records = _records(given, table.columns, faults)
        filled = {name for record in records if record for name in record.columns}
        found = {
            name: pa.array([r and r.columns.get(name) for r in records], OWN_FIELDS[name].type)
            for name in _OF_TOKENS
            if name in filled or name in roles
        }
    if "labels" in found and table.label_names:
        labels = faults.each(
            lambda numbers: (
                numbers
                if None in (numbers or [None])
                else label_names.named(numbers, table.label_names)
            ),
            found["labels"].to_pylist(),
        )
        found["labels"] = pa.array(labels, WORDS)
    return found


def _is_plain(column: pa.ChunkedArray) -> bool:
    """Whether it has lists of words, or words between spaces."""
    if column.type == pa.string():
        return not pc.any(pc.match_substring_regex(column, r"^\s*(array\()?\[")).as_py()
    return not pa.types.is_nested(column.type.value_type)


def _listed(column: pa.ChunkedArray) -> pa.Array:
    if column.type == pa.string():
        trimmed = pc.utf8_trim_whitespace(column)
        no_words = pa.scalar([], WORDS)
        column = pc.if_else(pc.equal(trimmed, ""), no_words, pc.utf8_split_whitespace(trimmed))
    return contiguous(column.cast(WORDS))


def _check_tokens(rows: pa.Table, options: ReadOptions, faults: _Faults) -> None:
    lengths, limit = pc.list_value_length(rows["tokens"]), options.max_sentence_tokens
    faults.add("it has no words", lengths.is_null())
    faults.add(Rejected.too_long(0, limit).reason, pc.greater(lengths, limit))
    for name in ("tokens", "labels", "starts", "ends", "heads"):
        if name not in rows.column_names:
            continue
        lists = contiguous(rows[name])
        if lists.flatten().null_count:
            parents = pc.list_parent_indices(lists).filter(lists.flatten().is_null())
            faults.add(f"one of its {name} is null", np.isin(np.arange(len(lists)), parents))
        differs = pc.not_equal(lengths, pc.list_value_length(lists))
        faults.add(f"its {name} are not as many as its words", differs)
