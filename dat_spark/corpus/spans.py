"""Ranges of a batch's characters, each with a type and a score."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dat_spark._util.arrays import Bools, Floats, Ints, places_of
from dat_spark.corpus.text.labels import OUTSIDE, Span


class Overlaps(NamedTuple):
    """Span `mine[i]` of one set overlaps span `theirs[i]` of another."""

    mine: Ints
    theirs: Ints
    has_same_range: Bools
    has_same_type: Bools
    # Whether theirs is longer, and holds all of mine.
    is_around: Bools
    size: int

    def totals(self, values: Floats | Bools) -> Floats:
        """One value a pair, added up for each of my spans."""
        return np.asarray(np.bincount(self.mine, values, self.size), float)


@dataclass(frozen=True, eq=False)
class Spans:
    """They may overlap. They are in order of start, end and type, and no two agree in all three.

    A plain tag, such as a part of speech, is a span of one token. Iterating gives each `Span`.
    """

    starts: Ints
    ends: Ints
    types: NDArray[np.str_]
    scores: Floats

    @staticmethod
    def of(
        starts: Ints, ends: Ints, types: ArrayLike, scores: ArrayLike, combine: Any = np.maximum
    ) -> "Spans":
        """From columns in any order. `combine` makes one score of those of equal spans."""
        spans = Spans(starts, ends, np.asarray(types, np.str_), np.asarray(scores, float))
        if len(starts) < 2:
            return spans
        spans = spans[np.lexsort((spans.types, ends, starts))]
        is_new = np.ones(len(starts), bool)
        is_new[1:] = spans.starts[1:] != spans.starts[:-1]
        is_new[1:] |= (spans.ends[1:] != spans.ends[:-1]) | (spans.types[1:] != spans.types[:-1])
        if is_new.all():
            return spans
        return spans[is_new].scored(combine.reduceat(spans.scores, is_new.nonzero()[0]))

    @staticmethod
    def listed(rows: Iterable[tuple[int, int, str, float]], combine: Any = np.maximum) -> "Spans":
        """From rows of a start, an end, a type and a score."""
        starts, ends, types, scores = list(zip(*rows, strict=True)) or ((), (), (), ())
        return Spans.of(
            np.array(starts, np.int64), np.array(ends, np.int64), types, scores, combine
        )

    @staticmethod
    def joined(sets: Iterable["Spans"], combine: Any = np.maximum) -> "Spans":
        if len(filled := [spans for spans in sets if len(spans)]) < 2:
            return filled[0] if filled else NO_SPANS
        columns = zip(*((s.starts, s.ends, s.types, s.scores) for s in filled), strict=True)
        starts, ends, types, scores = map(np.concatenate, columns)
        return Spans.of(starts, ends, types, scores, combine)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Span]:
        return map(Span._make, self._keys)

    def __getitem__(self, kept: Bools | Ints) -> "Spans":
        return Spans(self.starts[kept], self.ends[kept], self.types[kept], self.scores[kept])

    def items(self) -> Iterator[tuple[Span, float]]:
        return zip(self, self.scores.tolist(), strict=True)

    def scored(self, scores: Floats) -> "Spans":
        """The same spans with these scores."""
        return Spans(self.starts, self.ends, self.types, scores)

    def shifted(self, characters: int) -> "Spans":
        return Spans(self.starts + characters, self.ends + characters, self.types, self.scores)

    def score_of(self, span: Span) -> float:
        return self._scores.get(span, 0.0)

    def scores_of(self, others: "Spans") -> Floats:
        """The score that each of the others has here, or 0."""
        return np.array([self._scores.get(key, 0.0) for key in others._keys], float)

    def holds(self, others: "Spans") -> Bools:
        return np.array([key in self._scores for key in others._keys], bool)

    def is_of(self, types: Iterable[str]) -> Bools:
        wanted = set(types)
        return np.array([kind in wanted for kind in self.types.tolist()], bool)

    def updated(self, others: "Spans") -> "Spans":
        """With the others too. Where both have a span, their score holds."""
        return Spans.joined([self[~others.holds(self)], others]) if len(others) else self

    def renamed(self, names: Mapping[str, str]) -> "Spans":
        """Types that become one add their scores, up to 1. A type that becomes O is left out."""
        types = [names.get(kind, kind) for kind in self.types.tolist()]
        spans = Spans.of(self.starts, self.ends, types, self.scores, np.add)
        return spans.scored(np.minimum(spans.scores, 1))[spans.types != OUTSIDE]

    def overlaps(self, others: "Spans") -> Overlaps:
        """Every pair of one of these and one of the others. These may be in any order."""
        reaches = np.maximum.accumulate(others.ends)
        theirs, mine = places_of(
            reaches.searchsorted(self.starts, "right"), others.starts.searchsorted(self.ends)
        )
        is_near = others.ends[theirs] > self.starts[mine]
        mine, theirs = mine[is_near], theirs[is_near]
        before = self.starts[mine] - others.starts[theirs]
        after = others.ends[theirs] - self.ends[mine]
        is_same, is_around = (before | after) == 0, np.minimum(before, after) >= 0
        has_same_type = self.types[mine] == others.types[theirs]
        return Overlaps(mine, theirs, is_same, has_same_type, is_around & ~is_same, len(self))

    def disjoint(self, order: Ints) -> "Spans":
        """Those that overlap no span that comes before them in `order` and is kept."""
        is_kept, is_taken = np.zeros(len(self), bool), bytearray(int(self.ends.max(initial=0)))
        edges = self.starts[order].tolist(), self.ends[order].tolist()
        for number, start, end in zip(order.tolist(), *edges, strict=True):
            if is_taken.find(1, start, end) < 0:
                is_kept[number], is_taken[start:end] = True, b"\1" * (end - start)
        return self[is_kept]

    @cached_property
    def _keys(self) -> list[tuple[int, int, str]]:
        return list(zip(self.starts.tolist(), self.ends.tolist(), self.types.tolist(), strict=True))

    @cached_property
    def _scores(self) -> dict[tuple[int, int, str], float]:
        return dict(zip(self._keys, self.scores.tolist(), strict=True))


NO_SPANS = Spans.listed([])
