"""The ranges of text that may be a name, and what the frozen model says of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints, places_in
from dat_spark.adaptation.part import Evidence
from dat_spark.adaptation.phrases import LONGEST
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.words import Word

# Stored models rely on these, so changing one needs a new format version.
# A span is a candidate from the first score, and its neighbours from the second.
_LEAST_SCORE, _VARIED_SCORE = 0.01, 0.1
# How far a neighbour's first and last tokens lie from the span's.
_STEPS = ((-1, 0), (1, 0), (0, -1), (0, 1), (-2, 0), (0, 2))


@dataclass(frozen=True)
class Candidates:
    """Candidate i is the characters `starts[i]:ends[i]`, on the tokens `firsts[i]:stops[i]`."""

    starts: Ints
    ends: Ints
    firsts: Ints
    stops: Ints

    @classmethod
    def of(cls, evidence: Evidence, spans: Spans, is_rare: Bools, known: tuple[Ints, Ints]) -> Self:
        """The scored spans and their neighbours, rare or capitalised words, and `known` tokens."""
        batch, text = evidence.batch, evidence.batch.tokens
        firsts, stops = batch.token_ranges(spans[spans.scores >= _VARIED_SCORE])
        is_odd = text.has(Word.LETTER) & (is_rare | evidence.capitals)
        singles = np.flatnonzero(is_odd)
        follows, goes_on = (text.neighbours(is_odd, step)[singles] for step in (-1, 1))
        runs, pairs = (singles[~follows], singles[~goes_on] + 1), singles[goes_on]
        parts = [(firsts + left, stops + right) for left, right in _STEPS]
        parts += [(singles, singles + 1), (pairs, pairs + 2), runs, known]
        firsts, stops = (np.concatenate(column) for column in zip(*parts, strict=True))
        is_valid = (firsts >= 0) & (firsts < stops) & (stops <= len(text.ids))
        is_valid &= text.sentences_of(firsts) == text.sentences_of(stops - 1)
        is_valid &= stops - firsts <= 2 * LONGEST
        likely = [spans[spans.scores >= _LEAST_SCORE], *(each.chosen for each in evidence.answers)]
        keys = [batch.starts[firsts[is_valid]] << 32 | batch.ends[stops[is_valid] - 1]]
        distinct = np.unique(np.concatenate(keys + [s.starts << 32 | s.ends for s in likely]))
        starts, ends = distinct >> 32, distinct & 0xFFFF_FFFF
        return cls(
            starts, ends, batch.ends.searchsorted(starts, "right"), batch.starts.searchsorted(ends)
        )

    def __len__(self) -> int:
        return len(self.starts)

    def rows_of(self, spans: Spans) -> Ints:
        """-1 for a span whose range is not among these."""
        return places_in(self.starts << 32 | self.ends, spans.starts << 32 | spans.ends)

    def scores(self, spans: Spans, types: Mapping[str, int]) -> Floats:
        """A column for each type. Of types that share one, the best counts."""
        rows, columns = self.rows_of(spans), columns_of(spans, types)
        matrix = np.zeros((len(self), max(types.values(), default=0) + 1))
        is_known = (rows >= 0) & (columns >= 0)
        values = np.minimum(spans.scores[is_known], 1)
        np.maximum.at(matrix, (rows[is_known], columns[is_known]), values)
        return matrix


def columns_of(spans: Spans, types: Mapping[str, int]) -> Ints:
    """-1 for a span of any other type."""
    return np.array([types.get(kind, -1) for kind in spans.types.tolist()], np.int64)
