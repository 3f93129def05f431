"""P(S) for case: a bigram model of the true cases of a sentence, given its words in lower case."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy import sparse

from dat_spark._util.arrays import (
    Floats,
    Ints,
    column_matrix,
    contiguous,
    hash_strings,
    matrix_column,
    utf8_of,
)
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark._util.jit import jit
from dat_spark._util.regression import fitted_to_shares
from dat_spark.adaptation.casing import CASES, LOWER, OPENING, TITLE, UNCASED, CasedText, case_of
from dat_spark.adaptation.part import Stored
from dat_spark.corpus.dataset import Dataset, summed
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.errors import InputError

# Stored models hold a row for each bucket of character n-grams, so the hashing never changes.
_BUCKETS, _ORDER, _SPACE = 1 << 16, 4, ord(" ")
_ITERATIONS, _PENALTY = 30, 3.0
# The places of a word's capitals are the bits of one integer.
_MARKED_LETTERS = 63
_POSSESSIVE = regex.compile(r"'\p{L}{1,2}$")

# A row with no `second` counts a word as it is written, in the `cell` of its case or `_HIDDEN`.
_COUNTS = pa.schema(
    [("first", pa.string()), ("second", pa.string()), ("cell", pa.int64()), ("count", pa.int64())]
)
# The cell of a word that opens a sentence, where its true case does not show.
_HIDDEN = CASES
_CELLS = CASES * CASES
# New words are most like those that the source has this seldom.
_RARE_COUNT = 5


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


def counted(source: Dataset, known: Mapping[str, int]) -> CaseModel:
    """`known` has the frozen model's own counts of words."""
    table = source.select("tokens").map(_count, _COUNTS).sum_by(*_COUNTS.names[:3]).collect()
    # The frozen model's counts are only estimates, so they serve where they know more words.
    if len(known) > table["second"].null_count:
        table = summed(pa.concat_tables([table, _as_counts(known)]), *_COUNTS.names[:3])
    if not len(table):
        raise InputError("the source corpus has no words")
    is_pair = table["second"].is_valid()
    singles, pairs = table.filter(pc.invert(is_pair)), table.filter(is_pair)
    lower = pc.utf8_lower(contiguous(singles["first"]))
    words = Vocabulary(lower.unique().sort())
    cases = _tally(words.ids_of(lower), singles, len(words), CASES + 1)
    firsts, seconds = (words.ids_of(pairs[name]) for name in ("first", "second"))
    hashes = hash_strings(words.words)
    keys, rows = np.unique(mix(hashes[firsts], hashes[seconds]), return_inverse=True)
    cells = _tally(rows, pairs, len(keys), _CELLS)
    # Two words in lower case that met once say next to nothing.
    is_kept = cells.sum(axis=1) > np.minimum(cells[:, LOWER], 1)
    pair_table = pa.table({"key": keys[is_kept], "cells": matrix_column(cells[is_kept])})
    columns = {
        "key": hashes,
        "count": cases.sum(axis=1, dtype=np.int64),
        "cases": matrix_column(shown := cases[:, :CASES]),
        "capitals": _capitals(singles, words),
        "first": matrix_column(_tally(firsts, pairs, len(words), _CELLS)),
        "second": matrix_column(_tally(seconds, pairs, len(words), _CELLS)),
    }
    is_rare = (shown.sum(axis=1) > 0) & (shown.sum(axis=1) <= _RARE_COUNT)
    is_rare &= np.array(list(map(case_of, words.words.to_pylist()))) != UNCASED
    letters = fitted_letters(words.words.filter(is_rare), shown[is_rare])
    return CaseModel(pa.table(columns), pair_table, letters)


def _count(batch: pa.Table) -> pa.Table:
    cased = CasedText.of(text := Encoded.of(batch["tokens"]))
    cases, shows = cased.as_true, (cased.positions != OPENING) | (cased.cases == UNCASED)
    places = np.flatnonzero(shows & text.neighbours(shows, 1))
    ids = text.ids.astype(np.int64)
    pairs = [ids[places], ids[places + 1], cases[places] * CASES + cases[places + 1]]
    singles = [ids, np.full(len(ids), -1), np.where(shows, cases, _HIDDEN)]
    columns = [np.concatenate(parts) for parts in zip(pairs, singles, strict=True)]
    counts = pa.table([*columns, np.ones(len(columns[0]), np.int64)], _COUNTS.names)
    first, second, cells, totals = map(np.asarray, summed(counts, *_COUNTS.names[:3]).columns)
    names = pa.concat_arrays([text.lower, text.words])
    first_words = names.take(first + len(text.words) * (second < 0))
    return pa.table(
        [first_words, names.take(pa.array(second, mask=second < 0)), cells, totals], schema=_COUNTS
    )


def _as_counts(known: Mapping[str, int]) -> pa.Table:
    words = pa.array(list(known), pa.string())
    cases = np.array(list(map(case_of, known)))
    columns = [words, pa.nulls(len(words), pa.string()), cases, list(known.values())]
    return pa.table(columns, schema=_COUNTS).filter(cases < CASES)


def _tally(rows: Ints, counts: pa.Table, size: int, width: int) -> Ints:
    cells = rows.astype(np.int64) * width + counts["cell"].to_numpy()
    sums = np.bincount(cells, counts["count"].to_numpy(), size * width)
    return np.minimum(sums, np.iinfo(np.int32).max).astype(np.int32).reshape(size, width)


def _capitals(singles: pa.Table, words: Vocabulary) -> Ints:
    """Of each word's commonest spelling as a title inside a sentence."""
    titles = singles.filter(singles["cell"].to_numpy() == TITLE)
    titles = titles.sort_by([("count", "ascending"), ("first", "descending")])["first"]
    capitals = np.zeros(len(words), np.int64)
    capitals[words.ids_of(pc.utf8_lower(titles))] = list(map(capitals_of, titles.to_pylist()))
    return capitals
