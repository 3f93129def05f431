"""A view as text: where its characters lie in the batch, and which stretches of it are read."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools, Ints, Strings, lengths_of, offsets_of
from dat_spark.adaptation.view import View
from dat_spark.corpus.batch import FOR_EMPTY_TOKEN

# Comparing two texts takes the square of their length, so a longer edit is taken as a whole.
_LONGEST_COMPARED = 200
# In characters. A window is so long that its edges seldom change an answer.
_WINDOW, _OVERLAP = 10_000, 500
# A paragraph of more characters is cut between two sentences.
_PARAGRAPH = 1_000


class Window(NamedTuple):
    """`text[start:end]` is read, for the spans that start from `first` up to `stop`."""

    start: int
    end: int
    first: int
    stop: int
    row: int


class ViewText:
    """Token j of the view is `text[starts[j]:ends[j]]`, and row i has `bounds[i]:bounds[i + 1]`."""

    def __init__(self, view: View) -> None:
        self.view, batch, offsets = view, view.batch, view.tokens.offsets
        words = np.array([word or FOR_EMPTY_TOKEN for word in view.tokens.strings], object)
        words, spaces = words[view.tokens.ids], _spaces_around_drops(view)

        # A document keeps the white space that opens and closes it, whichever tokens are left.
        documents = offsets[batch.openings]
        filled = (documents[1:] > documents[:-1]).nonzero()[0]
        spaces[documents[filled]] = batch.spaces[batch.tokens.offsets[batch.openings[filled]]]
        pieces = spaces + words
        closings = np.array(batch.closing_spaces, object)[batch.openings[filled + 1] - 1]
        pieces[documents[filled + 1] - 1] += closings

        passed = offsets_of(lengths_of(pieces))
        self.text, self.bounds = "".join(pieces), passed[offsets]
        self.starts = passed[:-1] + lengths_of(spaces)
        self.ends = self.starts + lengths_of(words)

    @cached_property
    def rows(self) -> Strings:
        """The text of each row, with the white space before it."""
        return np.array([self.text[a:b] for a, b in pairwise(self.bounds.tolist())], object)

    def windows(self, is_wanted: Bools, by_paragraph: bool) -> Iterator[Window]:
        """What a frozen model with its own tokeniser is given: each run of wanted rows."""
        batch = self.view.batch
        for first, stop, row in self._runs(is_wanted, by_paragraph):
            number = batch.document_numbers[row]
            low, high = self.bounds[batch.openings[number : number + 2]].tolist()
            # The white space around a whole document can change the model's own answers.
            if not (by_paragraph or self.text[low:first].strip() or self.text[stop:high].strip()):
                first, stop = low, high
            if stop - first <= _WINDOW:
                yield Window(first, stop, first, stop, row)
                continue
            for cut in range(first, stop, _WINDOW):
                cut_stop = min(cut + _WINDOW, stop)
                start, end = max(cut - _OVERLAP, first), min(cut_stop + _OVERLAP, stop)
                yield Window(*self._on_tokens(start, end, cut, cut_stop), cut, cut_stop, row)

    def in_batch(self, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
        """Map ranges of this text to the batch. One of only white space comes out empty."""
        firsts, lasts = self.ends.searchsorted(starts, "right"), self.starts.searchsorted(ends) - 1
        is_filled, result = (
            (firsts <= lasts) & (starts < ends),
            np.zeros((2, len(starts)), np.int64),
        )
        firsts, lasts = firsts[is_filled], lasts[is_filled]
        starts = np.maximum(starts[is_filled], self.starts[firsts])
        ends = np.minimum(ends[is_filled], self.ends[lasts])
        result[0, is_filled] = self._aligned(firsts, starts, is_end=False)
        result[1, is_filled] = self._aligned(lasts, ends, is_end=True)
        return result[0], result[1]

    def _aligned(self, tokens: Ints, places: Ints, is_end: bool) -> Ints:
        """Where places in these tokens lie in the batch. Most are at an edge of their token."""
        view, batch = self.view, self.view.batch
        result = batch.ends[view.stops[tokens] - 1] if is_end else batch.starts[view.starts[tokens]]
        is_inner = places != (self.ends if is_end else self.starts)[tokens]
        # An edit that made several tokens of several has edges of tokens inside it too.
        for at in (is_inner | (view.stops - view.starts > 1)[tokens]).nonzero()[0].tolist():
            first, stop = view.starts[tokens[at]], view.stops[tokens[at]]
            edit = view.starts.searchsorted([first, first + 1])
            # The parts of one token, such as a hashtag, each stand for all of it.
            is_split = stop - first == 1 and edit[1] - edit[0] > 1
            if batch.is_raw[batch.tokens.sentences_of(first)] and not is_split:
                old = batch.text[batch.starts[first] : batch.ends[stop - 1]]
                new = self.text[self.starts[edit[0]] : self.ends[edit[1] - 1]]
                place = int(places[at] - self.starts[edit[0]])
                result[at] = batch.starts[first] + _place_in(old, new, place, is_end)
        return np.asarray(result)

    def _runs(self, is_wanted: Bools, by_paragraph: bool) -> list[list[int]]:
        """The start, end and first row of each run of wanted rows in a document or paragraph."""
        tokens, runs, last = self.view.tokens, list[list[int]](), (-1, -1)
        filled = (tokens.lengths > 0).nonzero()[0]
        rows = filled[places := is_wanted[filled].nonzero()[0]]
        edges = self.starts[tokens.offsets[rows]], self.ends[tokens.offsets[rows + 1] - 1]
        columns = (rows, places, self.view.batch.document_numbers[rows], *edges)
        for row, place, number, start, end in zip(*(c.tolist() for c in columns), strict=True):
            goes_on = last == (place - 1, number)
            if goes_on and by_paragraph:
                first, stop, _ = runs[-1]
                goes_on = end - first <= _PARAGRAPH and "\n" not in self.text[stop:start]
            if goes_on:
                runs[-1][1] = end
            else:
                runs.append([start, end, row])
            last = place, number
        return runs

    def _on_tokens(self, start: int, end: int, first: int, stop: int) -> tuple[int, int]:
        """The window without the tokens that its edges cut, unless they reach into its own part."""
        following, last = self.starts.searchsorted(start), self.ends.searchsorted(end, "right") - 1
        if following < len(self.starts) and self.starts[following] <= first:
            start = int(self.starts[following])
        return start, int(self.ends[last]) if last >= 0 and self.ends[last] >= stop else end


def _spaces_around_drops(view: View) -> Strings:
    """Where tokens were dropped, their neighbours stay apart and a line end stays."""
    spaces = view.spaces.copy()
    for token in ((view.starts[1:] > view.stops[:-1]).nonzero()[0] + 1).tolist():
        earlier = view.batch.spaces[view.stops[token - 1]]
        spaces[token] = earlier if "\n" in earlier else spaces[token] or " "
    return spaces


def _place_in(old: str, new: str, place: int, is_end: bool) -> int:
    """Map a place in `new` to `old`. One inside a replaced part moves out to that part's edge."""
    if len(old) == len(new):
        return place
    if 0 < place < len(new) and len(old) <= _LONGEST_COMPARED:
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
