"""A view is one rewriting of a batch: edits to its tokens and to the spaces between them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of, ranks_in_runs
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS


class Rewrites(NamedTuple):
    """Token `places[i]` of a batch becomes `words[i]`."""

    places: Ints
    words: pa.StringArray

    def applied_to(self, batch: Encoded) -> tuple[pa.ListArray, Ints]:
        """The rewritten sentences, and how many tokens of each were rewritten."""
        ids = batch.ids.copy()
        ids[self.places] = len(batch.words) + np.arange(len(self.places))
        tokens = pa.concat_arrays([batch.words, self.words]).take(ids)
        return batch.nested(tokens), np.bincount(
            batch.sentences_of(self.places), minlength=len(batch)
        )


class Edits(NamedTuple):
    """Tokens `starts[i]:stops[i]` of a batch become the list `words[i]`, which may be empty.

    No two edits overlap. `spaces` has what goes before each new word, and by default is a space.
    An edit's first word keeps the space of the token that it replaces.
    """

    starts: Ints
    stops: Ints
    words: pa.ListArray
    spaces: pa.StringArray | None = None


@dataclass(frozen=True)
class View:
    """Token `tokens[j]` stands for the tokens `starts[j]:stops[j]` of the `original` batch.

    `spaces` has the white space before each token. `weights` say how much the frozen model's
    answer counts, for each sentence.
    """

    name: str
    original: Encoded
    original_spaces: pa.StringArray
    tokens: pa.StringArray
    spaces: pa.StringArray
    starts: Ints
    stops: Ints
    weights: Floats
    # The original tokens that the user keeps from the frozen model.
    is_hidden: Bools | None = None
    # Whether a sentence that needs an answer is read with the ends of neighbours that need none.
    has_context: bool = True

    @classmethod
    def of(cls, batch: Encoded, spaces: pa.StringArray | None = None) -> Self:
        """The batch as it is written. By default there is one space between tokens."""
        places, weights = np.arange(len(batch.ids)), np.ones(len(batch))
        spaces = pa.repeat(" ", len(places)) if spaces is None else spaces
        return cls("original", batch, spaces, batch.tokens, spaces, places, places + 1, weights)

    @property
    def as_written(self) -> Self:
        written = self.of(self.original, self.original_spaces)
        return written if self.is_hidden is None else written.hiding(self.is_hidden)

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

    def named(self, name: str, weights: Floats | None = None) -> Self:
        return replace(self, name=name, weights=self.weights if weights is None else weights)

    def only(self, rows: Bools) -> Self:
        """The frozen model then reads only these sentences, and nothing of their neighbours."""
        return replace(self, weights=self.weights * rows, has_context=False)

    def rewritten(self, rewrites: Rewrites) -> Self:
        """With other words at these places of this view."""
        if not len(rewrites.places):
            return self
        ids = np.arange(len(self.tokens))
        ids[rewrites.places] = len(ids) + np.arange(len(rewrites.places))
        return replace(self, tokens=pa.concat_arrays([self.tokens, rewrites.words]).take(ids))

    def edited(self, edits: Edits) -> Self:
        """With these runs of this view's tokens split, joined or dropped."""
        if not len(edits.starts):
            return self
        owners = np.repeat(np.arange(len(edits.starts)), edits.words.value_lengths())
        inner = " " if edits.spaces is None else edits.spaces
        return self._merged(
            ~covered(edits.starts, edits.stops, len(self.tokens)),
            edits.words.flatten(),
            pc.if_else(ranks_in_runs(owners) == 0, self.spaces.take(edits.starts[owners]), inner),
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
        words = self.as_written.rewritten(rewrites).tokens.take(places)
        return self._merged(
            ~is_undone, words, self.original_spaces.take(places), places, places + 1
        )

    def hiding(self, is_hidden: Bools) -> Self:
        """Without any token that stands for one of these original ones."""
        before, none = offsets_of(is_hidden), self.starts[:0]
        is_kept = before[self.stops] == before[self.starts]
        kept = self._merged(is_kept, self.tokens[:0], self.spaces[:0], none, none)
        return replace(kept, is_hidden=is_hidden)

    def _merged(
        self, is_kept: Bools, tokens: pa.Array, spaces: pa.Array, starts: Ints, stops: Ints
    ) -> Self:
        starts = np.concatenate([self.starts[is_kept], starts])
        order = np.argsort(starts, kind="stable")
        return replace(
            self,
            tokens=pa.concat_arrays([self.tokens.filter(is_kept), tokens]).take(order),
            spaces=pa.concat_arrays([self.spaces.filter(is_kept), spaces]).take(order),
            starts=starts[order],
            stops=np.concatenate([self.stops[is_kept], stops])[order],
        )


class Rewritings(NamedTuple):
    """All that a model makes of a batch: what the frozen model is shown, and the translation."""

    views: list[View]
    translation: Rewrites


NO_EDITS = Edits(np.empty(0, np.int64), np.empty(0, np.int64), pa.array([], WORDS))


def joins(starts: Ints, stops: Ints, words: pa.Array) -> Edits:
    """Edits that each give one word. Of two that overlap, the first is made."""
    is_apart = starts >= np.concatenate([[0], stops])[:-1]
    words = words.filter(is_apart)
    lists = pa.ListArray.from_arrays(np.arange(len(words) + 1, dtype=np.int32), words)
    return Edits(starts[is_apart], stops[is_apart], lists)


def covered(starts: Ints, stops: Ints, length: int) -> Bools:
    """Which of `length` places lie in any of the ranges."""
    owners = np.repeat(np.arange(len(starts)), stops - starts)
    is_covered = np.zeros(length, bool)
    is_covered[starts[owners] + ranks_in_runs(owners)] = True
    return is_covered
