"""Cut a JSON array, or a run of indented objects, into the text of each record.

The records are parsed apart, so that a bad one costs only itself and a large file is never held.
"""

import re
from collections.abc import Iterable, Iterator

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import Line, count_line_ends, is_sound, not_text
from dat_spark.corpus.reading.records import Rejected, UnreadableError

# A whole string, or else a quote that opens one which the chunk does not close.
_MARK = re.compile(r'"(?:[^"\\]++|\\.)*+"|["\[\]{},]', re.DOTALL)
_REST_OF_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)


def top_level(chunks: Iterable[str], options: ReadOptions) -> Iterator[Line]:
    """Each record with its first line. The items of an array at the top are records."""
    record, depth, in_array = _Pending(options), 0, False
    for chunk, marks in _marked(chunks):
        passed = 0
        for place, mark in marks:
            if not depth and (mark in ",]" or (mark == "[" and not in_array)):
                yield from record.ended(chunk[passed:place])
                passed, in_array = place + 1, mark == "[" or (in_array and mark == ",")
            elif mark in "[{":
                depth += 1
            elif mark != "," and depth and not (depth := depth - 1):
                yield from record.ended(chunk[passed : place + 1])
                passed = place + 1
        record.extend(chunk[passed:])
    if in_array or depth:
        raise UnreadableError(
            "the JSON is cut off, or has a quote or bracket too many", record.line
        )
    yield from record.ended("")


def _marked(chunks: Iterable[str]) -> Iterator[tuple[str, list[tuple[int, str]]]]:
    """Each chunk, with the brackets and commas that lie outside strings."""
    in_string, skipped = False, 0
    for chunk in filter(None, chunks):
        marks, place = [], skipped
        while place < len(chunk):
            if in_string:
                place = _REST_OF_STRING.match(chunk, place).end()  # type: ignore[union-attr]
                in_string = not chunk.startswith('"', place)
                # A backslash at the chunk's end escapes the next chunk's first character.
                place += 2 if chunk.startswith("\\", place) else not in_string
                continue
            start, place = place, len(chunk)
            for found in _MARK.finditer(chunk, start):
                if (mark := found[0]) == '"':
                    in_string, place = True, found.end()
                    break
                if len(mark) == 1:
                    marks.append((found.start(), mark))
        skipped = place - len(chunk)
        yield chunk, marks


class _Pending:
    """The record being read. Past the limit, only its size is kept."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._parts, self._size = options, list[str](), 0
        self.line = self._next_line = 1

    def extend(self, text: str) -> None:
        if not self._size:
            spaces, text = text[: len(text) - len(text.lstrip())], text.lstrip()
            self.line = self._next_line = self._next_line + count_line_ends(spaces)
        self._size += len(text)
        self._next_line += count_line_ends(text)
        self._parts += [text] if self._size <= self._options.max_document_bytes else []

    def ended(self, last: str) -> Iterator[Line]:
        self.extend(last)
        text, size, self._parts, self._size = "".join(self._parts), self._size, [], 0
        if size > (limit := self._options.max_document_bytes):
            yield self.line, Rejected.too_large(self.line, limit)
        elif size:
            yield self.line, text if is_sound(text) else not_text(self.line, self._options)
