"""Undo what happened to a text's characters: HTML escapes, wrong encodings and hard wrapping.

It is done on the text, since the tokeniser cuts `&amp;` and `BogotÃ¡` apart.
"""

import html
from dataclasses import replace
from functools import lru_cache
from html.entities import html5

import ftfy
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark._util.arrays import Bools, Ints
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.adaptation.views import Edits, View, covered
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.tokeniser import tokenise

# An ampersand, or a character with which UTF-8 starts when it is read in a code page.
_SUSPECT = r"[&\x{c2}-\x{f4}\x{402}-\x{421}\x{221a}\x{201a}]"
_ESCAPE = regex.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z][a-zA-Z\d]{1,31});")
_ESCAPE_NAMES = pa.array([name[:-1] for name in html5 if name.endswith(";")])
# Text is often escaped twice, as in `&amp;amp;`.
_ESCAPE_DEPTH = 3
# In tokens on each side of a suspect one, and in characters.
_REACH, _LONGEST = 6, 400


def mended(written: View, joins_escapes: bool) -> View:
    """`joins_escapes` also mends `& amp ;`, as another tokeniser may have left it."""
    batch, view = written.original, _with_plain_spaces(written)
    if not (is_suspect := matching(batch.words, _SUSPECT)[batch.ids]).any():
        return view
    # A no-break space is the second byte of `à`.
    is_glued = np.array(pc.is_in(written.spaces, pa.array(["", "\xa0"])), bool)
    escapes = _spaced_escapes(written) if joins_escapes else np.empty(0, np.int64)
    spaces = written.spaces.to_numpy(zero_copy_only=False)
    for step in (1, 2):
        is_glued[escapes + step], spaces[escapes + step] = True, ""
    is_glued[batch.offsets[:-1][batch.lengths > 0]] = False
    starts, stops = _runs_around(is_suspect, is_glued)
    words = batch.tokens.to_numpy(zero_copy_only=False)
    old = [
        words[a] + "".join(spaces[a + 1 : b] + words[a + 1 : b])
        for a, b in zip(starts, stops, strict=True)
    ]
    new = list(map(_mended_text, old))
    is_new = np.array([a != b for a, b in zip(old, new, strict=True)], bool) & (stops - starts > 1)
    if not is_new.any():
        return view
    tokens = tokenise(pa.array(new, pa.string()).filter(is_new), "clitics")
    gaps = pc.if_else(tokens.gaps != 0, " ", "")
    return view.edited(Edits(starts[is_new], stops[is_new], tokens.nested().cast(WORDS), gaps))


def _with_plain_spaces(written: View) -> View:
    """Inside a sentence, a line end or a run of spaces becomes one space."""
    batch, spaces = written.original, written.spaces
    is_odd = ~np.array(pc.is_in(spaces, pa.array(["", " "])), bool)
    is_odd[batch.offsets[:-1][batch.lengths > 0]] = False
    return replace(written, spaces=pc.if_else(is_odd, " ", spaces)) if is_odd.any() else written


def _spaced_escapes(written: View) -> Ints:
    batch = written.original
    kinds = np.select(
        [
            matching(batch.words, "^&$"),
            np.array(pc.is_in(batch.words, _ESCAPE_NAMES), bool),
            matching(batch.words, "^;$"),
        ],
        [1, 2, 3],
    )[batch.ids]
    return np.flatnonzero(
        (kinds == 1) & (batch.neighbours(kinds, 1, 0) == 2) & (batch.neighbours(kinds, 2, 0) == 3)
    )


def _runs_around(is_suspect: Bools, is_glued: Bools) -> tuple[Ints, Ints]:
    """The tokens near each suspect one that no space parts from it."""
    places, chunks = np.flatnonzero(is_suspect), np.cumsum(~is_glued)
    lows = np.maximum(places - _REACH, np.searchsorted(chunks, chunks[places]))
    highs = np.minimum(places + _REACH + 1, np.searchsorted(chunks, chunks[places], side="right"))
    is_near = covered(lows, highs, len(is_suspect))
    goes_on = is_glued & is_near & np.roll(is_near, 1)
    is_first, is_last = is_near & ~goes_on, is_near & ~np.append(goes_on[1:], False)
    return np.flatnonzero(is_first), np.flatnonzero(is_last) + 1


@lru_cache(maxsize=100_000)
def _mended_text(text: str) -> str:
    if len(text) > _LONGEST:
        return text
    for _ in range(_ESCAPE_DEPTH):
        text = _ESCAPE.sub(lambda escape: html.unescape(escape[0]), text)
    return text if text.isascii() else ftfy.fix_encoding(text)
