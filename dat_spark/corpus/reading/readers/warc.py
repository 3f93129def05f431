"""WARC and WET archives. A record is a page: a `response`, `resource` or `conversion`.

Records are framed here, because FastWARC's iterator ends quietly at a cut and skips a record whose
predecessor states a wrong length. `pages.py` does the HTTP and the HTML.
"""

from collections.abc import Iterator
from typing import BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading import pages
from dat_spark.corpus.reading.records import (
    BadRecordError,
    Filtered,
    Outcome,
    Record,
    Rejected,
    UnreadableError,
)
from dat_spark.corpus.text.languages import is_wanted

_MAGIC, _VERSIONS = b"WARC/", (b"WARC/1.0", b"WARC/1.1")
_PAGES = ("response", "resource", "conversion")
_LONGEST_HEADER = 1 << 16
_CUT_OFF = "the archive is cut off in the middle of a record"


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    place, limit = 1, options.max_document_bytes
    try:
        for headers, body, is_sound in _frames(stream, limit):
            kind = headers.get("warc-type", "").lower()
            if kind == "metadata" and body is not None and b'"Envelope"' in body:
                raise UnreadableError("this is a WAT file, with no text; use the WET or WARC file")
            # Crawlers store their logs and screenshots as resources too, under such addresses.
            is_log = kind == "resource" and _url(headers).startswith(("metadata:", "urn:"))
            if not is_sound:
                yield Rejected(place, "the record's Content-Length is missing or wrong")
            elif kind not in _PAGES or is_log:
                yield Filtered(place, "no_page")
            elif body is None:
                yield Rejected.too_large(place, limit)
            else:
                yield _page(place, headers, body, options)
            place += 1
    except UnreadableError as error:
        yield Rejected(place, str(error))


def _frames(stream: BinaryIO, limit: int) -> Iterator[tuple[dict[str, str], bytes | None, bool]]:
    """Each record's headers, its body unless it is over the limit, and if its length was right."""
    version = _next_line(stream)
    if not _MAGIC.startswith(version[: len(_MAGIC)]):
        raise UnreadableError("this is not a WARC or WET archive")
    while version:
        headers = _headers(stream)
        stated = headers.get("content-length", "")
        length = int(stated) if stated.isdecimal() and len(stated) < 19 else -1
        if not version.endswith(b"\r\n"):
            # Line ends were converted after the lengths were written, so those run long.
            body, size, version = _until_next_record(stream, limit)
            is_closed = body is None or body.endswith(b"\n\n")
            if not version and (not is_closed or size + (body or b"").count(b"\n") < length):
                raise UnreadableError(_CUT_OFF)
            yield headers, body, True
            continue
        body = _exactly(stream, max(length, 0), limit)
        try:
            version = _next_line(stream)
        except UnreadableError:  # It belongs to the next record: this one is whole.
            yield headers, body, length >= 0
            raise
        is_at_a_record = _MAGIC.startswith(version[: len(_MAGIC)])
        yield headers, body, is_at_a_record and length >= 0
        if not is_at_a_record:
            *_, version = _until_next_record(stream, limit)


def _next_line(stream: BinaryIO) -> bytes:
    while (line := stream.readline(_LONGEST_HEADER)).isspace():
        pass
    return line


def _headers(stream: BinaryIO) -> dict[str, str]:
    headers, size = {}, 0
    while (line := stream.readline(_LONGEST_HEADER)).strip():
        size += len(line)
        if size >= _LONGEST_HEADER:
            raise UnreadableError(f"a record's header is over {_LONGEST_HEADER:,} bytes")
        name, _, value = line.decode(errors="replace").partition(":")
        headers[name.strip().lower()] = value.strip()
    if not line.endswith(b"\n"):
        raise UnreadableError(_CUT_OFF)
    return headers


def _exactly(stream: BinaryIO, length: int, limit: int) -> bytes | None:
    body, remaining = b"", length
    while remaining:
        if not (body := stream.read(min(remaining, limit))):
            raise UnreadableError(_CUT_OFF)
        remaining -= len(body)
    return body if length <= limit else None


def _until_next_record(stream: BinaryIO, limit: int) -> tuple[bytes | None, int, bytes]:
    """The bytes unless they are over the limit, their number, and the next record's first line."""
    lines, size = list[bytes](), 0
    while (line := stream.readline(_LONGEST_HEADER)) and line.rstrip() not in _VERSIONS:
        size += len(line)
        lines += [line] if size <= limit else []
    return b"".join(lines) if size <= limit else None, size, line


def _url(headers: dict[str, str]) -> str:
    return headers.get("warc-target-uri", "").strip("<>")


def _page(place: int, headers: dict[str, str], body: bytes, options: ReadOptions) -> Outcome:
    """A page in another language is filtered here already, to spare parsing it."""
    language, limit = headers.get("warc-identified-content-language"), options.max_document_bytes
    kind, status = headers.get("content-type", "text/plain").lower(), 200
    is_extracted = headers["warc-type"].lower() == "conversion" and kind.startswith("text/plain")
    try:
        if is_response := kind.startswith("application/http"):
            http = pages.response_of(body).http_headers
            kind, status = (http.get("Content-Type") or "text/html").lower(), http.status_code
            language = language or http.get("Content-Language")
        if not is_wanted(language, options.languages):
            return Filtered(place, "other_language")
        if status != 200 or not kind.startswith((*pages.HTML, "text/plain")):
            return Filtered(place, "no_page")
        if is_response and len(body := pages.body_of(body, limit + 1)) > limit:
            return Rejected.too_large(place, limit)
        text = body.decode() if is_extracted else pages.text_of(body, kind)
    except BadRecordError as error:
        return Rejected(place, str(error))
    except (OSError, ValueError):
        cause = "its text is not UTF-8" if is_extracted else "the HTTP response can't be decoded"
        return Rejected(place, cause)
    crawl = {"url": _url(headers) or None, "date": headers.get("warc-date"), "language": language}
    return Record(place, {"document_id": headers.get("warc-record-id"), "text": text} | crawl)
