"""Text that has lost its case. Capitalised runs are spans, which need no labelled source."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous, offsets_of, ranks_in_runs
from dat_spark.adaptation.span_tagger.constants import Constants
from dat_spark.adaptation.span_tagger.examples import Examples, tally
from dat_spark.adaptation.span_tagger.forms import (
    FLAGS,
    HAS_LOWER,
    LATER_UPPER,
    STARTS_UPPER,
    forms_of,
)
from dat_spark.corpus.encoded import Encoded, Vocabulary

SPELLINGS = pa.schema([("word", pa.string()), ("spelling", pa.string())])
_CAPITAL = "capital"
# Cased text has capitals, and small letters, in far more of its tokens than this.
_MIN_SHARE = 0.005


def _cases(words: pa.Array) -> tuple[Bools, Bools]:
    """Which words have capitals, and which have small letters."""
    flags = forms_of(words)[:, FLAGS]
    return flags & (STARTS_UPPER | LATER_UPPER) > 0, flags & HAS_LOWER > 0


def shares_of_cases(words: pa.Array, counts: Ints) -> tuple[float, float]:
    has_upper, has_lower = _cases(words)
    total = max(counts.sum(), 1)
    return counts[has_upper].sum() / total, counts[has_lower].sum() / total


def is_cased(shares: tuple[float, float]) -> bool:
    return min(shares) > _MIN_SHARE


def is_lower_case(shares: tuple[float, float]) -> bool:
    return shares[0] <= _MIN_SHARE < shares[1]


def is_caseless(shares: tuple[float, float]) -> bool:
    """In one case throughout, in a script that has two."""
    return min(shares) <= _MIN_SHARE < max(shares)


def lower_cased(text: Encoded) -> Encoded:
    words = pc.utf8_lower(text.words).dictionary_encode()
    return Encoded(words.dictionary, words.indices.to_numpy()[text.ids], text.offsets)


def in_one_case(text: Encoded) -> Bools:
    """For each token, whether its sentence lacks either capitals or small letters."""
    upper, lower = (np.diff(offsets_of(has[text.ids])[text.offsets]) for has in _cases(text.words))
    return np.repeat((upper == 0) | (lower == 0), np.diff(text.offsets))


def case_examples(text: Encoded) -> Examples:
    """The source in lower case, with a span on each run of words that had capitals.

    A sentence's first word counts only if it mostly has a capital elsewhere too.
    """
    lower, has_upper = lower_cased(text), _cases(text.words)[0][text.ids]
    is_inner = text.neighbours(text.ids, -1, -1) >= 0
    small, capital = tally(has_upper[is_inner], lower.ids[is_inner], (2, len(lower.words)))
    has_upper = (has_upper & (is_inner | (capital >= small)[lower.ids])).astype(np.int64)
    starts = np.flatnonzero(has_upper > text.neighbours(has_upper, -1, 0))
    ends = np.flatnonzero(has_upper > text.neighbours(has_upper, 1, 0)) + 1
    return Examples(lower, [_CAPITAL], True, starts, ends, np.zeros_like(starts))


def spellings(words: pa.Array, counts: Ints) -> pa.Table:
    """For each word in lower case, the commonest of its spellings with a capital."""
    table = pa.table({"word": pc.utf8_lower(words), "spelling": words, "count": counts})
    table = table.filter(_cases(words)[0])
    table = table.sort_by(
        [("word", "ascending"), ("count", "descending"), ("spelling", "descending")]
    )
    groups = contiguous(table["word"]).dictionary_encode().indices.to_numpy()
    return table.filter(ranks_in_runs(groups) == 0).select(SPELLINGS.names)


class Capitaliser:
    """A word stands in for itself, so a model that knows it keeps that knowledge."""

    def __init__(self, table: pa.Table, constants: Constants) -> None:
        self._acronyms = constants.acronym_pattern
        self._words, self._spellings = Vocabulary(table["word"]), contiguous(table["spelling"])

    def __call__(self, words: pa.Array) -> pa.Array:
        rows = self._words.ids_of(words)
        is_acronym = pc.match_substring_regex(words, self._acronyms)
        guesses = pc.if_else(is_acronym, pc.utf8_upper(words), pc.utf8_title(words))
        return pc.coalesce(self._spellings.take(pa.array(rows, mask=rows < 0)), guesses)
