"""WARC and WET archives. A record is a page: a `response` or a `conversion`.

Records are framed here, because FastWARC's iterator ends quietly at a cut and skips a record whose
predecessor states a wrong length. It and Resiliparse do the HTTP and the HTML.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from fastwarc.warc import WarcRecord
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding

from dat_spark.corpus.languages import is_wanted
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import Filtered, Outcome, Record, Rejected, UnreadableError
from dat_spark.corpus.schema import CRAWL, OFFSETS, SENTENCE

_MAGIC = b"WARC/"

_PAGES = ("response", "conversion")
_HTML = ("text/html", "application/xhtml+xml")
_LONGEST_HEADER = 1 << 16
_CUT_OFF = "the archive is cut off in the middle of a record"
# Parsing takes time that grows with the square of the nesting. Real pages stay in the hundreds.
_MOST_OPEN_BLOCKS = 10_000


def fields(head: BinaryIO, options: ReadOptions) -> list[pa.Field]:
    return SENTENCE + OFFSETS + CRAWL


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    frames, place = _Frames(stream, options.max_document_bytes), 1
    try:
        while (headers := frames.headers()) is not None:
            body, is_sound = frames.body(headers)
            kind = headers.get("warc-type")
            if kind == "metadata" and body is not None and b'"Envelope"' in body:
                raise UnreadableError(
                    "this is a WAT file, which has metadata and no text; use the WET or WARC file"
                )
            if not is_sound:
                yield Rejected(place, "the record's Content-Length is missing or wrong")
            elif kind in _PAGES and body is None:
                yield Rejected.too_large(place, options.max_document_bytes)
            elif kind in _PAGES and body is not None:
                yield _page(place, headers, body, options)
            place += 1
    except UnreadableError as error:
        raise UnreadableError(str(error), place) from error


class _Frames:
    """Cuts a stream into header blocks and bodies."""

    def __init__(self, stream: BinaryIO, limit: int) -> None:
        self._stream, self._limit = stream, limit
        self._fault: UnreadableError | None = None
        self._version = self._next_line()
        if self._version and not _MAGIC.startswith(self._version[: len(_MAGIC)]):
            raise UnreadableError("this is not a WARC or WET archive", 1)

    def headers(self) -> dict[str, str] | None:
        if self._fault:
            raise self._fault
        if not self._version:
            return None
        headers, size = {}, 0
        while (line := self._stream.readline(_LONGEST_HEADER)).strip():
            size += len(line)
            if size >= _LONGEST_HEADER:
                raise UnreadableError(f"a record's header is over {_LONGEST_HEADER:,} bytes")
            name, _, value = line.decode(errors="replace").partition(":")
            headers[name.strip().lower()] = value.strip()
        if not line.endswith(b"\n"):
            raise UnreadableError(_CUT_OFF)
        return headers

    def body(self, headers: dict[str, str]) -> tuple[bytes | None, bool]:
        """The body, or None if it is over the limit; and whether it ended where it said."""
        stated = headers.get("content-length", "")
        length = int(stated) if stated.isdecimal() and len(stated) < 19 else -1
        if not self._version.endswith(b"\r\n"):
            # Line ends were converted after the lengths were written, so those run long.
            body, size = self._until_next_record()
            is_closed = body is None or body.endswith(b"\n\n")
            if not self._version and (not is_closed or size + (body or b"").count(b"\n") < length):
                raise UnreadableError(_CUT_OFF)
            return body, True
        body = self._exactly(max(length, 0))
        self._version = self._next_line()
        if _MAGIC.startswith(self._version[: len(_MAGIC)]):
            return body, length >= 0
        self._until_next_record()
        return None, False

    def _exactly(self, length: int) -> bytes | None:
        body, remaining = b"", length
        while remaining:
            body = self._stream.read(min(remaining, self._limit))
            if not body:
                raise UnreadableError(_CUT_OFF)
            remaining -= len(body)
        return body if length <= self._limit else None

    def _next_line(self) -> bytes:
        try:
            while (line := self._stream.readline(_LONGEST_HEADER)).isspace():
                pass
        except UnreadableError as error:  # It belongs to the next record: this one is whole.
            self._fault, line = error, b""
        return line

    def _until_next_record(self) -> tuple[bytes | None, int]:
        lines, size = [], 0
        while line := self._stream.readline(_LONGEST_HEADER):
            if line.rstrip() in (b"WARC/1.0", b"WARC/1.1"):
                break
            size += len(line)
            if size <= self._limit:
                lines.append(line)
        self._version = line
        return b"".join(lines) if size <= self._limit else None, size


def _page(place: int, headers: dict[str, str], body: bytes, options: ReadOptions) -> Outcome:
    language = headers.get("warc-identified-content-language")
    kind, charset = headers.get("content-type", "text/plain"), None
    if kind.startswith("application/http"):
        try:
            response = _response(body)
            if response.http_headers.status_code != 200:
                return Filtered(place)
            kind, charset = response.http_content_type or _HTML[0], response.http_charset
            language = language or response.http_headers.get("Content-Language")
            body = response.reader.read(options.max_document_bytes + 1)
        except (OSError, ValueError) as error:
            return Rejected(place, f"the HTTP response can't be decoded ({error})")
        if len(body) > options.max_document_bytes:
            return Rejected.too_large(place, options.max_document_bytes)
    kind = kind.lower()
    if not kind.startswith((*_HTML, "text/plain")) or not is_wanted(language, options.languages):
        return Filtered(place)
    if headers["warc-type"] == "conversion":
        try:
            text = body.decode()
        except UnicodeDecodeError as error:
            return Rejected(place, f"its text is not UTF-8 at byte {error.start}")
    else:
        text = bytes_to_str(body, charset or detect_encoding(body, from_html_meta=True))
    if kind.startswith(_HTML):
        if text.count("<div") - text.count("</div") > _MOST_OPEN_BLOCKS:
            return Rejected(place, f"its HTML is nested over {_MOST_OPEN_BLOCKS:,} deep")
        text = _visible(text, main_content=True) or _visible(text, main_content=False)
    columns: dict[str, Any] = {
        "text": text,
        "url": headers.get("warc-target-uri", "").strip("<>") or None,
        "date": headers.get("warc-date"),
        "language": language,
    }
    if "warc-record-id" in headers:
        columns["document_id"] = headers["warc-record-id"]
    return Record(place, columns)


def _response(body: bytes) -> WarcRecord:
    record = WarcRecord()
    record.set_bytes_content(body)
    record.is_http = True
    record.parse_http(auto_decode="all", quirks_mode=True)
    return record


def _visible(html: str, main_content: bool) -> str:
    text = extract_plain_text(html, main_content=main_content, list_bullets=False, alt_texts=False)
    return str(text).rstrip()
