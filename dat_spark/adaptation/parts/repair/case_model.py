"""P(S) for case: a bigram model of the true cases of a sentence, given its words in lower case."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy import sparse

from dat_spark._util.arrays import Floats, Ints, column_matrix, hash_strings, matrix_column, utf8_of
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark._util.jit import jit
from dat_spark._util.regression import fitted_to_shares
from dat_spark.adaptation.casing import CASES, LOWER, UNCASED, CasedText
from dat_spark.adaptation.part import Stored
from dat_spark.corpus.encoded import Encoded

# Stored models hold a row for each bucket of character n-grams, so the hashing never changes.
_BUCKETS, _ORDER, _SPACE = 1 << 16, 4, ord(" ")
_ITERATIONS, _PENALTY = 30, 3.0
# The places of a word's capitals are the bits of one integer.
_MARKED_LETTERS = 63
_POSSESSIVE = regex.compile(r"'\p{L}{1,2}$")


class Potentials(NamedTuple):
    """By token: `cases`, and the pointwise mutual information of its case with a neighbour's.

    `pair_cells` are the source's counts for it and the token before it.
    """

    cases: Floats
    as_first: Floats
    as_second: Floats
    pair_cells: Ints
    pair_count: float


@dataclass(frozen=True, eq=False, repr=False)
class CaseModel(Stored):
    """A pair's cell is its first case * `CASES` + its second. Words are hashes of their lower case.

    words: key, count, cases, capitals (their usual places, where it is a title), and the cells of
        the pairs in which it is `first`, and `second`
    pairs: key, cells
    letters: the weights of a logistic regression from a word's character n-grams to its case
    """

    words: pa.Table
    pairs: pa.Table
    letters: pa.Table
    # How many uses each estimate of a word's case is worth to the next, more specific one.
    letters_count: float = 0.7
    neighbour_count: float = 6.0
    pair_count: float = 2.0

    @cached_property
    def total(self) -> int:
        return int(self._counts.sum())

    def counts(self, words: Encoded | list[str]) -> Ints:
        """How often the source has each word, in any case."""
        keys = words.lower_keys if isinstance(words, Encoded) else hash_strings(_lower(words))
        return np.asarray(self._counts[self._keys.rows_of(keys)])

    def case_shares(self, text: Encoded) -> Floats:
        """For each word, how likely each true case is inside a sentence."""
        counts = self._cases[self._keys.rows_of(text.lower_keys)]
        guesses = _guessed_cases(*_ngrams(text.lower), self._letters, len(counts))
        counts = counts + self.letters_count * guesses
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def titles(self, lower: list[str]) -> list[str]:
        """Each word as the source writes it with a capital, or else by the usual rule."""
        places = self._capitals[self._keys.rows_of(hash_strings(lower))].tolist()
        return list(map(_titled, lower, places))

    def potentials(self, cased: CasedText) -> Potentials:
        text = cased.text
        keys, shares = text.lower_keys[text.ids], self.case_shares(text)[text.ids]
        shares[cased.cases == UNCASED] = np.arange(CASES) == LOWER
        rows, (as_first, as_second) = self._keys.rows_of(keys), self._neighbours
        pairs = self._pair_keys.rows_of(mix(text.neighbours(keys, -1), keys))
        return Potentials(
            shares, as_first[rows], as_second[rows], self._pair_cells[pairs], self.pair_count
        )

    @cached_property
    def _neighbours(self) -> tuple[Floats, Floats]:
        """P(the neighbour's case | a word and its own), over P(the neighbour's case)."""

        def given_own(cells: Ints, overall: Floats) -> Floats:
            smoothed = cells + self.neighbour_count * overall / overall.sum(1, keepdims=True)
            return np.asarray(smoothed / smoothed.sum(axis=2, keepdims=True) / overall.sum(axis=0))

        first, second = (
            padded(column_matrix(self.words[name])).reshape(-1, CASES, CASES)
            for name in ("first", "second")
        )
        joint = (cells := first.sum(axis=0) + 1.0) / cells.sum()
        # Both words' terms hold what the two cases say of each other, which must count once.
        shared = joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))
        after = np.ascontiguousarray(given_own(second.transpose(0, 2, 1), joint.T))
        return given_own(first, joint) / shared, after

    _keys = cached_property(lambda self: Keys(self.words["key"]))
    _counts = cached_property(lambda self: padded(self.words["count"]))
    _capitals = cached_property(lambda self: padded(self.words["capitals"]))
    _cases = cached_property(lambda self: padded(column_matrix(self.words["cases"])))
    _letters = cached_property(lambda self: column_matrix(self.letters["weights"]))
    _pair_keys = cached_property(lambda self: Keys(self.pairs["key"]))
    _pair_cells = cached_property(lambda self: padded(column_matrix(self.pairs["cells"])))


def capitals_of(title: str | None) -> int:
    """The value of `capitals` for a word that is spelled so. It is 0 for no spelling."""
    letters = (title or "")[:_MARKED_LETTERS]
    return sum(1 << place for place, letter in enumerate(letters) if letter.isupper())


def fitted_letters(lower: pa.Array, cases: Ints) -> pa.Table:
    """The table `letters`, from words and the counts of their cases."""
    owners, buckets = _ngrams(lower)
    starts = np.searchsorted(owners, np.arange(len(lower) + 1)) * _ORDER
    values = np.ones(buckets.size, np.float32)
    matrix = sparse.csr_matrix((values, buckets.ravel(), starts), (len(lower), _BUCKETS))
    shares = (cases / cases.sum(axis=1, keepdims=True)).astype(np.float32)
    weights = fitted_to_shares(matrix, shares, np.ones(len(shares)), _PENALTY, _ITERATIONS)
    # Rounded, so that a model's id does not depend on the processor's last digits.
    return pa.table({"weights": matrix_column(np.round(weights, 3).astype(np.float32))})


def _lower(words: list[str]) -> pa.Array:
    return pc.utf8_lower(pa.array(words, pa.string()))


def _titled(word: str, capitals: int) -> str:
    if capitals:
        return "".join(c.upper() if capitals >> place & 1 else c for place, c in enumerate(word))
    # `jean-luc` and `o'neill` have two capitals, and `john's` has one.
    return word.capitalize() if _POSSESSIVE.search(word) else word.title()


def _ngrams(words: pa.Array) -> tuple[Ints, Ints]:
    """For each byte and word end: its word, and the buckets of what ends there, by length."""
    owners, letters = _preceding(*utf8_of(words))
    keys = list(accumulate(letters, mix, initial=np.zeros_like(owners)))[1:]
    return owners, np.column_stack(keys) >> 32 & _BUCKETS - 1


@jit
def _preceding(data: Any, bounds: Ints) -> tuple[Ints, Ints]:
    """For each byte and word end: its word, and the last bytes up to there, padded with spaces."""
    size, row = bounds[-1] - bounds[0] + len(bounds) - 1, 0
    owners, letters = np.empty(size, np.int64), np.full((_ORDER, size), _SPACE, np.int64)
    for word in range(len(bounds) - 1):
        start, end = bounds[word], bounds[word + 1]
        for place in range(start, end + 1):
            owners[row] = word
            for back in range(int(place == end), min(place - start + 1, _ORDER)):
                letters[back, row] = data[place - back]
            row += 1
    return owners, letters


@jit
def _guessed_cases(owners: Ints, buckets: Ints, weights: Floats, words: int) -> Floats:
    """The softmax of each word's summed weights."""
    odds = np.zeros((words, CASES))
    for place, owner in enumerate(owners):
        for bucket in buckets[place]:
            for case in range(CASES):
                odds[owner, case] += weights[bucket, case]
    for word in range(words):
        odds[word] = np.exp(odds[word] - odds[word].max())
        odds[word] /= odds[word].sum()
    return odds
