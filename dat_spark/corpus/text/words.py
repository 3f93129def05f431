"""What a word looks like. All patterns of a set are matched in one pass, once for each word."""

from collections.abc import Callable
from enum import Enum
from functools import cache, lru_cache

import re2
import regex

# A process remembers the answers for this many words, which covers most tokens of any text.
REMEMBERED_WORDS = 1 << 17
_RUNS = regex.compile(r"(\p{Lu}+)|([\p{Ll}\p{Lo}\p{M}]+)|(\p{N}+)")


class WordPattern(Enum):
    """The base of a set of patterns in RE2's syntax. `Encoded.has` says which tokens match one."""

    def __init__(self, pattern: str) -> None:
        self.bit = 1 << len(type(self).__members__)


class Word(WordPattern):
    """The patterns that several parts of a model ask about."""

    LETTER = r"\pL"
    DIGIT = r"\pN"
    OPENS_WITH_CAPITAL = r"^\p{Lu}"
    LINK = r"(?i)^(https?://|www\.)"
    ADDRESS = r"^[^@]+@[^@]+\.\pL+$"
    HANDLE = r"^@[\pL\pN_]"
    HASHTAG = r"^#\pL"
    # A capital after one of these says nothing of its word.
    ENDS_CLAUSE = r"^([.!?\x{2026}]+|[:\x{22}\x{201c}\x{2014}|]|``|'')$"
    # A name seldom has one of these inside it.
    SEPARATOR = r"^[,:;|/()!?\x{22}]"


# These tokens of messages are units of their own: no name runs into or out of one.
UNITS = (Word.LINK, Word.ADDRESS, Word.HANDLE, Word.HASHTAG)


@cache
def matcher_of(patterns: type[WordPattern]) -> Callable[[str], int]:
    """A function from a word to the sum of the bits of the patterns that it matches."""
    compiled = re2.Set.SearchSet()
    for pattern in patterns:
        compiled.Add(pattern.value)
    compiled.Compile()

    @lru_cache(maxsize=REMEMBERED_WORDS)
    def bits(word: str) -> int:
        return sum(1 << number for number in compiled.Match(word) or ())

    return bits


@lru_cache(maxsize=REMEMBERED_WORDS)
def shape_of(text: str) -> str:
    """With each run of capitals as A, of other letters as a, and of digits as 0."""
    return _RUNS.sub(lambda run: "Aa0"[(run.lastindex or 0) - 1], text)
