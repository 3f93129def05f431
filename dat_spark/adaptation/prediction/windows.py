"""Which stretches of a view's text a frozen model with its own tokeniser is given."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools
from dat_spark.adaptation.prediction.alignment import ViewText

# In characters. A window is so long that its edges seldom change an answer.
_WINDOW, _OVERLAP = 10_000, 500
# What is read on each side of sentences whose neighbours need no answer.
_CONTEXT = 60


class Window(NamedTuple):
    """`text[start:end]` is read, for the spans that start from `first` up to `stop`."""

    start: int
    end: int
    first: int
    stop: int
    row: int


def windows(text: ViewText, is_wanted: Bools) -> Iterator[Window]:
    """A document whose rows are all wanted is read whole, if it fits."""
    context = _CONTEXT * text.view.has_context
    rows = np.flatnonzero(is_wanted & (np.diff(text.offsets) > 0))
    if not len(rows):
        return
    owners = np.searchsorted(text.documents.openings, rows, side="right") - 1
    firsts, stops = text.starts[text.offsets[rows]], text.ends[text.offsets[rows + 1] - 1]
    opens = np.ones(len(rows) + 1, bool)
    is_near = (firsts[1:] - stops[:-1] <= 2 * context) | (np.diff(rows) == 1)
    opens[1:-1] = (np.diff(owners) > 0) | ~is_near
    opening, closing = np.flatnonzero(opens[:-1]), np.flatnonzero(opens[1:])
    columns = (
        firsts[opening],
        stops[closing],
        rows[opening],
        *(text.bounds[owners[opening] + n] for n in (0, 1)),
    )
    for first, stop, row, low, high in zip(*(column.tolist() for column in columns), strict=True):
        if stop - first <= _WINDOW and first - low <= context and high - stop <= context:
            yield Window(low, high, low, high, row)
            continue
        for cut in range(first, stop, _WINDOW):
            cut_stop = min(cut + _WINDOW, stop)
            start = max(cut - (context if cut == first else _OVERLAP), low)
            end = min(cut_stop + (context if cut_stop == stop else _OVERLAP), high)
            yield Window(*_on_tokens(text, start, end, cut, cut_stop), cut, cut_stop, row)


def _on_tokens(text: ViewText, start: int, end: int, first: int, stop: int) -> tuple[int, int]:
    """The window without the tokens that its edges cut, unless they reach into its own part."""
    following = np.searchsorted(text.starts, start)
    last = np.searchsorted(text.ends, end, "right") - 1
    if following < len(text.starts) and text.starts[following] <= first:
        start = int(text.starts[following])
    return start, int(text.ends[last]) if last >= 0 and text.ends[last] >= stop else end
