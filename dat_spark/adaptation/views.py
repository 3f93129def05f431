"""A view is one rewriting of a batch of sentences, aligned to the original tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of, ranks_in_runs
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import Span


class Rewrites(NamedTuple):
    """Token `places[i]` of a batch becomes `words[i]`."""

    places: Ints
    words: pa.StringArray


class Edits(NamedTuple):
    """Tokens `starts[i]:stops[i]` of a batch become the list `words[i]`, which may be empty.

    No two edits overlap, and none crosses the end of a sentence.
    """

    starts: Ints
    stops: Ints
    words: pa.ListArray


class SentenceView(NamedTuple):
    """One sentence of a `View`, with places counted from its own start."""

    name: str
    weight: float
    tokens: list[str]
    starts: Sequence[int]
    stops: Sequence[int]
    # Whether token i stands for the original token i, and whether it is that token too.
    is_aligned: bool
    is_original: bool

    def projected(self, span: Span) -> Span:
        """The original tokens that these of the view stand for."""
        return Span(self.starts[span.start], self.stops[span.end - 1], span.type)


@dataclass(frozen=True)
class View:
    """Token `tokens[j]` stands for the tokens `starts[j]:stops[j]` of the `original` batch.

    `weights` say how much the frozen model's answer counts, for each sentence.
    """

    name: str
    original: Encoded
    tokens: pa.StringArray
    starts: Ints
    stops: Ints
    weights: Floats

    @classmethod
    def of(cls, batch: Encoded, name: str = "original") -> Self:
        """The batch as it is."""
        places = np.arange(len(batch.ids))
        return cls(name, batch, batch.tokens, places, places + 1, np.ones(len(batch)))

    @property
    def offsets(self) -> Ints:
        """Sentence i is `tokens[offsets[i]:offsets[i + 1]]`."""
        return np.searchsorted(self.starts, self.original.offsets)

    @property
    def sentences(self) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.offsets.astype(np.int32), self.tokens)

    @property
    def is_one_for_one(self) -> Bools:
        """Which tokens stand alone for one original token."""
        shares = np.diff(self.starts) == 0
        is_alone = ~(np.append(shares, False) | np.append(False, shares))[: len(self.starts)]
        return np.asarray(is_alone & (self.stops - self.starts == 1))

    @property
    def rewrites(self) -> Rewrites:
        """The part of this view that keeps one word for each token."""
        is_new = np.array(pc.not_equal(self.tokens, self.original.tokens.take(self.starts)), bool)
        is_new &= self.is_one_for_one
        return Rewrites(self.starts[is_new], self.tokens.filter(is_new))

    def by_sentence(self, originals: list[list[str]]) -> list[SentenceView | None]:
        """None for a sentence in which this view has no weight."""
        offsets, tokens = self.offsets.tolist(), self.tokens.to_pylist()
        firsts = self.original.offsets
        is_aligned = np.diff(offsets_of(self.is_one_for_one)[offsets]) == np.diff(firsts)
        views: list[SentenceView | None] = [None] * len(originals)
        for number in np.flatnonzero(self.weights).tolist():
            own, length = slice(*offsets[number : number + 2]), len(originals[number])
            starts, stops = (
                (range(length), range(1, length + 1))
                if is_aligned[number]
                else ((ends[own] - firsts[number]).tolist() for ends in (self.starts, self.stops))
            )
            weight, words, aligned = float(self.weights[number]), tokens[own], is_aligned[number]
            is_original = aligned and words == originals[number]
            views[number] = SentenceView(
                self.name, weight, words, starts, stops, bool(aligned), bool(is_original)
            )
        return views

    def named(self, name: str, weights: Floats | None = None) -> Self:
        return replace(self, name=name, weights=self.weights if weights is None else weights)

    def rewritten(self, rewrites: Rewrites) -> Self:
        """With other words at these places of this view."""
        ids = np.arange(len(self.tokens))
        ids[rewrites.places] = len(ids) + np.arange(len(rewrites.places))
        return replace(self, tokens=pa.concat_arrays([self.tokens, rewrites.words]).take(ids))

    def edited(self, edits: Edits) -> Self:
        """With these runs of this view's tokens split, joined or dropped."""
        owners = np.repeat(np.arange(len(edits.starts)), edits.words.value_lengths())
        return self._merged(
            ~covered(edits.starts, edits.stops, len(self.tokens)),
            edits.words.flatten(),
            self.starts[edits.starts[owners]],
            self.stops[edits.stops[owners] - 1],
        )

    def overridden(self, rewrites: Rewrites) -> Self:
        """With these words for these original tokens. An edit that touched one is undone."""
        is_given = np.zeros(len(self.original.ids), bool)
        is_given[rewrites.places] = True
        before = offsets_of(is_given)
        is_undone = before[self.stops] > before[self.starts]
        is_restored = covered(self.starts[is_undone], self.stops[is_undone], len(is_given))
        places = np.flatnonzero(is_given | is_restored)
        words = View.of(self.original).rewritten(rewrites).tokens.take(places)
        return self._merged(~is_undone, words, places, places + 1)

    def _merged(self, is_kept: Bools, tokens: pa.Array, starts: Ints, stops: Ints) -> Self:
        starts = np.concatenate([self.starts[is_kept], starts])
        order = np.argsort(starts, kind="stable")
        return replace(
            self,
            tokens=pa.concat_arrays([self.tokens.filter(is_kept), tokens]).take(order),
            starts=starts[order],
            stops=np.concatenate([self.stops[is_kept], stops])[order],
        )


def covered(starts: Ints, stops: Ints, length: int) -> Bools:
    """Which of `length` places lie in any of the ranges."""
    owners = np.repeat(np.arange(len(starts)), stops - starts)
    is_covered = np.zeros(length, bool)
    is_covered[starts[owners] + ranks_in_runs(owners)] = True
    return is_covered
