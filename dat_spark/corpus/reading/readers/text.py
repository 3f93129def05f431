"""Raw text. A file is one document, read a few paragraphs at a time. Its records are its lines."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import LINE_END, line_runs, split_lines
from dat_spark.corpus.reading.records import FileLayout, Outcome, Record, Rejected, UnreadableError
from dat_spark.corpus.schema import OFFSETS, SENTENCE

# A passage ends at the first blank line once it has enough characters, or else at any line end
# once it has the most.
_ENOUGH_CHARACTERS, _MOST_CHARACTERS = 1 << 14, 1 << 20
_BLANK_LINE = re.compile(r"(?:\r\n?+|\n)[^\S\r\n]*+(?:\r\n?|\n)")


def layout(head: BinaryIO, options: ReadOptions) -> FileLayout:
    return FileLayout(SENTENCE + OFFSETS)


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    pending = _Passages()
    try:
        for number, start, text in line_runs(stream, options):
            if isinstance(text, Rejected):
                yield from pending.rest()
                yield text
            else:
                yield from pending.extended(number, start, text)
    except UnreadableError:
        yield from pending.rest()
        raise
    yield from pending.rest()


class _Passages:
    """The lines that have been read and not yet handed on."""

    def __init__(self) -> None:
        self._text, self._number, self._start = "", 1, 0

    def extended(self, number: int, start: int, text: str) -> Iterator[Record]:
        if not self._text:
            self._number, self._start = number, start
        # No blank line lay further back, or the text would have been cut there.
        searched = max(self._text.rfind("\n", 0, -1) - 1, _ENOUGH_CHARACTERS)
        self._text += text
        while found := self._passage_end(searched):
            yield from self._first(found.end())
            searched = _ENOUGH_CHARACTERS

    def rest(self) -> Iterator[Record]:
        return self._first(len(self._text))

    def _passage_end(self, searched: int) -> re.Match[str] | None:
        blank_line = _BLANK_LINE.search(self._text, searched, _MOST_CHARACTERS)
        return blank_line or LINE_END.search(self._text, _MOST_CHARACTERS)

    def _first(self, size: int) -> Iterator[Record]:
        passage, self._text = self._text[:size], self._text[size:]
        lines = split_lines(passage)
        if count := len(lines) - sum(map(str.isspace, lines)):
            columns = {"text": passage, "text_start": self._start, "document_place": 1}
            yield Record(self._number, columns, count=count)
        self._number, self._start = self._number + len(lines), self._start + size
