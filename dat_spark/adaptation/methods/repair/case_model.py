"""P(S) for case: a bigram model of the true cases of a sentence, given its words in lower case."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints, column_matrix, contiguous, hash_strings
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark.adaptation.methods.repair.cases import (
    CASES,
    LONE_CAPITAL,
    LOWER,
    TITLE,
    UNCASED,
    CasedText,
    matching,
)
from dat_spark.adaptation.methods.repair.constants import Constants
from dat_spark.adaptation.methods.repair.letters import CaseClassifier

# The target's words as its well-written sentences case them. Only format version 2 has any.
TARGET_WORDS = pa.schema(
    [("word", pa.string()), ("cases", pa.list_(pa.float32(), CASES)), ("title", pa.string())]
)


class Potentials(NamedTuple):
    """By word: `cases`, and the pointwise mutual information of its case with a neighbour's.

    `pairs` is, for each token, the row of `pair_cells` for it and the token before it.
    """

    cases: Floats
    as_first: Floats
    as_second: Floats
    pairs: Ints
    pair_cells: Ints
    pair_count: float


class CaseModel:
    def __init__(self, tables: Mapping[str, pa.Table], constants: Constants) -> None:
        words, self._constants = tables["words"], constants
        target = tables.get("target_words", TARGET_WORDS.empty_table())
        self._words, self._target = (
            Keys(hash_strings(contiguous(t["word"]))) for t in (words, target)
        )
        self._counts = padded(words["count"])
        self._cases, self._first, self._second = (
            padded(column_matrix(words[name])) for name in ("cases", "first", "second")
        )
        self._target_cases = padded(column_matrix(target["cases"]))
        self._titles = [contiguous(table["title"]) for table in (words, target)]
        self._pairs = Keys(tables["pairs"]["key"])
        self._pair_cells = padded(column_matrix(tables["pairs"]["cells"]))
        self._letters = CaseClassifier(tables["letters"])
        cells = self._first.sum(axis=0).reshape(CASES, CASES) + 1.0
        self._joint = cells / cells.sum()

    def counts(self, lower: pa.Array) -> Ints:
        """How often the source has each word, in any case."""
        return np.asarray(self._counts[self._words.rows_of(hash_strings(lower))])

    @property
    def total(self) -> int:
        return int(self._counts.sum())

    def capital_shares(self, lower: pa.Array) -> Floats:
        """How likely each word is to have a capital inside a sentence."""
        counts = self._cases[self._words.rows_of(hash_strings(lower))]
        counts = counts + self._constants.letters_count * self._letters(lower)
        return np.asarray(1 - counts[:, LOWER] / counts.sum(axis=1))

    def titles(self, lower: pa.Array) -> pa.Array:
        hashes, known = hash_strings(lower), []
        for keys, titles in zip((self._words, self._target), self._titles, strict=True):
            rows = keys.rows_of(hashes)
            known.append(titles.take(pa.array(rows, mask=rows == len(keys))))
        if self._constants.revision == 2:
            return pc.coalesce(*known, pc.utf8_capitalize(lower))
        # `jean-luc` and `o'neill` have two capitals, and `john's` has one.
        is_possessive = matching(lower, r"'\pL{1,2}$")
        return pc.coalesce(
            *known, pc.if_else(is_possessive, pc.utf8_capitalize(lower), pc.utf8_title(lower))
        )

    def potentials(self, cased: CasedText) -> Potentials:
        hashes, constants = hash_strings(cased.lower), self._constants
        rows, joint = self._words.rows_of(hashes), self._joint
        # The use at hand may be among the target's counts, and must not vouch for itself.
        target = self._target_cases[self._target.rows_of(hashes)]
        written = np.where(cased.word_cases == LONE_CAPITAL, TITLE, cased.word_cases)
        target = np.maximum(target - (written[:, None] == np.arange(CASES)), 0)
        counts = self._cases[rows] + constants.target_weight * target
        counts += constants.letters_count * self._letters(cased.lower)
        counts[cased.word_cases == UNCASED] = np.arange(CASES) == LOWER

        def given_own(cells: Ints, overall: Floats) -> Floats:
            """P(the neighbour's case | the word and its own), over P(the neighbour's case)."""
            smoothed = cells + constants.neighbour_count * overall / overall.sum(1, keepdims=True)
            return np.asarray(smoothed / smoothed.sum(axis=2, keepdims=True) / overall.sum(axis=0))

        first, second = (
            cells[rows].reshape(-1, CASES, CASES) for cells in (self._first, self._second)
        )
        # Both words' terms hold what the two cases say of each other, which must count once.
        shared = joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))
        keys = hashes[cased.text.ids]
        return Potentials(
            counts / counts.sum(axis=1, keepdims=True),
            given_own(first, joint) / shared,
            given_own(second.transpose(0, 2, 1), joint.T),
            self._pairs.rows_of(mix(np.roll(keys, 1), keys)),
            self._pair_cells,
            constants.pair_count,
        )
