"""JSON Lines: an object a line, with a list of words or a raw text."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, BinaryIO

import pyarrow as pa
import regex

from dat_spark.corpus.columns import Columns
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import BadRecordError, Outcome, Record, Rejected
from dat_spark.corpus.schema import OTHER_FIELDS, SENTENCE
from dat_spark.corpus.streams import is_encodable, numbered_lines
from dat_spark.corpus.values import type_of

_STRING_OR_BRACKET = regex.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])')
_SURROGATE_ESCAPE = regex.compile(r"\\u[dD][89a-fA-F]")
# Where Dolma, CCNet, C4 and FineWeb keep them, at the top or under `metadata`.
_CRAWL_NAMES = {
    "url": ("url",),
    "date": ("date", "date_download", "timestamp", "created"),
    "language": ("language", "lang"),
}

_columns_of = lru_cache(maxsize=256)(Columns.of)


def fields(head: BinaryIO, options: ReadOptions) -> list[pa.Field]:
    found = {field.name: field for field in SENTENCE}
    for _, line in numbered_lines(head, options):
        try:
            columns, values = _parse(line if isinstance(line, str) else "", options)
        except BadRecordError:
            continue  # `records` reports it.
        types = {name: type_of(value) for name, value in values.items()}
        for field in columns.fields({name: kind for name, kind in types.items() if kind}):
            if field.name not in found or field.type == pa.float64():
                found[field.name] = field
    return list((found | {field.name: field for field in OTHER_FIELDS}).values())


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    for number, line in numbered_lines(stream, options):
        if isinstance(line, Rejected):
            yield line
        elif not line.isspace():
            yield outcome(number, line, options)


def outcome(place: int, text: str, options: ReadOptions) -> Outcome:
    try:
        columns, values = _parse(text, options)
        return Record(place, columns.record(values))
    except BadRecordError as error:
        return Rejected(place, str(error))


def _parse(line: str, options: ReadOptions) -> tuple[Columns, dict[str, Any]]:
    if _is_too_deep(line, options.max_json_depth):
        raise BadRecordError(f"JSON nested over {options.max_json_depth} deep (--max-json-depth)")
    try:
        values = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise BadRecordError(f"not a whole JSON object on one line ({cause})") from error
    if not isinstance(values, dict):
        raise BadRecordError("not a JSON object; JSON Lines has one object on each line")
    if _SURROGATE_ESCAPE.search(line) and not is_encodable(json.dumps(values, ensure_ascii=False)):
        raise BadRecordError("it has half of a UTF-16 surrogate pair")
    metadata = values.get("metadata")
    known = (metadata if isinstance(metadata, dict) else {}) | values
    for column, names in _CRAWL_NAMES.items():
        if stated := [known[name] for name in names if isinstance(known.get(name), str)]:
            values.setdefault(column, stated[0])
    return _columns_of(tuple(values), options), values


def _is_too_deep(line: str, limit: int) -> bool:
    if line.count("[") + line.count("{") <= limit:
        return False
    brackets = (match[1] for match in _STRING_OR_BRACKET.finditer(line) if match[1])
    return any(depth > limit for depth in accumulate(1 if b in "[{" else -1 for b in brackets))
