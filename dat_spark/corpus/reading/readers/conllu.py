"""CoNLL-U and CoNLL-U Plus. The words are the syntactic ones, and empty nodes are passed over."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO, Self

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.readers import conll
from dat_spark.corpus.reading.records import FileLayout, Outcome, Rejected
from dat_spark.corpus.reading.streams import numbered_lines
from dat_spark.corpus.schema import LABELS, MULTIWORDS, SENTENCE, TREES, WORDS
from dat_spark.corpus.text.labels import OUTSIDE

NAMES = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
GLOBAL_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")

_ATTRIBUTE = re.compile(r"(?:^|\|)([^|=]+)=")
# MISC may also be nothing but the label.
_ATTRIBUTE_OF_SPANS = re.compile(r"(?:^|\|)(?:([^|=]+)=)?[BISU][-_][A-Za-z]")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})")


@dataclass(frozen=True)
class _Columns:
    """`label` is one of `names`, or `misc:KEY` for an attribute of MISC."""

    names: list[str]
    word: str
    label: str | None
    ambiguities: tuple[str, ...] = ()

    @classmethod
    def of(cls, head: list[conll.Block], options: ReadOptions) -> Self:
        lines = [line for block in head if not isinstance(block, Rejected) for line in block[1]]
        rows = [_cells(line) for line in lines if not line.startswith("#")]
        if stated := next(filter(None, map(GLOBAL_COLUMNS.match, lines[:10])), None):
            names = stated[1].lower().split()
        else:
            width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
            names = [*NAMES, *map(str, range(len(NAMES) + 1, width + 1))]
        word = names[conll.column_place(options.word_column or "form", names)]
        rows = [row for row in rows if len(row) == len(names) and _is_word(row, names)]
        if not options.wants_labels:
            return cls(names, word, None)
        misc = "|".join(row[names.index("misc")] for row in rows) if "misc" in names else ""
        in_misc = _entities_among(rows, names, _misc_labels(_ATTRIBUTE_OF_SPANS, misc))
        if given := str(options.label_column or "").lower():
            if given == "misc" and in_misc:
                return cls(names, word, in_misc)
            key = f"misc:{given.removeprefix('misc:')}"
            is_key = key == given or (given not in names and key in _misc_labels(_ATTRIBUTE, misc))
            is_key &= "misc" in names
            return cls(names, word, key if is_key else names[conll.column_place(given, names)])

        others = [name for name in names if name not in NAMES and name != word]
        tags = "upos" if "upos" in names and any(_values(rows, names, "upos")) else None
        last_resort = others[-1] if others else "upos" if "upos" in names else None
        label = _entities_among(rows, names, others) or tags or in_misc or last_resort
        ambiguities = [
            f"its labels are read from {label}; for the others, set --label-column to {other}"
            for other in (in_misc, tags)
            if other not in (None, label)
        ]
        return cls(names, word, label, tuple(ambiguities))

    @property
    def others(self) -> dict[str, int]:
        """The columns that CoNLL-U itself lacks pass through."""
        known = {*NAMES, self.word, self.label}
        return {f"column_{i + 1}": i for i, name in enumerate(self.names) if name not in known}


def _cells(line: str) -> list[str]:
    return line.split("\t") if "\t" in line else line.split()


def _is_word(row: list[str], names: list[str]) -> bool:
    return "id" not in names or not set(row[names.index("id")]) & {"-", "."}


def _misc_labels(key: re.Pattern[str], misc: str) -> list[str]:
    """The values of --label-column that name what the pattern finds."""
    return sorted({f"misc:{name.lower()}" if name else "misc" for name in key.findall(misc)})


def _values(rows: list[list[str]], names: list[str], label: str) -> list[str | None]:
    """None where the file has no value."""
    if label not in names:
        key = re.escape(label.removeprefix("misc:"))
        place, attribute = names.index("misc"), re.compile(rf"(?i)(?:^|\|){key}=([^|]*)")
        return [found[1] if (found := attribute.search(row[place])) else None for row in rows]
    place = names.index(label)
    return [None if row[place] == "_" else row[place] for row in rows]


def _entities_among(rows: list[list[str]], names: list[str], labels: list[str]) -> str | None:
    """Without a value a token is outside, so only positions such as `B-` show entities."""
    columns = {i: [v or OUTSIDE for v in _values(rows, names, n)] for i, n in enumerate(labels)}
    explicit = {i: [v or "_" for v in _values(rows, names, n)] for i, n in enumerate(labels)}
    if (found := conll.choose_label_column(columns)).has_positions:
        return labels[found.place]
    found = conll.choose_label_column(explicit)
    return labels[found.place] if found.marks_entities else None


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    rest = conll.blocks(numbered_lines(stream, options), options)
    head = list(islice(rest, conll.SAMPLE_SENTENCES))
    columns, documents = _Columns.of(head, options), conll.Documents()
    fields = SENTENCE + LABELS + TREES + MULTIWORDS + [pa.field(n, WORDS) for n in columns.others]
    yield FileLayout(fields, f"words: {columns.word}, labels: {columns.label}", columns.ambiguities)
    yield from filter(None, (_sentence(block, columns, documents) for block in chain(head, rest)))


def _sentence(block: conll.Block, columns: _Columns, documents: conll.Documents) -> Outcome | None:
    if isinstance(block, Rejected):
        return block
    names, word = columns.names, columns.names.index(columns.word)
    ids = names.index("id") if "id" in names else None
    rows, numbers, ranges = list[list[str]](), [], []
    for number, line in enumerate(block[1], block[0]):
        if line.startswith("#") and (ids == 0 or "\t" not in line):
            documents.read_comment(number, line)
            continue
        row = _cells(line)
        if len(row) != len(names):
            return Rejected(number, f"{len(row)} columns where CoNLL-U has {len(names)}")
        if ids is None or row[ids] == str(len(rows) + 1):
            rows.append(row)
            numbers.append(number)
        elif found := _RANGE.fullmatch(row[ids]):
            ranges.append((int(found[1]) - 1, int(found[2]) - 1, row[word]))
        elif "." not in row[ids]:
            return Rejected(number, f"word {len(rows) + 1} should be here, but has another ID")
    if not rows:
        return None
    table = list(zip(*rows, strict=True))
    values: dict[str, Any] = {name: table[index] for name, index in columns.others.items()}
    multiwords = [pair for pair in ranges if 0 <= pair[0] < pair[1] < len(rows)]
    values |= {"tokens": table[word], "multiword_tokens": multiwords or None}
    if columns.label in NAMES[:-1]:
        labels = table[names.index(columns.label)]
        values["labels"] = labels if set(labels) != {"_"} else None
    elif columns.label:
        values["labels"] = [label or OUTSIDE for label in _values(rows, names, columns.label)]
    if "head" in names and set(heads := table[names.index("head")]) != {"_"}:
        for number, head in zip(numbers, heads, strict=True):
            if not head.isdecimal() or int(head) > len(rows):
                return Rejected(number, "its head is not a word of the sentence")
        values["heads"] = list(map(int, heads))
        values["relations"] = table[names.index("deprel")] if "deprel" in names else None
    return documents.record(block[0], values)
