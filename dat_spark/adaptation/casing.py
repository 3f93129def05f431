"""The case in which each token is written, and where in its sentence a capital means nothing."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import regex

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.words import REMEMBERED_WORDS, Word

# A word's true case is one of the first three. Any mixture, as in "iPhone", counts as a title.
LOWER, TITLE, UPPER, LONE_CAPITAL, UNCASED = range(5)
CASES = 3
# Where a token stands: a headline leaves short words alone, and a sentence opens with a capital.
ORDINARY, SHORT, OPENING = range(3)
POSITIONS = 3

_SHORT_LETTERS = 3
# Cased text has capitals, and small letters, in far more of its tokens than this.
_CASED_SHARE = 0.005
_TRUE_CASES = np.array([LOWER, TITLE, UPPER, TITLE, LOWER])
_SPELLED = regex.compile(r"[\p{L}\p{M}]++(?:[-'.&][\p{L}\p{M}]*+)*+")
_CAPITAL, _SMALL = regex.compile(r"\p{Lu}"), regex.compile(r"\p{Ll}")


@lru_cache(maxsize=REMEMBERED_WORDS)
def case_of(word: str) -> int:
    """Only words made of letters have a case to repair: not links, handles or codes."""
    if not _SPELLED.fullmatch(word):
        return UNCASED
    capitals = len(_CAPITAL.findall(word))
    if _SMALL.search(word):
        return TITLE if capitals else LOWER
    return (UNCASED, LONE_CAPITAL, UPPER)[min(capitals, 2)]


@dataclass(frozen=True)
class CasedText:
    """Each array has an entry for each token."""

    text: Encoded
    cases: Ints
    positions: Ints
    # Whether no word with a case comes before it in its sentence.
    is_first: Bools

    @classmethod
    def of(cls, text: Encoded) -> Self:
        cases = text.by_token(case_of)
        words_before = offsets_of(cases != UNCASED)
        is_first = words_before[:-1] == words_before[text.offsets[:-1]].repeat(text.lengths)
        positions = SHORT * (text.by_token(len) <= _SHORT_LETTERS)
        positions[is_first | text.neighbours(text.has(Word.ENDS_CLAUSE), -1)] = OPENING
        return cls(text, cases, positions, is_first)

    @property
    def as_true(self) -> Ints:
        """The true case of each token, if it is written as it should be."""
        return np.asarray(_TRUE_CASES[self.cases])

    def share(self, wanted: Bools) -> Floats:
        """For each sentence, the share of its cased words that are among these tokens."""
        is_word = self.cases != UNCASED
        return np.asarray(self.text.sums(wanted & is_word) / np.maximum(self.text.sums(is_word), 1))


def case_shares(text: Encoded) -> tuple[float, float]:
    """The shares of its tokens that have a capital, and that have a small letter."""
    words = text.strings.tolist()
    has_upper, has_lower = (
        [bool(each.search(word)) for word in words] for each in (_CAPITAL, _SMALL)
    )
    shares = text.counts / max(len(text.ids), 1)
    return float(shares @ np.array(has_upper, bool)), float(shares @ np.array(has_lower, bool))


def is_lower_case(shares: tuple[float, float]) -> bool:
    return shares[0] <= _CASED_SHARE < shares[1]


def has_lost_case(source: Encoded, target: Encoded) -> bool:
    """Whether the source has both cases, and the target only one throughout."""
    shares = case_shares(target)
    return min(shares) <= _CASED_SHARE < min(max(shares), *case_shares(source))
