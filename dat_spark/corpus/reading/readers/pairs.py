"""A sentence a line, each token with its label: `Ann|B-PER`, `Ann|NNP|B-PER` or `Ann/NNP`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO, Self

import pyarrow as pa
import regex

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import Line, numbered_lines
from dat_spark.corpus.reading.records import FileLayout, Outcome, Record, Rejected
from dat_spark.corpus.schema import LABELS, SENTENCE, WORDS

_SEPARATORS = "|/"
_HEAD_LINES = 100
# A label is short, and is no number as in a date or a score.
_LABEL = regex.compile(r"0|[^\d\s].{0,40}")


@dataclass(frozen=True)
class _Columns:
    separator: str
    names: list[str]

    @classmethod
    def of(cls, head: Sequence[Line], label_column: str | int | None = None) -> Self:
        items = [item for _, line in head if isinstance(line, str) for item in line.split()]
        separator = max(_SEPARATORS, key=lambda mark: sum(mark in item for item in items))
        counts = Counter(item.count(separator) for item in items if separator in item)
        width = 1 + (counts.most_common(1)[0][0] if counts else 1)
        numbers = [str(number) for number in range(2, width + 1)]
        # The flag applies to all of a job's inputs, so it may name a column of another file.
        label = str(label_column) if str(label_column) in numbers else numbers[-1]
        others = ("labels" if number == label else f"column_{number}" for number in numbers)
        return cls(separator, ["tokens", *others])

    def cells(self, item: str) -> list[str] | None:
        """From the right, since a word may hold the separator."""
        cells = item.rsplit(self.separator, len(self.names) - 1)
        return cells if len(cells) == len(self.names) and all(cells) else None


def are_pairs(lines: Sequence[Line]) -> bool:
    """Whether some lines have several tokens, and nearly every token has a label."""
    head = lines[:_HEAD_LINES]
    sentences = [line.split() for _, line in head if isinstance(line, str) and "\t" not in line]
    items = [item for sentence in sentences for item in sentence[:50]]
    if max(map(len, sentences), default=0) < 2 or not any(m in items[0] for m in _SEPARATORS):
        return False
    rows = filter(None, map(_Columns.of(head).cells, items))
    labels = [row[-1] for row in rows if _LABEL.fullmatch(row[-1]) and "://" not in "/".join(row)]
    return len(labels) >= 0.9 * len(items)


def layout(head: BinaryIO, options: ReadOptions) -> FileLayout:
    lines = list(islice(numbered_lines(head, options), _HEAD_LINES))
    names = _Columns.of(lines, options.label_column).names
    others = [pa.field(name, WORDS) for name in names if name.startswith("column_")]
    return FileLayout(SENTENCE + LABELS + others, f"labels: column {names.index('labels') + 1}")


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    rest = numbered_lines(stream, options)
    head = list(islice(rest, _HEAD_LINES))
    columns = _Columns.of(head, options.label_column)
    for number, line in chain(head, rest):
        if isinstance(line, Rejected):
            yield line
        elif items := line.split():
            rows = list(map(columns.cells, items))
            if None in rows:
                form = columns.separator.join(["word", *["label"] * (len(columns.names) - 1)])
                yield Rejected(number, f"item {rows.index(None) + 1} is not like {form}")
            else:
                yield Record(number, dict(zip(columns.names, zip(*rows, strict=True), strict=True)))
