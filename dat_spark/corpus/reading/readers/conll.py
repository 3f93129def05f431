"""CoNLL: a token a line, in one or more columns, with a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple, Self

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import ContentError, FileLayout, Outcome, Record, Rejected
from dat_spark.corpus.reading.streams import Line, numbered_lines
from dat_spark.corpus.schema import LABELS, SENTENCE, WORDS
from dat_spark.corpus.text import labels
from dat_spark.corpus.text.labels import OUTSIDE, is_outside, marks_spans, parse_label

# The first line's number, and the lines up to a blank one; or why one of them can't be read.
Block = tuple[int, list[str]] | Rejected

DOCUMENT_START = "-DOCSTART-"
SAMPLE_SENTENCES = 100

_MOST_COMMENTS = 1_000
_NEW_DOCUMENT = re.compile(rf"#\s*newdoc(?:\s+id\s*=\s*(.*))?$|{DOCUMENT_START}")
_WORD_NAME = re.compile(r"(?i)words?|tokens?|form")
_OTHER_NAME = re.compile(r"(?i)labels?|(\w+_)?tags?|[ux]?pos|ner|chunk|lemma|id|misc|nel?-.+")
# What a spreadsheet makes of labelled rows.
_OTHER_SEPARATOR = re.compile(r".*[,;|](O|[BIESLU]-.+|[A-Z$]{2,5})")
# The phrase types of the Penn Treebank, which a column of chunks has.
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}


def blocks(lines: Iterable[Line], options: ReadOptions) -> Iterator[Block]:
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


def sample_rows(head: Iterable[Block]) -> list[list[list[str]]]:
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


@dataclass
class Documents:
    """Numbers the sentences within the document that started at line `place`."""

    place: int = 1
    name: str | None = None
    sentences: int = 0

    def read_comment(self, line: int, comment: str) -> None:
        if match := _NEW_DOCUMENT.match(comment):
            self.place, self.name, self.sentences = line, match[1], 0

    def record(self, line: int, columns: dict[str, Any]) -> Record:
        columns |= {"document_id": self.name, "sentence_index": self.sentences}
        self.sentences += 1
        return Record(line, columns, document_place=self.place)


@dataclass(frozen=True)
class _Columns:
    """The name of each column in the sentence table, as the file's first sentences show it."""

    names: list[str]
    label: "LabelColumn"
    is_numbered: bool

    @classmethod
    def of(cls, header: list[str], head: list[Block], options: ReadOptions) -> Self:
        sentences = [[r for r in rows if r[0] != DOCUMENT_START] for rows in sample_rows(head)]
        rows = list(chain.from_iterable(sentences))
        # A label with a space in it makes its row wider, and an O never does.
        widths = Counter(len(row) for row in rows if row[-1] == "O" and len(row) > 1)
        widths = widths if widths.total() > len(rows) / 5 else Counter(map(len, rows))
        width = widths.most_common(1)[0][0] if widths else 1
        rows = [row for row in (_joined(row, width) for row in rows) if len(row) == width]
        if width == 1 and sum(bool(_OTHER_SEPARATOR.fullmatch(r[0])) for r in rows) > len(rows) / 2:
            raise ContentError("CoNLL has tabs or spaces between its columns, not , ; or |")
        has_numbers = width > 1 and is_numbered(sentences)
        header = header if len(header) == width else [""] * width
        word = next((i for i, n in enumerate(header) if _WORD_NAME.fullmatch(n)), int(has_numbers))
        word = word if options.word_column is None else column_place(options.word_column, header)
        others = [index for index in range(int(has_numbers), width) if index != word]
        if options.label_column is not None:
            others = [column_place(options.label_column, header)] if options.wants_labels else []
        if word in others:
            raise ContentError(f"--label-column names column {word + 1}, which has the words")
        label = choose_label_column({index: [row[index] for row in rows] for index in others})
        roles = {label.place: "labels", word: "tokens"}
        names = [roles.get(index, f"column_{index + 1}") for index in range(width)]
        return cls(names, label, has_numbers)

    def is_comment(self, line: str, is_inside: bool) -> bool:
        """`#` is also a word, so a line that starts with it is a comment only if it is no row."""
        if line[0] != "#" or self.is_numbered or _NEW_DOCUMENT.match(line):
            return line.startswith(("#", DOCUMENT_START))
        if "\t" in line or (is_inside and " " not in line):
            return False
        row = cells(line)
        return "=" in row[1:-1] or self.fault_of(row) is not None

    def fault_of(self, row: list[str]) -> str | None:
        if len(row) != len(self.names):
            return f"{len(row)} columns where the file has {len(self.names)}"
        if self.label.has_positions and not is_positioned(row[self.label.place]):
            return "its label is not O or like B-TYPE, as the others are"
        return None


def _joined(row: list[str], width: int) -> list[str]:
    """Label Studio writes a type such as `First name` with its space."""
    if not 1 < width < len(row) or row[width - 1][:2] not in ("B-", "I-"):
        return row
    if any(map(is_positioned, row[width:])):
        return row
    return [*row[: width - 1], " ".join(row[width - 1 :])]


def column_place(given: str | int, header: list[str]) -> int:
    """The index of the column that an option names, or numbers from 1."""
    if str(given).lower() in (names := [name.lower() for name in header]):
        return names.index(str(given).lower())
    if not str(given).isdecimal() or not 1 <= int(given) <= len(header):
        known = "".join(f"{name}, " for name in header if name)
        raise ContentError(f"no column {given!r}: it has {known}numbered 1 to {len(header)}")
    return int(given) - 1


def numbered_layout(names: list[str], ambiguities: tuple[str, ...] = ()) -> FileLayout:
    """Of a file whose columns are `tokens`, `labels`, or named by their numbers."""
    others = [pa.field(name, WORDS) for name in names if name.startswith("column_")]
    roles = {"tokens": "words", "labels": "labels"}
    chosen = (f"{role}: column {names.index(n) + 1}" for n, role in roles.items() if n in names)
    fields = SENTENCE + (LABELS if "labels" in names else []) + others
    return FileLayout(fields, ", ".join(chosen), ambiguities)


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    lines = numbered_lines(stream, options)
    first = list(islice(lines, 1))
    header = first[0][1].split() if first and isinstance(first[0][1], str) else []
    names = [name for name in header if not _OTHER_NAME.fullmatch(name)]
    is_header = len(header) > 1 and len(names) == 1 and _WORD_NAME.fullmatch(names[0])
    rest = blocks(lines if is_header else chain(first, lines), options)
    head = list(islice(rest, SAMPLE_SENTENCES))
    columns, documents = _Columns.of(header if is_header else [], head, options), Documents()
    yield numbered_layout(columns.names, columns.label.ambiguities)
    yield from filter(None, (_sentence(block, columns, documents) for block in chain(head, rest)))


def _sentence(block: Block, columns: _Columns, documents: Documents) -> Outcome | None:
    if isinstance(block, Rejected):
        return block
    rows, width = list[list[str]](), len(columns.names)
    for number, line in enumerate(block[1], block[0]):
        if line[0] in "#-" and columns.is_comment(line, bool(rows)):
            documents.read_comment(number, line)
            continue
        row = cells(line)
        rows.append(row if len(row) == width or "\t" in line else _joined(row, width))
        if fault := columns.fault_of(rows[-1]):
            return Rejected(number, fault)
    values = dict(zip(columns.names, zip(*rows, strict=True), strict=False))
    return documents.record(block[0], values) if rows else None


class LabelColumn(NamedTuple):
    """`place` is -1 if there is none."""

    place: int = -1
    has_positions: bool = False
    marks_entities: bool = False
    ambiguities: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def is_positioned(label: str) -> bool:
    """Whether it is outside, or names a position as `B-PER` does."""
    return not parse_label(label).is_bare


def choose_label_column(columns: Mapping[int, Sequence[str]]) -> LabelColumn:
    """The last column of entities that is no inner layer; or else of chunks; or else the last."""
    counts = {index: Counter(column) for index, column in columns.items()}
    positioned = [index for index in columns if _has_positions(counts[index])]
    chunks = [index for index in positioned if _are_chunks(counts[index])]
    entities = [index for index in positioned if index not in chunks] or [
        index for index in columns if index not in chunks and _are_bare_types(counts[index])
    ]
    marked = {
        i: {row for row, tag in enumerate(columns[i]) if not is_outside(tag)} for i in entities
    }
    outer = [i for i in entities if not any(_is_inner(marked[i], o) for o in marked.values())]
    index = (outer or chunks or list(columns) or [-1])[-1]
    listed = " and ".join(str(other + 1) for other in entities)
    doubt = f"columns {listed} have entity labels; {index + 1} is read (--label-column)"
    ambiguities = (doubt,) if len(entities) > 1 else ()
    return LabelColumn(index, index in positioned, index in entities, ambiguities)


def _has_positions(counts: Counter[str]) -> bool:
    inside = Counter({k: n for k, n in counts.items() if not is_outside(k)})
    positioned = sum(count for label, count in inside.items() if is_positioned(label))
    return labels.has_positions(inside) and positioned > inside.total() / 2


def _are_chunks(counts: Counter[str]) -> bool:
    types = {parse_label(label).type.upper() for label in counts} - {""}
    return len(types & _PHRASES) > len(types) / 2


def _are_bare_types(counts: Counter[str]) -> bool:
    # A column of nothing but 0 is more likely a number than a label.
    return marks_spans(counts) and (OUTSIDE in counts or len(counts) > 1)


def _is_inner(marked: set[int], other: set[int]) -> bool:
    return marked < other or 0 < 2 * len(marked) <= len(other)
