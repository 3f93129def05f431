"""The case in which each token is written, and where in its sentence a capital means nothing."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import re2

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark.corpus.encoded import Encoded

# A word's true case is one of the first three. Any mixture, as in "iPhone", counts as a title.
LOWER, TITLE, UPPER, LONE_CAPITAL, UNCASED = range(5)
CASES = 3
# Where a token stands: a headline leaves short words alone, and a sentence opens with a capital.
ORDINARY, SHORT, OPENING = range(3)
POSITIONS = 3

_SHORT_LETTERS = 3
# Arrow compiles a pattern at each call, which takes longer than matching so many words.
_FEW_WORDS = 100
_compiled = cache(re2.compile)
_OPENS = r"^([.!?\x{2026}]+|[:\x{22}\x{201c}\x{2014}|]|``|'')$"


def matching(words: pa.Array, pattern: str) -> Bools:
    if len(words) > _FEW_WORDS:
        return np.array(pc.match_substring_regex(words, pattern), bool)
    return np.array([_matches(pattern, word or "") for word in words.to_pylist()], bool)


@lru_cache(maxsize=1 << 16)
def _matches(pattern: str, word: str) -> bool:
    return _compiled(pattern).search(word) is not None


def cases_of(words: pa.Array) -> Ints:
    """Only words made of letters have a case to repair: not links, handles or codes."""
    is_word = matching(words, r"^[\pL\pM]+([-'.&][\pL\pM]*)*$")
    has_one, has_two, has_small = (
        matching(words, p) for p in (r"\p{Lu}", r"\p{Lu}.*\p{Lu}", r"\p{Ll}")
    )
    conditions = [~is_word | ~has_small & ~has_one, ~has_one, has_small, has_two]
    return np.select(conditions, [UNCASED, LOWER, TITLE, UPPER], LONE_CAPITAL)


@dataclass(frozen=True)
class CasedText:
    """`lower` and `word_cases` have an entry for each word, the others for each token."""

    text: Encoded
    lower: pa.StringArray
    word_cases: Ints
    cases: Ints
    positions: Ints
    is_first: Bools

    @classmethod
    def of(cls, text: Encoded) -> Self:
        word_cases = cases_of(text.words)
        cases = word_cases[text.ids]
        words_before = offsets_of(cases != UNCASED)
        is_first = words_before[:-1] == np.repeat(words_before[text.offsets[:-1]], text.lengths)
        is_opening = is_first | np.roll(matching(text.words, _OPENS)[text.ids], 1)
        is_short = (np.array(pc.utf8_length(text.words)) <= _SHORT_LETTERS)[text.ids]
        positions = np.select([is_opening, is_short], [OPENING, SHORT], ORDINARY)
        return cls(text, pc.utf8_lower(text.words), word_cases, cases, positions, is_first)

    @property
    def as_true(self) -> Ints:
        """The true case of each token, if it is written as it should be."""
        return np.array([LOWER, TITLE, UPPER, TITLE, LOWER])[self.cases]

    @property
    def shows_case(self) -> Bools:
        return np.asarray((self.positions != OPENING) | (self.cases == UNCASED))

    def share(self, wanted: Bools) -> Floats:
        """For each sentence, the share of its cased words that are among these tokens."""
        is_word = self.cases != UNCASED
        return np.asarray(self.text.sums(wanted & is_word) / np.maximum(self.text.sums(is_word), 1))
