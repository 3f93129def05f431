"""A view is one rewriting of a batch: edits to its tokens and to the spaces between them.

Edits are to tokens and not to characters, since every rewriter decides token by token, and a
translation has one word for each token. `alignment.py` turns a view into text.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, Ints, Strings, covered, lengths_of, offsets_of
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.words import Word


class Rewrites(NamedTuple):
    """Token `places[i]` becomes `words[i]`."""

    places: Ints
    words: pa.StringArray

    def applied_to(self, tokens: Encoded) -> Encoded:
        """The old words keep their ids, so a word may then be listed twice."""
        ids = tokens.ids.copy()
        ids[self.places] = len(tokens.words) + np.arange(len(self.places))
        return Encoded(pa.concat_arrays([tokens.words, self.words]), ids, tokens.offsets)


class Edits(NamedTuple):
    """Tokens `starts[i]:stops[i]` become the words `words[i]`, of which there may be none.

    No two edits overlap. `spaces` has what goes before each new word, and by default is a space.
    An edit's first word keeps the space of the token that it replaces.
    """

    starts: Ints
    stops: Ints
    words: Sequence[Sequence[str]]
    spaces: Sequence[str] | None = None

    @classmethod
    def joining(cls, starts: Ints, stops: Ints, words: Sequence[str] | Strings) -> Self:
        """Edits that each give one word. Of two that overlap, the first is made."""
        kept = np.flatnonzero(starts >= np.append(0, stops)[:-1])
        return cls(starts[kept], stops[kept], [[words[number]] for number in kept.tolist()])


NO_EDITS = Edits(np.empty(0, np.int64), np.empty(0, np.int64), [])


@dataclass(frozen=True, eq=False)
class View:
    """Its token j stands for the tokens `starts[j]:stops[j]` of the batch."""

    name: str
    batch: Batch
    tokens: Encoded
    starts: Ints
    stops: Ints
    # For each sentence, how much the frozen model's answer on this view counts.
    weights: Floats
    # The white space before each token, once it differs from the batch's.
    own_spaces: Strings | None = None
    # The batch's tokens that the user keeps from the frozen model.
    is_hidden: Bools | None = None
    # Whether a frozen model that takes text reads a paragraph at a time, and not whole documents.
    by_paragraph: bool = False

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """The batch as it is written."""
        places = np.arange(len(batch.tokens.ids))
        return cls("original", batch, batch.tokens, places, places + 1, np.ones(len(batch)))

    @property
    def as_written(self) -> Self:
        written = self.of(self.batch)
        return written if self.is_hidden is None else written.hiding(self.is_hidden)

    @property
    def spaces(self) -> Strings:
        return self.batch.spaces if self.own_spaces is None else self.own_spaces

    @property
    def words(self) -> Strings:
        """One for each token."""
        return self.tokens.strings[self.tokens.ids]

    @property
    def sentences(self) -> pa.ListArray:
        return self.tokens.nested(self.tokens.tokens)

    @property
    def is_one_for_one(self) -> Bools:
        """Which tokens stand alone for one token of the batch."""
        is_alone, shares = self.stops - self.starts == 1, self.starts[1:] == self.starts[:-1]
        is_alone[1:] &= ~shares
        is_alone[:-1] &= ~shares
        return np.asarray(is_alone)

    @property
    def rewrites(self) -> Rewrites:
        """The part of this view that keeps one word for each token: its translation."""
        written, ids = self.batch.tokens, self.tokens.ids
        places = np.flatnonzero((ids != written.ids[self.starts]) & self.is_one_for_one)
        old = written.strings[written.ids[self.starts[places]]]
        places = places[self.tokens.strings[ids[places]] != old]
        return Rewrites(self.starts[places], self.tokens.words.take(ids[places]))

    @property
    def capitals(self) -> Bools:
        """Which tokens of the batch open with a capital, as they are written or here."""
        capitals = self.batch.tokens.has(Word.OPENS_WITH_CAPITAL)
        capitals[self.starts[self.tokens.has(Word.OPENS_WITH_CAPITAL)]] = True
        return capitals

    def named(self, name: str, weights: Floats | None = None) -> Self:
        return replace(self, name=name, weights=self.weights if weights is None else weights)

    def only(self, rows: Bools) -> Self:
        """The frozen model then reads only these sentences."""
        return replace(self, weights=self.weights * rows)

    def rewritten(self, rewrites: Rewrites) -> Self:
        """With other words at these places of this view."""
        if not len(rewrites.places):
            return self
        return replace(self, tokens=rewrites.applied_to(self.tokens))

    def edited(self, edits: Edits) -> Self:
        """With these runs of this view's tokens split, joined or dropped."""
        if not len(edits.starts):
            return self
        counts, words = lengths_of(edits.words), list(chain.from_iterable(edits.words))
        spaces = np.array([" "] * len(words) if edits.spaces is None else edits.spaces, object)
        spaces[offsets_of(counts)[:-1][counts > 0]] = self.spaces[edits.starts[counts > 0]]
        return self._merged(
            ~covered(edits.starts, edits.stops, len(self.starts)),
            pa.array(words, pa.string()),
            spaces,
            self.starts[edits.starts].repeat(counts),
            self.stops[edits.stops - 1].repeat(counts),
        )

    def overridden(self, rewrites: Rewrites) -> Self:
        """With these words for these tokens of the batch. An edit that touched one is undone."""
        if not len(rewrites.places):
            return self
        is_given = covered(rewrites.places, rewrites.places + 1, len(self.batch.tokens.ids))
        is_undone = self._touches(is_given)
        is_restored = covered(self.starts[is_undone], self.stops[is_undone], len(is_given))
        places = np.flatnonzero(is_given | is_restored)
        words = rewrites.applied_to(self.batch.tokens).tokens.take(places)
        return self._merged(~is_undone, words, self.batch.spaces[places], places, places + 1)

    def hiding(self, is_hidden: Bools) -> Self:
        """Without any token that stands for one of these tokens of the batch."""
        places = np.flatnonzero(self._touches(is_hidden))
        return replace(
            self.edited(Edits(places, places + 1, [()] * len(places))), is_hidden=is_hidden
        )

    def _touches(self, is_marked: Bools) -> Bools:
        before = offsets_of(is_marked)
        return before[self.stops] > before[self.starts]

    def _merged(
        self, is_kept: Bools, words: pa.Array, spaces: Strings, starts: Ints, stops: Ints
    ) -> Self:
        """With the kept tokens and these new ones, in the order of what they stand for."""
        starts, old = np.concatenate([self.starts[is_kept], starts]), self.tokens
        order = starts.argsort(kind="stable")
        ids = np.concatenate([old.ids[is_kept], len(old.words) + np.arange(len(words))])
        offsets = starts[order].searchsorted(self.batch.tokens.offsets)
        return replace(
            self,
            tokens=Encoded(pa.concat_arrays([old.words, words]), ids[order], offsets),
            starts=starts[order],
            stops=np.concatenate([self.stops[is_kept], stops])[order],
            own_spaces=np.concatenate([self.spaces[is_kept], spaces])[order],
        )


@dataclass(frozen=True)
class Rewriting:
    """All that a model makes of a batch. `views` go from the least rewritten to the most."""

    views: Sequence[View]
    # Whether its edits repair how the text is written. If not, each puts one name for another.
    is_repair: bool = False
    # What `translate` gives where that is not the last view, since no scorer will check it.
    cautious: View | None = None

    @property
    def last(self) -> View:
        return self.views[-1]

    @cached_property
    def translation(self) -> Rewrites:
        return (self.cautious or self.last).rewrites

    def changed(self, change: Callable[[View], View]) -> Self:
        """With the same change made to every view."""
        cautious = self.cautious and change(self.cautious)
        return replace(self, views=list(map(change, self.views)), cautious=cautious)
