"""The text of a web page, from its HTTP response."""

import re
from collections import Counter, defaultdict

from fastwarc.warc import WarcRecord
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import detect_encoding, map_encoding_to_html5

from dat_spark.corpus.reading.records import BadRecordError

HTML = ("text/html", "application/xhtml+xml")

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


def response_of(message: bytes, decoding: str = "none") -> WarcRecord:
    """An HTTP response with its headers parsed. Its body is decoded only when it is read."""
    record = WarcRecord()
    record.set_bytes_content(message)
    record.is_http = True
    record.parse_http(auto_decode=decoding, quirks_mode=True)
    return record


def body_of(message: bytes, most_bytes: int) -> bytes:
    """Older crawls store the decoded body, but keep the headers that say how it was encoded."""
    stored = response_of(message)
    start = stored.reader.read(512)
    if stored.http_headers.get("Transfer-Encoding") and (chunk := _CHUNK_SIZE.match(start)):
        decoding = "all" if _COMPRESSED.match(start, chunk.end()) else "transfer"
    else:
        decoding = "content" if _COMPRESSED.match(start) else "none"
    return bytes(response_of(message, decoding).reader.read(most_bytes))


def text_of(body: bytes, content_type: str) -> str:
    """Of HTML, the main content, or all the text if it has none.

    As in a browser, a stray byte costs one character, and an unknown charset counts as none.
    """
    label = _CHARSET.search(content_type)
    charset = label and map_encoding_to_html5(label[1], fallback_utf8=False)
    text = body.decode(charset or detect_encoding(body, from_html_meta=True), "replace")
    text = text.removeprefix("\ufeff")
    if not content_type.startswith(HTML):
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
            raise BadRecordError(f"its HTML is nested over {_DEEPEST:,} deep")
        if name in ("ul", "ol") and counts["ul"] + counts["ol"] > _DEEPEST_LIST:
            raise BadRecordError(f"its HTML has lists nested over {_DEEPEST_LIST} deep")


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
        raise BadRecordError("its HTML has unclosed formatting nested over too many blocks")
