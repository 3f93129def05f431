"""CoNLL: a token a line, in one or more columns, with a blank line between sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO, Self

import pyarrow as pa
import regex

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import BadRecordError, Outcome, Record, Rejected, UnreadableError
from dat_spark.corpus.schema import LABELS, SENTENCE, WORDS
from dat_spark.corpus.streams import numbered_lines

# The first line's number, and the lines up to a blank one.
Block = tuple[int, list[str]]

DOCUMENT_START = "-DOCSTART-"

_SPAN_LABEL = regex.compile(r"[BIESLU]-.+")
_NEW_DOCUMENT = regex.compile(r"#\s*newdoc(?:\s+id\s*=\s*(.*))?$")
_LAYOUT_SENTENCES = 100
_HEADER = regex.compile(r"(?i)(words?|tokens?|form)(\s+(labels?|(\w+_)?tags?|[ux]?pos|ner|chunk))+")
# What a spreadsheet makes of labelled rows, and labels that no scorer takes for spans.
_OTHER_SEPARATOR = regex.compile(r".*[,;|](O|[BIESLU]-.+|[A-Z$]{2,5})")
_LOWER_CASE_LABEL = regex.compile(r"o|[bieslu]-.+")


def blocks(stream: BinaryIO, options: ReadOptions) -> Iterator[Block | Rejected]:
    first, lines, fault = 0, list[str](), None
    for number, line in chain(numbered_lines(stream, options), [(0, "")]):
        if isinstance(line, Rejected):
            fault = fault or line
        elif number == 1 and _HEADER.fullmatch(line.strip()):
            continue
        elif line := line.strip(" \t\r\n"):
            first = first if lines else number
            if len(lines) <= 2 * options.max_sentence_tokens:  # Past that it is refused anyway.
                lines.append(line)
        elif lines or fault:
            yield fault or (first, lines)
            lines, fault = [], None


def cells(line: str) -> list[str]:
    if " " not in line and "\t\t" not in line:
        return line.split("\t")
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t") if cell]
    return [cell for cell in line.split(" ") if cell]


class Documents:
    """Numbers the sentences within each document."""

    def __init__(self) -> None:
        self._columns: dict[str, Any] = {"document_place": 1}
        self._sentences = 0

    def start(self, line: int, name: str | None = None) -> None:
        self._columns = {"document_id": name} if name else {"document_place": line}
        self._sentences = 0

    def read_comment(self, line: int, comment: str) -> None:
        if match := _NEW_DOCUMENT.match(comment):
            self.start(line, match[1])

    def record(self, line: int, columns: dict[str, Any]) -> Record:
        self._sentences += 1
        return Record(line, columns | self._columns | {"sentence_index": self._sentences - 1})


@dataclass(frozen=True)
class Layout:
    """The name of each column, as the file's first sentences show it."""

    names: list[str]
    has_spans: bool

    @classmethod
    def of(cls, head: Iterable[Block | Rejected], options: ReadOptions) -> Self:
        sentences = [
            [cells(line) for line in block[1] if not line.startswith(("# ", DOCUMENT_START))]
            for block in head
            if not isinstance(block, Rejected)
        ]
        widths = Counter(len(row) for rows in sentences for row in rows)
        width = widths.most_common(1)[0][0] if widths else 1
        rows = [row for rows in sentences for row in rows if len(row) == width]
        is_numbered = width > 1 and is_counting(sentences)
        word = _index(options.word_column, width, default=int(is_numbered))
        others = [index for index in range(int(is_numbered), width) if index != word]
        spans = [index for index in others if _are_spans([row[index] for row in rows])]
        label = _index(options.label_column, width, default=(spans or others or [-1])[-1])
        if width == 1 and _mostly(_OTHER_SEPARATOR, [row[0] for row in rows]):
            raise UnreadableError("CoNLL has tabs or spaces between its columns, not , ; or |")
        if label >= 0 and _mostly(_LOWER_CASE_LABEL, [row[label] for row in rows], share=0.99):
            raise UnreadableError("its labels must be written like O and B-TYPE, not in lower case")
        roles = {label: "labels", word: "tokens"}
        names = [roles.get(index, f"column_{index + 1}") for index in range(width)]
        return cls(names, label in spans)

    def is_comment(self, line: str) -> bool:
        """`#` is also a word, so a line that starts with it is a comment only if it is no row."""
        if "\t" in line:
            return False
        row = cells(line)
        if len(row) != len(self.names):
            return True
        return "=" in row[1:-1] or self._bad_label(row) is not None

    def check(self, row: list[str]) -> None:
        if len(row) != len(self.names):
            raise BadRecordError(f"{len(row)} columns where the file has {len(self.names)}")
        if (label := self._bad_label(row)) is not None:
            raise BadRecordError(f"the label {label!r} is not O or like B-TYPE, as the others are")

    def _bad_label(self, row: list[str]) -> str | None:
        label = row[self.names.index("labels")] if self.has_spans else "O"
        return None if label == "O" or _SPAN_LABEL.fullmatch(label) else label


def is_counting(sentences: list[list[list[str]]]) -> bool:
    """Whether the first column numbers the tokens."""
    long = [rows for rows in sentences if len(rows) > 1]
    return bool(long) and all(
        [row[0] for row in rows[:2]] in (["1", "2"], ["0", "1"]) for rows in long
    )


def _are_spans(labels: list[str]) -> bool:
    return _mostly(_SPAN_LABEL, [label for label in labels if label != "O"])


def _mostly(pattern: regex.Pattern[str], cells: list[str], share: float = 0.5) -> bool:
    return sum(pattern.fullmatch(cell) is not None for cell in cells) > share * len(cells)


def _index(given: str | int | None, width: int, default: int) -> int:
    if given is None:
        return default
    if not str(given).isdecimal() or not 1 <= int(given) <= width:
        raise UnreadableError(f"no column {given!r}: its columns are numbered from 1 to {width}")
    return int(given) - 1


def fields(head: BinaryIO, options: ReadOptions) -> list[pa.Field]:
    names = Layout.of(islice(blocks(head, options), _LAYOUT_SENTENCES), options).names
    others = [pa.field(name, WORDS) for name in names if name.startswith("column_")]
    return SENTENCE + (LABELS if "labels" in names else []) + others


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    rest = blocks(stream, options)
    head = list(islice(rest, _LAYOUT_SENTENCES))
    layout, documents = Layout.of(head, options), Documents()
    for block in chain(head, rest):
        if isinstance(block, Rejected):
            yield block
        elif outcome := _sentence(block, layout, documents):
            yield outcome


def _sentence(block: Block, layout: Layout, documents: Documents) -> Outcome | None:
    rows: list[list[str]] = []
    for number, line in enumerate(block[1], block[0]):
        if line.startswith(DOCUMENT_START):
            documents.start(number)
        elif line[0] == "#" and layout.is_comment(line) and (not rows or " " in line):
            documents.read_comment(number, line)
        else:
            rows.append(cells(line))
            try:
                layout.check(rows[-1])
            except BadRecordError as error:
                return Rejected(number, str(error))
    if not rows:
        return None
    return documents.record(block[0], dict(zip(layout.names, zip(*rows, strict=True), strict=True)))
