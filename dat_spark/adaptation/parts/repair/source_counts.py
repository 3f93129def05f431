"""How well-written text cases each word and each pair of neighbours: the counts behind P(S)."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous, hash_strings, matrix_column
from dat_spark._util.hash_table import mix
from dat_spark.adaptation.casing import CASES, LOWER, OPENING, TITLE, UNCASED, CasedText, case_of
from dat_spark.adaptation.parts.repair.case_model import CaseModel, capitals_of, fitted_letters
from dat_spark.corpus.dataset import Dataset, summed
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.errors import InputError

# A row with no `second` counts a word as it is written, in the `cell` of its case or `_HIDDEN`.
_COUNTS = pa.schema(
    [("first", pa.string()), ("second", pa.string()), ("cell", pa.int64()), ("count", pa.int64())]
)
# The cell of a word that opens a sentence, where its true case does not show.
_HIDDEN = CASES
_CELLS = CASES * CASES
# New words are most like those that the source has this seldom.
_RARE_COUNT = 5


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
