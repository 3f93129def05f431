"""WARC and WET archives. A record is a page: a `response`, `resource` or `conversion`.

Records are framed here, because FastWARC's iterator ends quietly at a cut and skips a record whose
predecessor states a wrong length.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import BinaryIO

from fastwarc.warc import WarcRecord
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import detect_encoding, map_encoding_to_html5

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import ContentError, Filtered, Outcome, Record, Rejected
from dat_spark.corpus.text.languages import is_wanted

_MAGIC, _VERSIONS = b"WARC/", (b"WARC/1.0", b"WARC/1.1")
_PAGES = ("response", "resource", "conversion")
_LONGEST_HEADER = 1 << 16
_CUT_OFF = "the archive is cut off in the middle of a record"

_HTML = ("text/html", "application/xhtml+xml")

_CHUNK_SIZE = re.compile(rb"[0-9A-Fa-f]+[ \t]*(?:;[^\r\n]*)?\r?\n")
# Compressed bytes soon have a control character. Text has none, unless it is UTF-16.
_COMPRESSED = re.compile(rb"(?!\xff\xfe|\xfe\xff).*[\x00-\x08\x0e-\x1a\x1c-\x1f]", re.DOTALL)
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""")

# Browsers stop nesting at 512. Each item of a list is indented by its depth.
_DEEPEST, _DEEPEST_LIST = 1_000, 100
# A parser copies each distinct formatting element that is left open into every later block.
_FORMATTING = {
    *("b", "big", "code", "em", "font", "i", "nobr"),
    *("s", "small", "strike", "strong", "tt", "u"),
}
_MOST_COPIES = 1_000_000
# These have no content, or end where the next one starts.
_NEVER_NESTED = {
    *("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param"),
    *("source", "track", "wbr", "a", "p", "li", "dd", "dt", "tr", "td", "th", "tbody", "option"),
}
_TAG = re.compile(r"<(/?)([a-z][^\s/<>]*+)([^<>]*+)")


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    place, limit = 1, options.max_document_bytes
    try:
        for headers, body, is_sound in _frames(stream, limit):
            kind = headers.get("warc-type", "").lower()
            if kind == "metadata" and body is not None and b'"Envelope"' in body:
                raise ContentError("this is a WAT file, with no text; use the WET or WARC file")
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
    except ContentError as error:
        yield Rejected(place, str(error))


def _frames(stream: BinaryIO, limit: int) -> Iterator[tuple[dict[str, str], bytes | None, bool]]:
    """Each record's headers, its body unless it is over the limit, and if its length was right."""
    version = _next_line(stream)
    if not _MAGIC.startswith(version[: len(_MAGIC)]):
        raise ContentError("this is not a WARC or WET archive")
    while version:
        headers = _headers(stream)
        stated = headers.get("content-length", "")
        length = int(stated) if stated.isdecimal() and len(stated) < 19 else -1
        if not version.endswith(b"\r\n"):
            # Line ends were converted after the lengths were written, so those run long.
            body, size, version = _until_next_record(stream, limit)
            is_closed = body is None or body.endswith(b"\n\n")
            if not version and (not is_closed or size + (body or b"").count(b"\n") < length):
                raise ContentError(_CUT_OFF)
            yield headers, body, True
            continue
        body = _exactly(stream, max(length, 0), limit)
        try:
            version = _next_line(stream)
        except ContentError:  # It belongs to the next record: this one is whole.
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
            raise ContentError(f"a record's header is over {_LONGEST_HEADER:,} bytes")
        name, _, value = line.decode(errors="replace").partition(":")
        headers[name.strip().lower()] = value.strip()
    if not line.endswith(b"\n"):
        raise ContentError(_CUT_OFF)
    return headers


def _exactly(stream: BinaryIO, length: int, limit: int) -> bytes | None:
    body, remaining = b"", length
    while remaining:
        if not (body := stream.read(min(remaining, limit))):
            raise ContentError(_CUT_OFF)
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
            http = _response_of(body).http_headers
            kind, status = (http.get("Content-Type") or "text/html").lower(), http.status_code
            language = language or http.get("Content-Language")
        if not is_wanted(language, options.languages):
            return Filtered(place, "other_language")
        if status != 200 or not kind.startswith((*_HTML, "text/plain")):
            return Filtered(place, "no_page")
        if is_response and len(body := _body_of(body, limit + 1)) > limit:
            return Rejected.too_large(place, limit)
        text = body.decode() if is_extracted else _text_of(body, kind)
    except ContentError as error:
        return Rejected(place, str(error))
    except (OSError, ValueError):
        cause = "its text is not UTF-8" if is_extracted else "the HTTP response can't be decoded"
        return Rejected(place, cause)
    crawl = {"url": _url(headers) or None, "date": headers.get("warc-date"), "language": language}
    return Record(place, {"document_id": headers.get("warc-record-id"), "text": text} | crawl)


def _response_of(message: bytes, decoding: str = "none") -> WarcRecord:
    """An HTTP response with its headers parsed. Its body is decoded only when it is read."""
    record = WarcRecord()
    record.set_bytes_content(message)
    record.is_http = True
    record.parse_http(auto_decode=decoding, quirks_mode=True)
    return record


def _body_of(message: bytes, most_bytes: int) -> bytes:
    """Older crawls store the decoded body, but keep the headers that say how it was encoded."""
    stored = _response_of(message)
    start = stored.reader.read(512)
    if stored.http_headers.get("Transfer-Encoding") and (chunk := _CHUNK_SIZE.match(start)):
        decoding = "all" if _COMPRESSED.match(start, chunk.end()) else "transfer"
    else:
        decoding = "content" if _COMPRESSED.match(start) else "none"
    return bytes(_response_of(message, decoding).reader.read(most_bytes))


def _text_of(body: bytes, content_type: str) -> str:
    """Of HTML, the main content, or all the text if it has none.

    As in a browser, a stray byte costs one character, and an unknown charset counts as none.
    """
    label = _CHARSET.search(content_type)
    charset = label and map_encoding_to_html5(label[1], fallback_utf8=False)
    text = body.decode(charset or detect_encoding(body, from_html_meta=True), "replace")
    text = text.removeprefix("\ufeff")
    if not content_type.startswith(_HTML):
        return text
    _require_shallow(text.lower())
    return _visible(text, main_content=True) or _visible(text, main_content=False)


def _visible(html: str, main_content: bool) -> str:
    text = extract_plain_text(html, main_content=main_content, list_bullets=False, alt_texts=False)
    return str(text).rstrip()


def _require_shallow(html: str) -> None:
    """Refuse HTML before it is parsed, if its cost would grow as the square of its size."""
    if html.count("<") > _DEEPEST or html.count("<ul") + html.count("<ol") > _DEEPEST_LIST:
        tags = _TAG.findall(html)
        _require_few_open(tags)
        _require_few_copies(tags)


def _require_few_open(tags: list[tuple[str, str, str]]) -> None:
    stack, counts = list[str](), Counter[str]()
    for closes, name, rest in tags:
        if name in _NEVER_NESTED or (rest.endswith("/") and counts["svg"]):
            continue
        if closes:
            while counts[name]:
                counts[closed := stack.pop()] -= 1
                if closed == name:
                    break
            continue
        stack.append(name)
        counts[name] += 1
        if len(stack) > _DEEPEST:
            raise ContentError(f"its HTML is nested over {_DEEPEST:,} deep")
        if name in ("ul", "ol") and counts["ul"] + counts["ol"] > _DEEPEST_LIST:
            raise ContentError(f"its HTML has lists nested over {_DEEPEST_LIST} deep")


def _require_few_copies(tags: list[tuple[str, str, str]]) -> None:
    left_open, distinct, copies = defaultdict[str, dict[str, None]](dict), 0, 0
    for closes, name, rest in tags:
        if name not in _FORMATTING:
            copies += distinct
        elif not closes and rest not in left_open[name]:
            left_open[name][rest], distinct = None, distinct + 1
        elif closes and left_open[name]:
            left_open[name].popitem()
            distinct -= 1
    if copies > _MOST_COPIES:
        raise ContentError("its HTML has unclosed formatting nested over too many blocks")
