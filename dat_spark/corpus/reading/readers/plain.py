"""Plain text files: raw text, a sentence of tokens a line, or of tokens with their labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import BinaryIO

import regex

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.readers.conll import numbered_layout
from dat_spark.corpus.reading.records import Outcome, Record, Rejected
from dat_spark.corpus.reading.streams import Line, numbered_lines

# A passage ends at the first blank line once it has enough characters, or else at any line end
# once it has the most.
_ENOUGH_CHARACTERS, _MOST_CHARACTERS = 1 << 14, 1 << 20
_HEAD_LINES = 100
# A label is short, and is no number as in a date or a score.
_LABEL = regex.compile(r"0|[^\d\s].{0,40}")


def passages(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    """Raw text is one document, read a few paragraphs at a time. Its records are its lines."""
    held, first, start, size = list[str](), 1, 0, 0
    for number, line in chain(numbered_lines(stream, options, joiner=""), [(0, None)]):
        if isinstance(line, str):
            held.append(line)
            is_enough, size = size > _ENOUGH_CHARACTERS and line.isspace(), size + len(line)
            if not is_enough and size <= _MOST_CHARACTERS:
                continue
        if count := len(held) - sum(map(str.isspace, held)):
            columns = {"text": "".join(held), "text_start": start}
            yield Record(first, columns, count=count, document_place=1)
        if isinstance(line, Rejected):
            size += line.size
            yield line
        held, first, start, size = [], number + 1, start + size, 0


def token_lines(lines: Iterator[Line], options: ReadOptions) -> Iterator[Outcome]:
    """White space lies between the tokens."""
    for number, line in lines:
        if isinstance(line, Rejected):
            yield line
        elif words := line.split():
            yield Record(number, {"tokens": words})


def pairs(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    """Each token has its label: `Ann|B-PER`, `Ann|NNP|B-PER` or `Ann/NNP`."""
    rest = numbered_lines(stream, options)
    head = list(islice(rest, _HEAD_LINES))
    separator, width = _form_of_pairs(head)
    numbers = [str(number) for number in range(2, width + 1)]
    # The flag applies to all of a job's inputs, so it may name a column of another file.
    label = str(options.label_column) if str(options.label_column) in numbers else numbers[-1]
    names = ["tokens", *("labels" if number == label else f"column_{number}" for number in numbers)]
    yield numbered_layout(names)
    for number, line in chain(head, rest):
        if isinstance(line, Rejected):
            yield line
        elif None in (rows := [_cells(item, separator, width) for item in line.split()]):
            form = separator.join(["word", *["label"] * (width - 1)])
            yield Rejected(number, f"item {rows.index(None) + 1} is not like {form}")
        elif rows:
            yield Record(number, dict(zip(names, zip(*rows, strict=True), strict=True)))


def are_pairs(lines: Sequence[Line]) -> bool:
    """Whether some lines have several tokens, and nearly every token has a label."""
    head = lines[:_HEAD_LINES]
    sentences = [line.split() for _, line in head if isinstance(line, str) and "\t" not in line]
    items = [item for sentence in sentences for item in sentence[:50]]
    separator, width = _form_of_pairs(head)
    if max(map(len, sentences), default=0) < 2 or separator not in items[0]:
        return False
    rows = filter(None, (_cells(item, separator, width) for item in items if "://" not in item))
    return sum(_LABEL.fullmatch(row[-1]) is not None for row in rows) >= 0.9 * len(items)


def _form_of_pairs(head: Sequence[Line]) -> tuple[str, int]:
    """The usual separator inside an item, and the usual number of its parts."""
    items = [item for _, line in head if isinstance(line, str) for item in line.split()]
    separator = max("|/", key=lambda mark: sum(mark in item for item in items))
    counts = Counter(item.count(separator) for item in items if separator in item)
    return separator, 1 + max(counts, key=counts.__getitem__, default=1)


def _cells(item: str, separator: str, width: int) -> list[str] | None:
    """From the right, since a word may hold the separator."""
    cells = item.rsplit(separator, width - 1)
    return cells if len(cells) == width and all(cells) else None
