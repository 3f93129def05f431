"""The review sheet as a table or a file, and the checked answers in it."""

import os
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from dat_spark.adaptation.parts.patterns import HIDE
from dat_spark.corpus.reading.readers.sheets import named_rows
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.labels import OUTSIDE, is_outside, parse_label
from dat_spark.errors import InputError
from dat_spark.io.location import Location, PathLike

_QUESTION = {"phrase": WORDS, "count": pa.int64(), "suggested": pa.string(), "examples": WORDS}
SHEET = pa.schema(_QUESTION | {"answer": pa.string()})
# What a model stores. It is a sheet too, so another model can be given it.
ANSWERS = pa.schema([SHEET.field(name) for name in ("phrase", "suggested", "answer")])

# The first word of a question's phrase, if the rest is a regular expression.
PATTERN_MARK = "pattern:"

_CONTEXT_WORDS = 6
_SHORTEST_ABBREVIATION = 3
# What spreadsheets make of such names as SEPT2, 1-2 and 2310009E13.
_CONVERTED = re.compile(
    r"\d{1,2}-[^\W\d]{3}(-\d{2,4})?|[^\W\d]{3}-\d\d|\d{1,4}[/.-]\d\d?[/.-]\d{1,4}( [\d:]+)?"
    r"|\d([.,]\d+)?E\+\d+|#[A-Z]+[?!]"
)


class _Row(NamedTuple):
    place: str
    phrase: Any
    suggested: str
    examples: str
    answer: str


def marked(words: list[str], start: int, end: int, context: int = _CONTEXT_WORDS) -> str:
    """A span in brackets, among its neighbours."""
    left, right = words[max(start - context, 0) : start], words[end : end + context]
    return " ".join([*left, f"[{' '.join(words[start:end])}]", *right])


def read_answers(sheet: Any, types: Collection[str], encoding: str = "utf-8") -> pa.Table:
    """The filled rows of a table or a file, as `ANSWERS`. A suggested type is a known one too."""
    is_file = isinstance(sheet, str | os.PathLike)
    rows = list(_file_rows(sheet, encoding) if is_file else _table_rows(sheet))
    known = sorted({*types, *(row.suggested for row in rows)} - {"", OUTSIDE})
    found: dict[tuple[str, ...], tuple[_Row, str]] = {}
    for row in (row for row in rows if row.answer):
        phrase, answer = _phrase(row), _type(row, known)
        first, earlier = found.setdefault(phrase, (row, answer))
        if earlier != answer:
            raise InputError(
                f"{row.place}: {' '.join(phrase)!r} is answered {answer} here, and {earlier} at "
                f"{first.place}"
            )
    suggestions = [row.suggested or None for row, _ in found.values()]
    answers = [answer for _, answer in found.values()]
    return pa.table([list(found), suggestions, answers], schema=ANSWERS)


def answered_phrases(path: PathLike, encoding: str) -> set[str]:
    """The phrases with any answer. A file that is no sheet has none, and a damaged sheet raises."""
    try:
        rows = list(_file_rows(path, encoding))
    except InputError:
        if b"answer" in Location.of(path).read_bytes()[:1000].lower().replace(b"\0", b""):
            raise
        return set()
    return {" ".join(str(row.phrase).split()) for row in rows if row.answer}


def _file_rows(path: Any, encoding: str) -> Iterator[_Row]:
    for number, cells in named_rows(path, ["phrase", "answer"], encoding):
        phrase = cells["phrase"]
        # The apostrophe that keeps a formula text in CSV.
        phrase = re.sub(r"^'(?=[-=+@])", "", phrase) if isinstance(phrase, str) else phrase
        others = (str(cells.get(name, "")) for name in ("suggested", "examples", "answer"))
        yield _Row(f"{path}, row {number}", phrase, *others)


def _table_rows(sheet: Any) -> Iterator[_Row]:
    table = pa.table(sheet)
    if missing := {"phrase", "answer"} - set(table.column_names):
        raise InputError(f"the sheet has no column {min(missing)!r}")
    for number, row in enumerate(table.to_pylist(), 1):
        suggested, answer = (_text(row.get(name)) for name in ("suggested", "answer"))
        yield _Row(f"the sheet, row {number}", row["phrase"], suggested, "", answer)


def _text(cell: Any) -> str:
    """pandas writes a blank as NaN."""
    return "" if cell is None or cell != cell else str(cell).strip()


def _phrase(row: _Row) -> tuple[str, ...]:
    if isinstance(row.phrase, list) and row.phrase and all(row.phrase):
        return tuple(row.phrase)
    text = " ".join(_text(row.phrase or None).split())
    if not text or isinstance(row.phrase, list):
        raise InputError(f"{row.place}: it has an answer and no phrase")
    looks_converted = not isinstance(row.phrase, str) or _CONVERTED.fullmatch(text)
    if looks_converted and f"[{text}]" not in row.examples:
        example = re.search(r"\[([^][]+)]", row.examples)
        was = repr(example[1]) if example else "it"
        raise InputError(
            f"{row.place}: the spreadsheet seems to have turned the phrase into a date or a "
            f"number, {text}; format the cell as text and type {was} again"
        )
    return tuple(text.split())


def _type(row: _Row, known: list[str]) -> str:
    """In any letter case, with or without its B-, or by its first letters."""
    if is_outside(row.answer):
        return OUTSIDE
    if row.answer.lower() == HIDE and _phrase(row)[0] == PATTERN_MARK:
        return HIDE
    if row.answer in known:
        return row.answer
    for typed in dict.fromkeys([row.answer.lower(), parse_label(row.answer).type.lower()]):
        equal = [kind for kind in known if kind.lower() == typed]
        longer = [kind for kind in known if kind.lower().startswith(typed)]
        matches = equal or (longer if len(typed) >= _SHORTEST_ABBREVIATION else [])
        if len(matches) == 1:
            return matches[0]
    raise InputError(
        f"{row.place}: {row.answer!r} is not a known type; answer {', '.join(known)} or O, or name "
        "a further type with --types"
    )
