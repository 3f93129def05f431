"""JSON records with a list of words or a raw text: one on each line, or all in an array."""

import io
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, BinaryIO

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading import json_values
from dat_spark.corpus.reading.annotations import flattened
from dat_spark.corpus.reading.lines import Line, decoded_chunks, is_encodable, numbered_lines
from dat_spark.corpus.reading.records import BadRecordError, FileLayout, Outcome, Record, Rejected
from dat_spark.corpus.schema import OTHER_FIELDS, OWN_NAMES, SENTENCE
from dat_spark.corpus.tabular.columns import Columns, Contents, ambiguous_names
from dat_spark.corpus.tabular.values import type_of

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# An array of records, or an object that is indented over several lines.
_NOT_LINES = re.compile(r"\s*+(?:\[\s*+[\[{\]]|\{[ \t]*+[\r\n])")
# Where Dolma, CCNet, C4 and FineWeb keep them, at the top or under `metadata`.
_CRAWL_COLUMNS = {
    "url": "url",
    **dict.fromkeys(("date", "date_download", "timestamp", "created"), "date"),
    **dict.fromkeys(("language", "lang"), "language"),
}
# Records that use their keys as data would otherwise give a column for each.
_MOST_COLUMNS = 500

_columns_of = lru_cache(maxsize=256)(Columns.of)


def is_json(start: str) -> bool:
    return re.match(r'\s*(?:\[\s*)?\{\s*"|\s*\[\s*\[\s*"[^\n]*\{\s*"entities"', start) is not None


def has_lines(stream: io.BufferedReader, options: ReadOptions) -> bool:
    start = stream.peek(1 << 12)[: 1 << 12].decode(options.encoding, "replace")
    return not _NOT_LINES.match(start.removeprefix("\ufeff"))


def layout(head: io.BufferedReader, options: ReadOptions) -> FileLayout:
    found, chosen = {field.name: field for field in SENTENCE}, dict[str, None]()
    seen = set[object]()
    for number, text in _texts(head, options):
        try:
            columns, values = _parse(text if isinstance(text, str) else "", options)
            record = columns.record(number, values)
        except BadRecordError:
            continue  # `records` reports it.
        types = {name: kind for name, value in values.items() if (kind := type_of(value))}
        if columns.span_column and not values[columns.span_column]:
            # An empty list may be of anything.
            types.pop(columns.span_column, None)
            columns = Columns(columns.names, columns.id_column)
        key = *types.items(), columns.span_column, "labels" in record.columns
        if key not in seen:
            seen.add(key)
            record_layout = columns.layout(types, "labels" in record.columns)
            chosen[record_layout.chosen] = None
            for field in record_layout.fields:
                is_new = field.name not in found and len(found) < _MOST_COLUMNS
                was_whole = field.name in found and found[field.name].type == pa.int64()
                is_wider = was_whole and field.type == pa.float64()
                if is_new or is_wider or field.name in OWN_NAMES:
                    found[field.name] = field
    fields = list((found | {field.name: field for field in OTHER_FIELDS}).values())
    return FileLayout(fields, max(chosen, key=len, default=""))


def records(stream: io.BufferedReader, options: ReadOptions) -> Iterator[Outcome]:
    return _outcomes(_texts(stream, options), options)


def line_records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    return _outcomes(_filled_lines(stream, options), options)


def _outcomes(texts: Iterator[Line], options: ReadOptions) -> Iterator[Outcome]:
    for number, text in texts:
        yield text if isinstance(text, Rejected) else outcome(number, text, options)


def outcome(place: int, text: str, options: ReadOptions) -> Record | Rejected:
    try:
        columns, values = _parse(text, options)
        return columns.record(place, values, len(text))
    except BadRecordError as error:
        return Rejected(place, str(error))


def _texts(stream: io.BufferedReader, options: ReadOptions) -> Iterator[Line]:
    """Each record's text, with the line that it starts on."""
    if has_lines(stream, options):
        return _filled_lines(stream, options)
    return json_values.top_level(decoded_chunks(stream, options), options)


def _filled_lines(stream: BinaryIO, options: ReadOptions) -> Iterator[Line]:
    lines = numbered_lines(stream, options)
    return (line for line in lines if isinstance(line[1], Rejected) or not line[1].isspace())


def _parse(text: str, options: ReadOptions) -> tuple[Columns, dict[str, Any]]:
    if _is_too_deep(text, options.max_json_depth):
        raise BadRecordError(f"JSON nested over {options.max_json_depth} deep (--max-json-depth)")
    try:
        values = flattened(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise BadRecordError(f"not a whole JSON object ({getattr(error, 'msg', error)})") from error
    if not isinstance(values, dict):
        raise BadRecordError("not a JSON object; each record is an object with its text or words")
    if _SURROGATE_ESCAPE.search(text) and not is_encodable(json.dumps(values, ensure_ascii=False)):
        raise BadRecordError("it has half of a UTF-16 surrogate pair")
    metadata = values.get("metadata")
    known = metadata | values if isinstance(metadata, dict) else values
    for name, column in _CRAWL_COLUMNS.items():
        if name in known and isinstance(known[name], str):
            values.setdefault(column, known[name])
    header = tuple(values)
    samples = {name: [values[name]] for name in ambiguous_names(header)}
    return _columns_of(header, options, Contents.of(samples) if samples else None), values


def _is_too_deep(text: str, limit: int) -> bool:
    if text.count("[") + text.count("{") <= limit:
        return False
    brackets = filter(None, _STRING_OR_BRACKET.findall(text))
    return any(depth > limit for depth in accumulate(1 if b in "[{" else -1 for b in brackets))
