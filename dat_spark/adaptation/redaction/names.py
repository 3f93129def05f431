"""The names of one record: where else they are written, and who is meant by each.

If `Nancy Brown` is hidden, so are `Ms. Brown`, `nancy-brown.pdf` and `/nbrown/`, but not
`a brown box`. All of them get the pseudonym of `Nancy Brown`.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

import regex

from dat_spark.adaptation.redaction.wording import COMMON, PARTICLE, frequency
from dat_spark.corpus.text.identifiers import merged
from dat_spark.corpus.text.labels import Span
from dat_spark.corpus.text.tokeniser import UNSPACED

# A capital starts a new part, so `AnnaKowalski` has two.
_PART = regex.compile(r"\p{Lu}[\p{Lu}\p{M}]*(?!\p{Ll})|\p{L}[\p{Ll}\p{Lo}\p{M}]*")
# What stands beside a word of a link, a path or a file's name.
_GLUE_BEFORE, _GLUE_AFTER = regex.compile(r"[_/\\=#~\d]|\w[.+]"), regex.compile(r"[_/\\@\d]|\.\w")
_INSIDE_A_NAME = regex.compile(rf"[-_.+'\u2019]?|%20|(?:[ \xa0](?:{PARTICLE}|\p{{Lu}}\.?))*[ \xa0]")
_LINE_BREAK = regex.compile(r"-?[ \t]*\r?\n[> ]*")
_SHORTEST_GLUED, _LONGEST_GLUED = 5, 40


class Names:
    """Made of the names that were found in a record, each as its text and its type."""

    def __init__(self, found: Iterable[tuple[str, str]]) -> None:
        self._types: dict[str, str] = {}
        self._unspaced: dict[str, str] = {}
        self._neighbours: set[tuple[str, str]] = set()
        # For each part, the names that have it, of which the fullest is first.
        self._owners: dict[str, list[str]] = {}
        for name, kind in sorted(dict(found).items(), key=lambda pair: -len(_parts(pair[0]))):
            if len(name) > 1 and UNSPACED.match(name):
                self._unspaced[name] = kind
            self._neighbours.update(pairwise(_parts(name)))
            for part in _parts(name):
                self._owners.setdefault(part, []).append(name)
                if len(part) > 1 and not regex.fullmatch(PARTICLE, part):
                    self._types.setdefault(part, kind)

    def uses(self, text: str) -> Iterator[Span]:
        """Each word of a text that spells one of the names, or a part of one."""
        for name, own in self._unspaced.items():
            yield from (Span(*m.span(), own) for m in regex.finditer(regex.escape(name), text))
        matches = list(_PART.finditer(text)) if self._types else []
        words = ["", *(_folded(match[0]) for match in matches), ""]
        for at, match in enumerate(matches):
            before, word, after = words[at : at + 3]
            if (kind := self._type_of(word)) is None:
                continue
            start, end = match.span()
            # A common word in small letters is a name only in its full name, or in a link.
            if (
                not match[0].islower()
                or frequency(word) < COMMON
                or {(before, word), (word, after)} & self._neighbours
                or any(_GLUE_BEFORE.fullmatch(text, max(start - n, 0), start) for n in (1, 2))
                or _GLUE_AFTER.match(text, end)
            ):
                yield Span(start, end, kind)

    def fullest(self, name: str) -> str:
        """The record's longest name that has all the parts of this one, given name first."""
        parts = {part for part in _parts(name) if len(part) > 1}
        owners = self._owners.get(max(parts, key=len, default=""), ())
        name = next((owner for owner in owners if parts <= set(_parts(owner))), name)
        return regex.sub(r"_|\.(?=\w\w)", " ", " ".join(reversed(name.split(", "))))

    def _type_of(self, word: str) -> str | None:
        """The type of a part, or of one that is glued to an initial or to another part."""
        if word in self._types or not _SHORTEST_GLUED <= len(word) <= _LONGEST_GLUED:
            return self._types.get(word)
        for cut in range(1, len(word)) if frequency(word) < 2 else ():
            short, long = sorted((word[:cut], word[cut:]), key=len)
            if long in self._types and (len(short) == 1 or short in self._types):
                return self._types[long]
        return None


def joined(text: str, words: Iterable[Span]) -> list[Span]:
    """Neighbours of one type as one name. A tab, a comma or a list's line break parts two."""
    names: list[Span] = []
    for word in merged(words):
        if names and names[-1].type == word.type and _continues(text, names[-1], word):
            names[-1] = names[-1]._replace(end=word.end)
        else:
            names.append(word)
    return names


def _continues(text: str, name: Span, word: Span) -> bool:
    gap = text[name.end : word.start]
    if _LINE_BREAK.fullmatch(gap):
        # One word at the end of a longer line is a name that was wrapped.
        is_one_word = " " not in text[name.start : name.end]
        return is_one_word and text[name.start - 1 : name.start] == " "
    is_initial = gap == ". " and not text[max(name.end - 2, 0) : name.end - 1].isalpha()
    return is_initial or bool(_INSIDE_A_NAME.fullmatch(gap))


def _parts(name: str) -> list[str]:
    return list(map(_folded, _PART.findall(name)))


@lru_cache(maxsize=1 << 16)
def _folded(word: str) -> str:
    """In small letters and with no accents, as a file's name would have it."""
    return regex.sub(r"\p{M}", "", unicodedata.normalize("NFKD", word.casefold()))
