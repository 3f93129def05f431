"""The text of a web page, from its HTTP response."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from fastwarc.warc import WarcRecord
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

from dat_spark.corpus.reading.html_nesting import require_shallow
from dat_spark.corpus.reading.records import BadRecordError, Rejected

_HTML = ("text/html", "application/xhtml+xml")

_CHUNK_SIZE = re.compile(rb"[0-9A-Fa-f]+[ \t]*(?:;[^\r\n]*)?\r?\n")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""")


class Page(NamedTuple):
    status: int | None
    content_type: str
    language: str | None
    # Gives up to so many bytes of the body. It is decoded only if the page is wanted.
    read: Callable[[int], bytes]

    @classmethod
    def of_response(cls, message: bytes) -> Self:
        """Older crawls store the decoded body, but keep the headers that say how it was encoded."""
        with _faults_named():
            stored = _parsed(message, "none")
            headers, start = stored.http_headers, stored.reader.read(512)
        chunk = _CHUNK_SIZE.match(start) if headers.get("Transfer-Encoding") else None
        is_encoded = not _is_plain(start[chunk.end() :] if chunk else start)
        if chunk:
            decoding = "all" if is_encoded else "transfer"
        else:
            decoding = "content" if is_encoded else "none"
        kind = (headers.get("Content-Type") or _HTML[0]).lower()

        def read(limit: int) -> bytes:
            with _faults_named():
                return bytes(_parsed(message, decoding).reader.read(limit))

        return cls(headers.status_code, kind, headers.get("Content-Language"), read)

    @property
    def is_text(self) -> bool:
        return self.status == 200 and self.content_type.startswith((*_HTML, "text/plain"))

    def text(self, max_bytes: int) -> str:
        """Of HTML, the main content, or all the text if it has none."""
        if len(body := self.read(max_bytes + 1)) > max_bytes:
            raise BadRecordError(Rejected.too_large(0, max_bytes).reason)
        # A label that browsers don't know counts as none.
        label = _CHARSET.search(self.content_type)
        charset = label and map_encoding_to_html5(label[1], fallback_utf8=False)
        text = str(bytes_to_str(body, charset or detect_encoding(body, from_html_meta=True)))
        if not self.content_type.startswith(_HTML):
            return text
        require_shallow(text)
        return _visible(text, main_content=True) or _visible(text, main_content=False)


@contextmanager
def _faults_named() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise BadRecordError(f"the HTTP response can't be decoded ({error})") from error


def _parsed(message: bytes, decoding: str) -> WarcRecord:
    record = WarcRecord()
    record.set_bytes_content(message)
    record.is_http = True
    record.parse_http(auto_decode=decoding, quirks_mode=True)
    return record


def _is_plain(start: bytes) -> bool:
    """Compressed bytes soon have a control character. Text has none, but in UTF-16."""
    return not _CONTROL_BYTE.search(start) or start.startswith((b"\xff\xfe", b"\xfe\xff"))


def _visible(html: str, main_content: bool) -> str:
    text = extract_plain_text(html, main_content=main_content, list_bullets=False, alt_texts=False)
    return str(text).rstrip()
