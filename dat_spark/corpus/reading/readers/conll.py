"""CoNLL: a token a line, in one or more columns, with a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO, Self

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import Line, numbered_lines
from dat_spark.corpus.reading.records import FileLayout, Outcome, Record, Rejected, UnreadableError
from dat_spark.corpus.schema import LABELS, SENTENCE, WORDS
from dat_spark.corpus.tabular.label_columns import LabelColumn, choose_label_column, is_positioned

# The first line's number, and the lines up to a blank one.
Block = tuple[int, list[str]]

DOCUMENT_START = "-DOCSTART-"
SAMPLE_SENTENCES = 100

_MOST_COMMENTS = 1_000
_NEW_DOCUMENT = re.compile(r"#\s*newdoc(?:\s+id\s*=\s*(.*))?$")
_WORD_NAME = re.compile(r"(?i)words?|tokens?|form")
_OTHER_NAME = re.compile(r"(?i)labels?|(\w+_)?tags?|[ux]?pos|ner|chunk|lemma|id|misc|nel?-.+")
# What a spreadsheet makes of labelled rows.
_OTHER_SEPARATOR = re.compile(r".*[,;|](O|[BIESLU]-.+|[A-Z$]{2,5})")


def blocks(lines: Iterable[Line], options: ReadOptions) -> Iterator[Block | Rejected]:
    # With room for comments and ranges. A longer block is cut, and what is left is still too long.
    most_lines = 2 * options.max_sentence_tokens + _MOST_COMMENTS
    first, block, fault = 0, list[str](), None
    for number, line in chain(lines, [(0, "")]):
        if isinstance(line, Rejected):
            fault = fault or line
        elif line := line.strip(" \t\r\n"):
            first = first if block else number
            if len(block) <= most_lines:
                block.append(line)
        elif block or fault:
            yield fault or (first, block)
            block, fault = [], None


def cells(line: str) -> list[str]:
    if " " not in line and "\t\t" not in line:
        return line.split("\t")
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t") if cell]
    return [cell for cell in line.split(" ") if cell]


def sample_rows(head: Iterable[Block | Rejected]) -> list[list[list[str]]]:
    """The cells of each sentence's lines, without those that are surely comments."""
    sentences = [
        [cells(line) for line in block[1] if not line.startswith("# ")]
        for block in head
        if not isinstance(block, Rejected)
    ]
    numbered = [[row for row in rows if not row[0].startswith("#")] for rows in sentences]
    return numbered if is_numbered(numbered) else sentences


def is_numbered(sentences: list[list[list[str]]]) -> bool:
    """Whether the first column numbers the tokens."""
    long = [rows[:2] for rows in sentences if len(rows) > 1]
    counting = [(a[0], b[0]) in (("1", "2"), ("0", "1")) and len(a) > 1 for a, b in long]
    return sum(counting) > 0.8 * len(long)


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
class _Columns:
    """The name of each column in the sentence table, as the file's first sentences show it."""

    names: list[str]
    label: LabelColumn
    is_numbered: bool

    @classmethod
    def of(cls, header: list[str], head: list[Block | Rejected], options: ReadOptions) -> Self:
        sentences = [[r for r in rows if r[0] != DOCUMENT_START] for rows in sample_rows(head)]
        rows = list(chain.from_iterable(sentences))
        # A label with a space in it makes its row wider, and an O never does.
        widths = Counter(len(row) for row in rows if row[-1] == "O" and len(row) > 1)
        widths = widths if widths.total() > len(rows) / 5 else Counter(map(len, rows))
        width = widths.most_common(1)[0][0] if widths else 1
        rows = [row for row in (_joined(row, width) for row in rows) if len(row) == width]
        if width == 1 and sum(bool(_OTHER_SEPARATOR.fullmatch(r[0])) for r in rows) > len(rows) / 2:
            raise UnreadableError("CoNLL has tabs or spaces between its columns, not , ; or |")
        has_numbers = width > 1 and is_numbered(sentences)
        header = header if len(header) == width else []
        word = next((i for i, n in enumerate(header) if _WORD_NAME.fullmatch(n)), int(has_numbers))
        word = word if options.word_column is None else _index(options.word_column, header, width)
        others = [index for index in range(int(has_numbers), width) if index != word]
        if options.label_column is not None:
            others = [_index(options.label_column, header, width)] if options.wants_labels else []
        if word in others:
            raise UnreadableError(f"--label-column names column {word + 1}, which has the words")
        label = choose_label_column({index: [row[index] for row in rows] for index in others})
        roles = {label.place: "labels", word: "tokens"}
        names = [roles.get(index, f"column_{index + 1}") for index in range(width)]
        return cls(names, label, has_numbers)

    def is_comment(self, line: str, is_inside: bool) -> bool:
        """`#` is also a word, so a line that starts with it is a comment only if it is no row."""
        if self.is_numbered or _NEW_DOCUMENT.match(line):
            return True
        if "\t" in line or (is_inside and " " not in line):
            return False
        row = cells(line)
        return "=" in row[1:-1] or self.fault_of(row) is not None

    def fault_of(self, row: list[str]) -> str | None:
        if len(row) != len(self.names):
            return f"{len(row)} columns where the file has {len(self.names)}"
        if self.label.has_positions and not is_positioned(label := row[self.label.place]):
            return f"the label {label!r} is not O or like B-TYPE, as the others are"
        return None


def _joined(row: list[str], width: int) -> list[str]:
    """Label Studio writes a type such as `First name` with its space."""
    if not 1 < width < len(row) or row[width - 1][:2] not in ("B-", "I-"):
        return row
    if any(map(is_positioned, row[width:])):
        return row
    return [*row[: width - 1], " ".join(row[width - 1 :])]


def _index(given: str | int, header: list[str], width: int) -> int:
    if str(given).lower() in (names := [name.lower() for name in header]):
        return names.index(str(given).lower())
    if not str(given).isdecimal() or not 1 <= int(given) <= width:
        raise UnreadableError(f"no column {given!r}: its columns are numbered from 1 to {width}")
    return int(given) - 1


def _sampled(stream: BinaryIO, options: ReadOptions) -> tuple[_Columns, Iterator[Block | Rejected]]:
    lines = numbered_lines(stream, options)
    first = list(islice(lines, 1))
    header = first[0][1].split() if first and isinstance(first[0][1], str) else []
    names = [name for name in header if not _OTHER_NAME.fullmatch(name)]
    is_header = len(header) > 1 and len(names) == 1 and _WORD_NAME.fullmatch(names[0])
    rest = blocks(lines if is_header else chain(first, lines), options)
    head = list(islice(rest, SAMPLE_SENTENCES))
    return _Columns.of(header if is_header else [], head, options), chain(head, rest)


def layout(head: BinaryIO, options: ReadOptions) -> FileLayout:
    columns, _ = _sampled(head, options)
    names = columns.names
    others = [pa.field(name, WORDS) for name in names if name.startswith("column_")]
    roles = {"tokens": "words", "labels": "labels"}
    chosen = (f"{role}: column {names.index(n) + 1}" for n, role in roles.items() if n in names)
    fields = SENTENCE + (LABELS if "labels" in names else []) + others
    return FileLayout(fields, ", ".join(chosen), columns.label.ambiguities)


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    (columns, found), documents = _sampled(stream, options), Documents()
    for block in found:
        if isinstance(block, Rejected):
            yield block
        elif outcome := _sentence(block, columns, documents):
            yield outcome


def _sentence(block: Block, columns: _Columns, documents: Documents) -> Outcome | None:
    rows, width = list[list[str]](), len(columns.names)
    for number, line in enumerate(block[1], block[0]):
        if line.startswith(DOCUMENT_START):
            documents.start(number)
        elif line[0] == "#" and columns.is_comment(line, bool(rows)):
            documents.read_comment(number, line)
        else:
            row = cells(line)
            rows.append(row if len(row) == width or "\t" in line else _joined(row, width))
            if (fault := columns.fault_of(rows[-1])) is not None:
                return Rejected(number, fault)
    if not rows:
        return None
    return documents.record(
        block[0], dict(zip(columns.names, zip(*rows, strict=True), strict=True))
    )
