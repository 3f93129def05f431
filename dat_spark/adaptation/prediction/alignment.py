"""A view as text, and the alignment of its characters with those of the untouched documents."""

from difflib import SequenceMatcher
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, offsets_of
from dat_spark.adaptation.views import View
from dat_spark.corpus.text.documents import Documents, filled

# Comparing two texts takes the square of their length, so a longer edit is taken as a whole.
_LONGEST_COMPARED = 200


class ViewText:
    """Token j of the view is `text[starts[j]:ends[j]]`. `bounds` are those of the documents."""

    def __init__(self, view: View, documents: Documents) -> None:
        self.view, self.documents, self.offsets = view, documents, view.offsets
        self._words = filled(view.tokens)
        self._lengths = pc.utf8_length(self._words).to_numpy()

    @cached_property
    def text(self) -> str:
        return "".join(self._pieces.to_pylist())

    @cached_property
    def ends(self) -> Ints:
        return np.asarray(self._passed[1:] - pc.utf8_length(self._closings).to_numpy())

    @cached_property
    def starts(self) -> Ints:
        return np.asarray(self.ends - self._lengths)

    @cached_property
    def bounds(self) -> Ints:
        return np.asarray(self._passed[self.offsets[self.documents.openings]])

    @cached_property
    def sentence_texts(self) -> pa.Array:
        """The text of each row, without the white space around it."""
        is_first = np.isin(np.arange(len(self._words)), self.offsets)
        pieces = pc.binary_join_element_wise(
            pc.if_else(is_first, "", self._spaces), self._words, ""
        )
        return pc.binary_join(pa.ListArray.from_arrays(self.offsets.astype(np.int32), pieces), "")

    def differs_from(self, other: "ViewText") -> Bools:
        """For each row, whether the two views would show the frozen model different text."""
        counts = np.diff(self.offsets)
        differs = counts != np.diff(other.offsets)
        rows = np.repeat(np.arange(len(counts)), counts)
        here = np.flatnonzero(~differs[rows])
        there = here + (other.offsets - self.offsets)[rows[here]]
        is_other = self.view.starts[here] != other.view.starts[there]
        for ours, theirs in ((self._words, other._words), (self._spaces, other._spaces)):
            is_other |= np.array(pc.not_equal(ours.take(here), theirs.take(there)), bool)
        differs[rows[here[is_other]]] = True
        return np.asarray(differs)

    def in_original(self, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
        """Map ranges of this text to the documents. One of only white space comes out empty."""
        firsts = np.searchsorted(self.ends, starts, side="right")
        lasts = np.searchsorted(self.starts, ends) - 1
        result = np.zeros((2, len(starts)), np.int64)
        is_filled = (firsts <= lasts) & (starts < ends)
        firsts, lasts = firsts[is_filled], lasts[is_filled]
        result[:, is_filled] = [
            self._aligned(firsts, np.maximum(starts[is_filled], self.starts[firsts]), is_end=False),
            self._aligned(lasts, np.minimum(ends[is_filled], self.ends[lasts]), is_end=True),
        ]
        return result[0], result[1]

    def _aligned(self, tokens: Ints, places: Ints, is_end: bool) -> Ints:
        """Where places in these tokens lie in the original. Tokenised input keeps whole tokens."""
        view, documents = self.view, self.documents
        whole = (
            documents.ends[view.stops[tokens] - 1]
            if is_end
            else documents.starts[view.starts[tokens]]
        )
        is_raw = documents.is_raw[documents.encoded.sentences_of(view.starts[tokens])]
        if not is_raw.any():
            return np.asarray(whole)
        edits = np.searchsorted(self._edit_bounds, tokens, side="right") - 1
        firsts, lasts = self._edit_bounds[edits], self._edit_bounds[edits + 1] - 1
        new_starts, new_ends = self.starts[firsts], self.ends[lasts]
        old_starts = documents.starts[view.starts[firsts]]
        old_ends = documents.ends[view.stops[lasts] - 1]
        is_as_long = (firsts == lasts) & (new_ends - new_starts == old_ends - old_starts)
        result = np.where(is_raw & is_as_long, old_starts + places - new_starts, whole)
        # The parts of one token, such as a hashtag, each stand for all of it.
        is_split = (view.stops[lasts] - view.starts[firsts] == 1) & (firsts < lasts)
        is_inside = is_raw & ~is_split & ~is_as_long & (new_starts < places) & (places < new_ends)
        for at in np.flatnonzero(is_inside & (old_ends - old_starts <= _LONGEST_COMPARED)).tolist():
            old = documents.text[old_starts[at] : old_ends[at]]
            new = self.text[new_starts[at] : new_ends[at]]
            result[at] = old_starts[at] + _place_in(
                old, new, int(places[at] - new_starts[at]), is_end
            )
        return np.asarray(result)

    @cached_property
    def _edit_bounds(self) -> Ints:
        """Tokens that stand for the same original ones form one edit."""
        is_first = self.view.starts >= np.append(0, self.view.stops)[:-1]
        return np.append(np.flatnonzero(is_first), len(is_first))

    @cached_property
    def _spaces(self) -> pa.Array:
        """Where tokens were dropped, their neighbours stay apart and a line end stays."""
        view, documents = self.view, self.documents
        is_after_drop = view.starts > (dropped := np.append(0, view.stops)[:-1])
        spaces = view.spaces
        if is_after_drop.any():
            earlier = view.original_spaces.take(np.minimum(dropped, view.starts))
            between = pc.if_else(pc.match_substring(earlier, "\n"), earlier, spaces)
            spaces = pc.if_else(
                is_after_drop, pc.if_else(pc.equal(between, ""), " ", between), spaces
            )
        firsts, _, rows = self._filled_documents
        opening = view.original_spaces.take(documents.encoded.offsets[rows[:, 0]])
        return _replaced(spaces, firsts, pc.if_else(documents.is_raw[rows[:, 0]], opening, ""))

    @cached_property
    def _closings(self) -> pa.Array:
        """The white space after each token that ends a document."""
        _, lasts, rows = self._filled_documents
        return _replaced(
            pa.repeat("", len(self._words)), lasts, self.documents.closing_spaces.take(rows[:, 1])
        )

    @cached_property
    def _filled_documents(self) -> tuple[Ints, Ints, Ints]:
        """Of each document that has a token here: its first and last token, and those two rows."""
        openings = self.documents.openings
        tokens = self.offsets[openings]
        is_filled = np.diff(tokens) > 0
        rows = np.column_stack([openings[:-1], openings[1:] - 1])
        return tokens[:-1][is_filled], tokens[1:][is_filled] - 1, rows[is_filled]

    @cached_property
    def _pieces(self) -> pa.Array:
        return pc.binary_join_element_wise(self._spaces, self._words, self._closings, "")

    @cached_property
    def _passed(self) -> Ints:
        return offsets_of(pc.utf8_length(self._pieces).to_numpy())


def _replaced(values: pa.Array, places: Ints, new: pa.Array) -> pa.Array:
    ids = np.arange(len(values))
    ids[places] = len(values) + np.arange(len(places))
    return pa.concat_arrays([values, new]).take(ids)


def _place_in(old: str, new: str, place: int, is_end: bool) -> int:
    """Map a place in `new` to `old`. One inside a replaced part moves out to that part's edge."""
    for kind, old_start, old_end, new_start, new_end in _differences(old, new):
        if new_start < place <= new_end if is_end else new_start <= place < new_end:
            if kind == "equal":
                return old_start + place - new_start
            return old_end if is_end else old_start
    return len(old) if is_end else 0


@lru_cache(maxsize=4096)
def _differences(old: str, new: str) -> list[tuple[str, int, int, int, int]]:
    first, second = ([character.lower() for character in text] for text in (old, new))
    return list(SequenceMatcher(None, first, second, autojunk=False).get_opcodes())
