"""WARC and WET archives. A record is a page: a `response`, `resource` or `conversion`.

Records are framed here, because FastWARC's iterator ends quietly at a cut and skips a record whose
predecessor states a wrong length. `pages.py` does the HTTP and the HTML.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import (
    BadRecordError,
    FileLayout,
    Filtered,
    Outcome,
    Record,
    Rejected,
    UnreadableError,
)
from dat_spark.corpus.schema import CRAWL, OFFSETS, SENTENCE
from dat_spark.corpus.text.languages import is_wanted

_MAGIC = b"WARC/"

_PAGES = ("response", "resource", "conversion")
_LONGEST_HEADER = 1 << 16
_CUT_OFF = "the archive is cut off in the middle of a record"


def layout(head: BinaryIO, options: ReadOptions) -> FileLayout:
    return FileLayout(SENTENCE + OFFSETS + CRAWL)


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
            elif not _is_page(headers):
                yield Filtered(place, reason="no_page")
            elif body is None:
                yield Rejected.too_large(place, options.max_document_bytes)
            else:
                yield _outcome(place, headers, body, options)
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


def _outcome(place: int, headers: dict[str, str], body: bytes, options: ReadOptions) -> Outcome:
    try:
        text, language = _text_and_language(headers, body, options)
    except BadRecordError as error:
        return Rejected(place, str(error))
    if text is None:
        is_other = not is_wanted(language, options.languages)
        return Filtered(place, reason="other_language" if is_other else "no_page")
    columns: dict[str, Any] = {
        "text": text,
        "url": headers.get("warc-target-uri", "").strip("<>") or None,
        "date": headers.get("warc-date"),
        "language": language,
    }
    if "warc-record-id" in headers:
        columns["document_id"] = headers["warc-record-id"]
    return Record(place, columns)


def _is_page(headers: dict[str, str]) -> bool:
    kind, uri = headers.get("warc-type", "").lower(), headers.get("warc-target-uri", "").strip("<>")
    # Crawlers store their logs and screenshots as resources too, under such addresses.
    return kind in _PAGES and not (kind == "resource" and uri.startswith(("metadata:", "urn:")))


def _text_and_language(
    headers: dict[str, str], body: bytes, options: ReadOptions
) -> tuple[str | None, str | None]:
    """The text is None for a page that is not wanted."""
    language = headers.get("warc-identified-content-language")
    kind = headers.get("content-type", "text/plain").lower()
    if headers["warc-type"].lower() == "conversion" and kind.startswith("text/plain"):
        return _utf8(body) if is_wanted(language, options.languages) else None, language

    from dat_spark.corpus.reading import pages  # WET files need none of its libraries.

    page = pages.Page(200, kind, None, lambda limit: body)
    if kind.startswith("application/http"):
        page = pages.Page.of_response(body)
    language = language or page.language
    if not page.is_text or not is_wanted(language, options.languages):
        return None, language
    return page.text(options.max_document_bytes), language


def _utf8(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError as error:
        raise BadRecordError(f"its text is not UTF-8 at byte {error.start}") from error
