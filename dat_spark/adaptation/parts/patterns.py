"""The user's regular expressions and phrases, each with a type, `O` or `hide`."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import re2
import regex

from dat_spark._util.arrays import covered, lengths_of, offsets_of
from dat_spark.adaptation.chain import AnyChain, Chain
from dat_spark.adaptation.part import CERTAIN, Evidence, Rewriter, Scorer
from dat_spark.adaptation.view import Rewriting
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.reading.readers.sheets import named_rows
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE, Span, disjoint, is_outside
from dat_spark.errors import InputError
from dat_spark.io.location import PathLike

_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc", "'''")
# A pattern may backtrack, so it gets a second, and one more for so many characters.
_CHARACTERS_A_SECOND = 100_000
_MOST_SET_BYTES = 1 << 29
# These three spellings are RE2's and PCRE's, and Python has others for them.
_FOREIGN_SYNTAX = regex.compile(r"\\x\{(\w+)\}|\\Q(.*?)(?:\\E|$)|(\\z)|\\.", regex.DOTALL)
# Words, bars, brackets and spaces mean to RE2 what they mean to Python.
_PLAIN = regex.compile(r"(?:\(\?i\))?(?:[\w '@#|()-]|\\[ .-])+")

# A file with the columns `type` and `pattern` or `phrase`, or pairs of an expression and a type.
PatternList = PathLike | Mapping[str, str] | Iterable[tuple[str, str]]

HIDE = "hide"
PATTERNS = pa.schema({"pattern": pa.string(), "is_phrase": pa.bool_(), "type": pa.string()})


class Matcher:
    """Finds the rows of a table of `PATTERNS` in documents.

    Text and patterns are compared with their accents composed and their apostrophes straight.
    """

    def __init__(self, patterns: pa.Table) -> None:
        self._rows = [tuple(row.values()) for row in patterns.select(PATTERNS.names).to_pylist()]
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
        origins = batch.bounds.tolist()
        for origin, text, row in zip(origins, batch.texts, batch.openings, strict=False):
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
        for row in sorted([*listed, *self._unlisted]):
            pattern, is_phrase, kind = self._rows[row]
            try:
                matches = list(_compiled(pattern, is_phrase).finditer(usual, timeout=seconds))
            except TimeoutError:
                raise TimeoutError(f"the pattern {pattern!r} takes too long; simplify it") from None
            for match in matches:
                start = match.end() - len(match[0].lstrip())
                if start < (end := start + len(match[0].strip())):
                    yield places[start], places[end], is_phrase, kind


@lru_cache(maxsize=1 << 14)
def _compiled(pattern: str, is_phrase: bool) -> Any:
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


@dataclass(frozen=True, eq=False, repr=False)
class Patterns(Scorer):
    """A match with a type is an entity, and no entity holds any other match."""

    name = "patterns"
    is_stated = True

    patterns: pa.Table
    # The share of its score that the rest of a name keeps, once a part is known to be none.
    rest_share: float = 0.6

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.patterns)

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        if not len(matches := self.matcher.matches(evidence.batch)):
            return spans
        pairs, is_name = spans.overlaps(matches), ~matches.is_of([OUTSIDE, HIDE])
        is_touched = pairs.totals(np.ones(len(pairs.mine))) > 0
        is_cut = is_touched & (pairs.totals(is_name[pairs.theirs]) == 0)
        rests = _without(spans[is_cut], matches, evidence.batch)
        rests = rests.scored(self.rest_share * np.minimum(rests.scores, 1))
        names = matches[is_name].renamed(evidence.type_names)
        return Spans.joined([spans[~is_touched], rests, names.scored(np.full(len(names), CERTAIN))])

    def types(self, given: set[str]) -> set[str]:
        return given | {*self.patterns["type"].to_pylist()} - {HIDE}

    def for_redaction(self) -> "Patterns":
        """What is kept from the frozen model for accuracy may still be a name."""
        return self._without_hide

    @cached_property
    def _without_hide(self) -> "Patterns":
        return Patterns(self.patterns.filter(pc.field("type") != HIDE), self.rest_share)


@dataclass(frozen=True, eq=False, repr=False)
class Hiding(Rewriter):
    """Takes the tokens that a `hide` pattern touches out of every view."""

    name = "hiding"
    is_stated = True

    of: Patterns

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        batch = rewriting.last.batch
        matches = self.of.matcher.matches(batch)
        is_hidden = covered(*batch.token_ranges(matches[matches.types == HIDE]), len(batch.starts))
        if not is_hidden.any():
            return rewriting
        return rewriting.changed(lambda view: view.hiding(is_hidden))

    def for_redaction(self) -> None:
        return None


def patterns_of(chain: Chain) -> pa.Table:
    return part.patterns if (part := chain.part(Patterns)) else PATTERNS.empty_table()


def with_patterns(chain: AnyChain, patterns: pa.Table) -> AnyChain:
    part, hides = Patterns(patterns), HIDE in patterns["type"].to_pylist()
    parts = [part, Hiding(part)] if hides else [part] if len(patterns) else []
    return chain.with_parts(*parts, without=[Patterns, Hiding])


def pattern_matches(chain: Chain, batch: Batch) -> Spans:
    """With their own types, O among them."""
    return (chain.part(Patterns) or Patterns(PATTERNS.empty_table())).matcher.matches(batch)


def read_patterns(given: PatternList, encoding: str = "utf-8") -> pa.Table:
    if isinstance(given, str | os.PathLike):
        return pa.Table.from_pylist(list(_file_rows(given, encoding)), PATTERNS)
    rows = []
    for number, entry in enumerate(given.items() if isinstance(given, Mapping) else given, 1):
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise InputError(f"patterns, entry {number}: expected a pattern and its type")
        rows.append(pattern_row(*entry, origin=f"patterns, entry {number}"))
    return pa.Table.from_pylist(rows, PATTERNS)


def pattern_row(pattern: Any, kind: Any, origin: str, is_phrase: bool = False) -> dict[str, Any]:
    if not isinstance(pattern, str) or not pattern.strip():
        raise InputError(f"{origin}: the pattern is missing, or is not text")
    if not isinstance(kind, str) or len(kind.split()) != 1:
        raise InputError(f"{origin}: {pattern!r} needs a type such as ORG, or O, or hide")
    try:
        is_empty = _compiled(pattern, is_phrase).fullmatch("")
    except (regex.error, ValueError) as error:
        raise InputError(f"{origin}: {pattern!r} is not a regular expression ({error})") from error
    if is_empty:
        raise InputError(f"{origin}: {pattern!r} matches empty text; write + in place of *")
    kind = OUTSIDE if is_outside(kind) else HIDE if kind.lower().strip() == HIDE else kind.strip()
    return {"pattern": pattern, "is_phrase": is_phrase, "type": kind}


def _file_rows(path: PathLike, encoding: str) -> Iterator[dict[str, Any]]:
    for number, cells in named_rows(path, ["type"], encoding, min_columns=2):
        pattern, phrase, kind = (
            str(cell) if type(cell) is int else cell
            for cell in (cells.get(name, "") for name in ("pattern", "phrase", "type"))
        )
        origin = f"{path}, line {number}"
        if bool(pattern) == bool(phrase):
            raise InputError(
                f"{origin}: fill in either the column 'pattern' or the column 'phrase'"
            )
        yield pattern_row(pattern or phrase, kind, origin, is_phrase=bool(phrase))


def _without(spans: Spans, matches: Spans, batch: Batch) -> Spans:
    """The runs of the spans' words that lie between the matches."""
    is_matched, rests = covered(*batch.token_ranges(matches), len(batch.starts)), []
    ranges = map(np.arange, *batch.token_ranges(spans))
    for ((start, end, kind), score), tokens in zip(spans.items(), ranges, strict=True):
        for run in np.split(tokens, np.flatnonzero(is_matched[tokens])):
            words = [t for t in run if not is_matched[t] and batch.text[batch.starts[t]].isalnum()]
            if words:
                first, last = batch.starts[words[0]], batch.ends[words[-1]]
                rests.append((max(first, start), min(last, end), kind, score))
    return Spans.listed(rests)
