"""Raw text. A file is one document, read a few paragraphs at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import Outcome, Record, Rejected
from dat_spark.corpus.schema import OFFSETS, SENTENCE
from dat_spark.corpus.streams import numbered_lines

# A passage ends at the first blank line past the one size, or at any line past the other.
_ENOUGH_CHARACTERS, _MOST_CHARACTERS = 1 << 14, 1 << 20


def fields(head: BinaryIO, options: ReadOptions) -> list[pa.Field]:
    return SENTENCE + OFFSETS


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    lines, first, start, size = list[str](), 1, 0, 0

    def passage() -> Record:
        return Record(first, {"text": "".join(lines), "text_start": start, "document_place": 1})

    for number, line in numbered_lines(stream, options):
        if isinstance(line, Rejected):
            yield line
            continue
        lines.append(line)
        size += len(line)
        if size > (_ENOUGH_CHARACTERS if line.isspace() else _MOST_CHARACTERS):
            yield passage()
            lines, first, start, size = [], number + 1, start + size, 0
    if lines:
        yield passage()
