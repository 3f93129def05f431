"""JSON records with a list of words or a raw text: one on each line, or all in an array."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading import streams
from dat_spark.corpus.reading.annotations import flattened
from dat_spark.corpus.reading.columns import NO_COLUMN, Columns, Contents, lacks_text
from dat_spark.corpus.reading.records import ContentError, FileLayout, Outcome, Record, Rejected
from dat_spark.corpus.reading.streams import Line, codec_of, is_encodable, is_sound, not_text
from dat_spark.corpus.reading.values import type_of
from dat_spark.corpus.schema import LABELS, OFFSETS, OTHER_FIELDS, OWN_FIELDS, SENTENCE

# A bracket or comma, or else a string. If the text ends inside that, `open` has any last backslash.
_MARK = re.compile(r'(?P<mark>[\[\]{},])|"(?:[^"\\]++|\\.)*+(?:"|(?P<open>\\?))', re.DOTALL)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# An array of records, or an object that is indented over several lines.
_NOT_LINES = re.compile(r"\ufeff?\s*+(?:\[\s*+[\[{\]]|\{[ \t]*+[\r\n])")
# Where Dolma, CCNet, C4 and FineWeb keep them, at the top or under `metadata`.
_CRAWL_COLUMNS = {
    "url": "url",
    **dict.fromkeys(("date", "date_download", "timestamp", "created"), "date"),
    **dict.fromkeys(("language", "lang"), "language"),
}
# Records that use their keys as data would otherwise give a column for each.
_MOST_COLUMNS = 500

_columns_of = lru_cache(maxsize=256)(Columns.of)


def has_lines(stream: io.BufferedReader, options: ReadOptions) -> bool:
    return not _NOT_LINES.match(stream.peek()[: 1 << 12].decode(options.encoding, "replace"))


def records(stream: io.BufferedReader, options: ReadOptions) -> Iterator[Outcome]:
    if has_lines(stream, options):
        return line_records(streams.numbered_lines(stream, options), options)
    chunks = codecs.iterdecode(iter(stream.read1, b""), *codec_of(options))
    return line_records(top_level(chunks, options), options)


def line_records(texts: Iterator[Line], options: ReadOptions) -> Iterator[Outcome]:
    """The first records give the columns. Later fields that these lack go into `other_fields`."""
    rest = (
        text if isinstance(text, Rejected) else outcome(number, text, options)
        for number, text in texts
        if isinstance(text, Rejected) or not text.isspace()
    )
    head, size = [], 0
    while size < streams.HEAD_BYTES and (found := next(rest, None)):
        head.append(found)
        size += found.size or 1
    sound = [record for record in head if isinstance(record, Record)]
    values = [r.columns.get("tokens", r.columns.get("text")) for r in sound]
    if options.keeps_blank and sound and values.count(None) == len(values):
        raise ContentError(NO_COLUMN, sound[0].place)
    yield FileLayout(_fields(sound), max((record.chosen for record in sound), key=len, default=""))
    yield from chain(head, rest)


def _fields(head: list[Record]) -> list[pa.Field]:
    fields = {field.name: field for field in SENTENCE}
    for record in head:
        own = (OFFSETS if "tokens" not in record.columns else []) + (LABELS if record.spans else [])
        fields |= {field.name: field for field in own}
        for name, value in record.columns.items():
            known = fields.get(name)
            if name in OWN_FIELDS:
                fields[name] = OWN_FIELDS[name]
            elif known is None and len(fields) < _MOST_COLUMNS:
                # An empty list of spans would be taken for one of words.
                if (kind := type_of(value)) and not value == record.spans == []:
                    fields[name] = pa.field(name, kind)
            elif isinstance(value, float) and known and known.type == pa.int64():
                fields[name] = known.with_type(pa.float64())
    return list((fields | {field.name: field for field in OTHER_FIELDS}).values())


def outcome(place: int, text: str, options: ReadOptions) -> Record | Rejected:
    """Of one record's JSON."""
    try:
        values = _parsed(text, options)
        # Spark leaves out a field that is null.
        if options.keeps_blank and lacks_text(values, options):
            values[str(options.text_column or options.word_column or "text")] = None
        columns = _columns_of(tuple(values), options, Contents.of_record(values))
    except ContentError as error:
        return Rejected(place, str(error), len(text))
    return columns.outcome(place, values, len(text))


def _parsed(text: str, options: ReadOptions) -> dict[str, Any]:
    if _is_too_deep(text, options.max_json_depth):
        raise ContentError(f"JSON nested over {options.max_json_depth} deep (--max-json-depth)")
    try:
        values = flattened(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise ContentError(f"not a whole JSON object ({getattr(error, 'msg', error)})") from error
    if not isinstance(values, dict):
        raise ContentError("not a JSON object; each record is an object with its text or words")
    if _SURROGATE_ESCAPE.search(text) and not is_encodable(json.dumps(values, ensure_ascii=False)):
        raise ContentError("it has half of a UTF-16 surrogate pair")
    metadata = values.get("metadata")
    known = metadata | values if isinstance(metadata, dict) else values
    for name, column in _CRAWL_COLUMNS.items():
        if name in known and isinstance(known[name], str):
            values.setdefault(column, known[name])
    return values


def _is_too_deep(text: str, limit: int) -> bool:
    if text.count("[") + text.count("{") <= limit:
        return False
    brackets = (mark for mark, _ in _MARK.findall(text) if mark not in ",")
    return any(depth > limit for depth in accumulate(1 if b in "[{" else -1 for b in brackets))


def top_level(chunks: Iterable[str], options: ReadOptions) -> Iterator[Line]:
    """Cut an array, or a run of indented objects, into the text of each record.

    Records are parsed apart, so that a bad one costs only itself and a large file is never held.
    """
    limit, line, opening = options.max_document_bytes, 1, 1
    parts, size = list[str](), 0
    try:
        for part, ends_record in _cut(chunks):
            text = part if size else part.lstrip()
            line += part.count("\n")
            opening = opening if size else line - text.count("\n")
            size += len(text)
            parts += [text] if size <= limit else []
            if ends_record and size > limit:
                yield opening, Rejected.too_large(opening, limit)
            elif ends_record and size:
                text = "".join(parts)
                yield opening, text if is_sound(text) else not_text(opening, options)
            if ends_record:
                parts, size = [], 0
    except (ContentError, UnicodeError) as error:
        yield opening, Rejected.because_of(error, opening)


def _cut(chunks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """The text without the marks of the outer array, in parts, and whether a record ends there."""
    depth, in_array, open_string = 0, False, ""
    for chunk in chunks:
        text, passed, open_string = open_string + chunk, len(open_string), ""
        for found in _MARK.finditer(text):
            if not (mark := found["mark"]):
                open_string = "" if found["open"] is None else f'"{found["open"]}'
            elif not depth and (mark in ",]" or (mark == "[" and not in_array)):
                yield text[passed : found.start()], True
                passed, in_array = found.end(), mark == "[" or (in_array and mark == ",")
            elif mark in "[{":
                depth += 1
            elif mark != "," and depth and not (depth := depth - 1):
                yield text[passed : found.end()], True
                passed = found.end()
        yield text[passed:], False
    if in_array or depth:
        raise ContentError("the JSON is cut off, or has a quote or bracket too many")
    yield "", True
