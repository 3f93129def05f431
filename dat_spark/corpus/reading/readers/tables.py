"""A user's table (Arrow, Parquet, Delta or a DataFrame) as records, a column at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.columns import Columns, Contents
from dat_spark.corpus.reading.records import (
    ContentError,
    FileLayout,
    Outcome,
    Record,
    Records,
    Rejected,
)
from dat_spark.corpus.reading.streams import damage_named, seekable
from dat_spark.corpus.reading.values import json_text
from dat_spark.corpus.schema import BATCH_SENTENCES, OWN_FIELDS, WORDS, with_columns
from dat_spark.errors import warn

UNNAMED_LABELS = "its labels are numbers with no names; give the names in order with --label-names"

# The columns that are read, and not only passed through.
_READ = ("tokens", "labels", "text")
# The columns that token objects fill.
_OF_TOKENS = {"tokens", "labels", "text_start", "starts", "ends"}
_WIDER = {
    **dict.fromkeys((pa.uint8(), pa.uint16(), pa.uint32()), pa.int64()),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys((pa.large_binary(), pa.binary_view()), pa.binary()),
}
_SPARK_HAS = (
    *(pa.types.is_boolean, pa.types.is_signed_integer, pa.types.is_floating),
    *(pa.types.is_decimal128, pa.types.is_date32, pa.types.is_binary),
)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)

PARQUET_MAGIC = b"PAR1"

_BATCH_BYTES = 8 << 20
_SETTINGS = {"coerce_int96_timestamp_unit": "us", "buffer_size": 1 << 20, "pre_buffer": False}


@dataclass(frozen=True)
class TableColumns:
    """What a table's schema says of its columns."""

    columns: Columns
    layout: FileLayout
    label_names: tuple[str, ...]

    @classmethod
    def of(cls, schema: pa.Schema, options: ReadOptions) -> Self:
        types = {field.name: _portable_type(field.type) for field in schema}
        found = Contents.of({name: [_example(kind)] for name, kind in types.items()})
        mistyped = {name for name, kind in types.items() if not _may_be_ours(name, kind)}
        found = found._replace(misnamed=found.misnamed | mistyped)
        try:
            columns, names = Columns.of(schema.names, options, found), options.label_names
        except ContentError as error:
            raise ContentError(f"{error} (its columns: {', '.join(types)})") from error
        has_labels = is_unnamed = False
        for name, role in columns.names.items():
            kind = types[name]
            is_listed = role != "text" and pa.types.is_list(kind)
            if role in _READ and kind != pa.string() and not is_listed:
                raise ContentError(f"the column {name!r} holds {kind}, not words or text")
            if role == "tokens" and is_listed:
                has_labels = _has_labels(kind.value_type) and options.wants_labels
            if role == "labels":
                names = names or _stored_label_names(schema, name)
                is_unnamed = is_listed and pa.types.is_integer(kind.value_type) and not names
        layout = columns.layout(types, has_labels)
        return cls(columns, replace(layout, ambiguities=(UNNAMED_LABELS,) * is_unnamed), names)

    def outcomes(self, rows: pa.Table, first: int) -> Iterator[Records | Rejected]:
        """Of rows of the table that are numbered from `first`."""
        try:
            rows.validate(full=True)  # Neither Parquet nor Spark checks its strings.
        except pa.ArrowInvalid:
            if half := len(rows) // 2:
                yield from self.outcomes(rows.take(list(range(half))), first)
                yield from self.outcomes(rows.take(list(range(half, len(rows)))), first + half)
            else:
                yield Rejected(first, "one of its strings is not UTF-8")
            return
        columns, given = self.columns, list(map(_portable, rows.column_names, rows.columns))
        table = pa.table(given, list(columns.names.values()))
        if columns.id_column is not None:
            ids = given[rows.column_names.index(columns.id_column)]
            table = with_columns(table, document_id=_as_ids(ids))
        places = list(range(first, first + len(rows)))
        spans: list[Any] = [None] * len(rows)
        lists = [name for name in ("tokens", "labels") if name in table.column_names]
        if columns.span_column is None and all(_is_plain(table[name]) for name in lists):
            table = with_columns(table, **{name: _listed(table[name]) for name in lists})
        else:
            outcomes = self._one_by_one(pa.table(given, rows.column_names), places)
            yield from (outcome for outcome in outcomes if isinstance(outcome, Rejected))
            records = [outcome for outcome in outcomes if isinstance(outcome, Record)]
            places, spans = [r.place for r in records], [r.spans for r in records]
            table = table.take(pa.array([place - first for place in places], pa.int64()))
            filled = {name for record in records for name in record.columns}
            for name in filled.union(lists) & _OF_TOKENS:
                values = pa.array([r.columns.get(name) for r in records], OWN_FIELDS[name].type)
                table = with_columns(table, **{name: values})
        yield Records(table, places, places, [1] * len(places), spans, self.label_names, True)

    def _one_by_one(self, rows: pa.Table, places: list[int]) -> list[Record | Rejected]:
        """Spans, token objects and lists in cells are read as they are in other formats."""
        read = {name for name, role in self.columns.names.items() if role in _READ}
        needed = [name for name in rows.column_names if name in {*read, self.columns.span_column}]
        return list(map(self.columns.outcome, places, rows.select(needed).to_pylist()))


def _stored_label_names(schema: pa.Schema, column: str) -> tuple[str, ...]:
    """The names of a `ClassLabel` column, which Hugging Face's `datasets` stores with a table."""
    with suppress(LookupError, TypeError, ValueError):
        feature = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"][column]
        inner = feature[0] if isinstance(feature, list) else feature["feature"]
        return tuple(map(str, inner["names"]))
    return ()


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


def _as_ids(ids: pa.ChunkedArray) -> pa.Array:
    if ids.type == pa.binary() or pa.types.is_nested(ids.type):
        return pa.array(map(_id_text, ids.to_pylist()), pa.string())
    return ids.cast(pa.string())


def _id_text(value: object) -> str | None:
    if not isinstance(value, bytes):
        return None if value is None else json_text(value)
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else value.hex()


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
    return column.cast(WORDS)


def _portable_type(kind: pa.DataType) -> pa.DataType:
    """A type that Spark has too, so that both engines give the same rows.

    It has no large, dictionary or unsigned form, and no nanoseconds. What Spark lacks is a string.
    """
    if isinstance(kind, pa.BaseExtensionType):
        return _portable_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _portable_type(kind.value_type)
    if pa.types.is_map(kind):
        return pa.map_(_portable_type(kind.key_type), _portable_type(kind.item_type))
    if any(is_list(kind) for is_list in _LISTS):
        return pa.list_(_portable_type(kind.value_type))
    if pa.types.is_struct(kind) and kind.num_fields:
        return pa.struct((field.name, _portable_type(field.type)) for field in kind)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    return _WIDER.get(kind) or (kind if any(has(kind) for has in _SPARK_HAS) else pa.string())


def _portable(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = _portable_type(column.type)
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        cut = column.cast(options=pc.CastOptions(kind, allow_time_truncate=True))
        warn(f"the times in {name!r} are cut to microseconds, which is all that Spark holds")
        return cut
    except pa.ArrowNotImplementedError:
        values = column.to_pylist()
        if kind == pa.string():
            values = [None if value is None else json_text(value) for value in values]
        return pa.chunked_array([pa.array(values, kind)])


def parquet_records(
    stream: BinaryIO, options: ReadOptions, part: int = 0, parts: int = 1
) -> Iterator[Outcome]:
    """Of one of several equal runs of row groups. A damaged group costs only its own rows."""
    with damage_named("not a whole Parquet file", pa.ArrowException):
        file = pq.ParquetFile(seekable(stream), **_SETTINGS)
    columns = TableColumns.of(file.schema_arrow, options)
    yield columns.layout
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    start, stop = len(groups) * part // parts, len(groups) * (part + 1) // parts
    place = 1 + sum(group.num_rows for group in groups[:start])
    for index, group in enumerate(groups[start:stop], start):
        end = place + group.num_rows
        fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        rows = min(max(fitting, 1), BATCH_SENTENCES)
        try:
            with damage_named("its row group is damaged", pa.ArrowException):
                for batch in file.iter_batches(rows, [index], use_threads=False):
                    yield from columns.outcomes(pa.table(batch), place)
                    place += batch.num_rows
        except ContentError as error:
            yield from (Rejected(row, str(error)) for row in range(place, end))
        place = end
