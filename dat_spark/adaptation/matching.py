"""Find the user's regular expressions and phrases in documents."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import re2
import regex

from dat_spark._util.arrays import lengths_of, offsets_of
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import Span, disjoint
from dat_spark.errors import InputError

_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc", "'''")
# A pattern may backtrack, so it gets a second, and one more for so many characters.
_CHARACTERS_A_SECOND = 100_000
_MOST_SET_BYTES = 1 << 29
# These three spellings are RE2's and PCRE's, and Python has others for them.
_FOREIGN_SYNTAX = regex.compile(r"\\x\{(\w+)\}|\\Q(.*?)(?:\\E|$)|(\\z)|\\.", regex.DOTALL)
# Words, bars, brackets and spaces mean to RE2 what they mean to Python.
_PLAIN = regex.compile(r"(?:\(\?i\))?(?:[\w '@#|()-]|\\[ .-])+")


class Matcher:
    """Its table has a `pattern`, whether that `is_phrase`, and a `type`.

    Text and patterns are compared with their accents composed and their apostrophes straight.
    """

    def __init__(self, patterns: pa.Table) -> None:
        self._rows = [
            (row["pattern"], row["is_phrase"], row["type"]) for row in patterns.to_pylist()
        ]
        # One pass of RE2 tells which plain patterns a text may have, so a long list costs little.
        options, self._listed, self._unlisted = re2.Options(), list[int](), list[int]()
        options.max_mem, options.case_sensitive = _MOST_SET_BYTES, False
        self._set = re2.Set.SearchSet(options)
        for row, (pattern, is_phrase, _) in enumerate(self._rows):
            plain = _usual(pattern)
            if is_phrase:
                self._set.Add(r"[\s\pZ]+".join(map(re2.escape, plain.split())))
            elif is_plain := _PLAIN.fullmatch(plain := plain.replace(r"\b", "")):
                self._set.Add(plain)
            (self._listed if is_phrase or is_plain else self._unlisted).append(row)
        try:
            self._set.Compile()
        except re2.error:
            raise InputError(f"{len(patterns):,} patterns are too many for one model") from None

    def matches(self, batch: Batch) -> Spans:
        """Where two overlap, the earlier row holds. A phrase is whole tokens."""
        edges, found = {*batch.starts.tolist(), *batch.ends.tolist()}, []
        for origin, text, row in zip(
            batch.bounds.tolist(), batch.texts, batch.openings, strict=False
        ):
            try:
                for start, end, is_phrase, kind in self._matches_in(text):
                    if not is_phrase or {origin + start, origin + end} <= edges:
                        found.append(Span(origin + start, origin + end, kind))
            except TimeoutError as error:
                raise InputError(f"{batch.name(row)}: {error}") from None
        spans = Spans.listed((*span, 1.0) for span in disjoint(found))
        return spans[np.less(*batch.token_ranges(spans))]

    def _matches_in(self, text: str) -> Iterator[tuple[int, int, bool, str]]:
        """They have no white space at their edges."""
        usual, seconds = _usual(text), 1 + len(text) / _CHARACTERS_A_SECOND
        places = range(len(text) + 1) if len(usual) == len(text) else _places_in(text)
        listed = (self._listed[number] for number in self._set.Match(usual) or ())
        for pattern, is_phrase, kind in (
            self._rows[row] for row in sorted([*listed, *self._unlisted])
        ):
            try:
                matches = list(compiled(pattern, is_phrase).finditer(usual, timeout=seconds))
            except TimeoutError:
                raise TimeoutError(f"the pattern {pattern!r} takes too long; simplify it") from None
            for match in matches:
                start = match.end() - len(match[0].lstrip())
                if start < (end := start + len(match[0].strip())):
                    yield places[start], places[end], is_phrase, kind


@lru_cache(maxsize=1 << 14)
def compiled(pattern: str, is_phrase: bool) -> Any:
    """Raises `regex.error`. A phrase matches in any letter case, and across any white space."""
    if is_phrase:
        return regex.compile("(?i)" + r"\s+".join(map(regex.escape, _usual(pattern).split())))
    return regex.compile(_usual(_FOREIGN_SYNTAX.sub(_in_python, pattern)))


def _in_python(found: Any) -> str:
    if found[1] or found[2] is not None:
        return str(regex.escape(chr(int(found[1], 16)) if found[1] else found[2]))
    return r"\Z" if found[3] else str(found[0])


def _usual(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_APOSTROPHES)


def _places_in(text: str) -> Sequence[int]:
    """For each character of `_usual(text)` and for its end, where that lies in the text."""
    letters = regex.findall(r"\X", text)
    sizes = [*(len(_usual(letter)) for letter in letters), 1]
    return list(offsets_of(lengths_of(letters)).repeat(sizes).tolist())
