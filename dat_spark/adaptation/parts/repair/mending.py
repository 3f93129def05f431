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
import regex

from dat_spark._util.arrays import Bools, Ints, covered
from dat_spark.adaptation.view import Edits, View
from dat_spark.corpus.text.tokeniser import tokenise

# An ampersand, or a character with which UTF-8 starts when it is read in a code page.
_SUSPECT = regex.compile("[&\xc2-\xf4\u0402-\u0421\u221a\u201a]")
_ESCAPE = regex.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z][a-zA-Z\d]{1,31});")
# Text is often escaped twice, as in `&amp;amp;`.
_ESCAPE_DEPTH = 3
# In tokens on each side of a suspect one, and in characters.
_REACH, _LONGEST = 6, 400


def mended(written: View) -> View:
    """Inside a sentence, a line end or a run of spaces also becomes one space."""
    tokens, spaces, view = written.tokens, written.spaces.copy(), written
    if (is_odd := (spaces != "") & (spaces != " ") & ~tokens.is_first).any():
        view = replace(written, own_spaces=np.where(is_odd, " ", spaces))
    if not (is_suspect := tokens.by_token(_is_suspect) > 0).any():
        return view
    words = written.words
    for place in (words == "&").nonzero()[0].tolist():
        # Another tokeniser may have left an escape as `& amp ;`.
        name = "".join(words[place + 1 : place + 3])
        if name in html5 and name[-1] == ";" and not tokens.is_first[place + 1 : place + 3].any():
            spaces[place + 1 : place + 3] = ""
    # A no-break space is the second byte of `à`.
    is_glued = ((spaces == "") | (spaces == "\xa0")) & ~tokens.is_first
    starts, stops = _runs_around(is_suspect, is_glued)
    old = [
        words[a] + "".join(spaces[a + 1 : b] + words[a + 1 : b])
        for a, b in zip(starts, stops, strict=True)
    ]
    new = np.array(list(map(_mended_text, old)), object)
    if not (is_new := (new != np.array(old, object)) & (stops - starts > 1)).any():
        return view
    split = tokenise(pa.array(new[is_new], pa.string()), "clitics")
    gaps = [" " if gap else "" for gap in split.gaps.tolist()]
    return view.edited(Edits(starts[is_new], stops[is_new], split.nested().to_pylist(), gaps))


def _is_suspect(word: str) -> bool:
    return "&" in word if word.isascii() else _SUSPECT.search(word) is not None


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
