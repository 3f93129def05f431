"""Undo what happened to a text's characters: HTML escapes, wrong encodings and broken words.

Characters are mended in the text, since the tokeniser cuts `&amp;` and `BogotÃ¡` apart.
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
from dat_spark.adaptation.parts.repair.case_model import CaseModel
from dat_spark.adaptation.view import NO_EDITS, Edits, View
from dat_spark.corpus.text.tokeniser import HYPHENS, tokenise
from dat_spark.corpus.text.words import WordPattern

# An ampersand, or a character with which UTF-8 starts when it is read in a code page.
_SUSPECT = regex.compile("[&\xc2-\xf4\u0402-\u0421\u221a\u201a]")
_ESCAPE = regex.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z][a-zA-Z\d]{1,31});")
# Text is often escaped twice, as in `&amp;amp;`.
_ESCAPE_DEPTH = 3
# In tokens on each side of a suspect one, and in characters.
_REACH, _LONGEST = 6, 400

# A shorter line is likelier a heading or a signature than a part of a sentence.
_FEWEST_TOKENS = 5
# A clitic such as "'s", or an abbreviation, must be this common in the source.
_COMMON_COUNT = 10
_ONE_LINE_END = regex.compile(r" *\r?\n *")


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


class _Piece(WordPattern):
    HYPHEN = f"^[{HYPHENS}]$"
    ENDS_IN_HYPHEN = rf"\pL[{HYPHENS}]$"
    # Scanners and typesetters put these only where a line's end broke a word.
    ENDS_IN_BREAK = r"[\x{ac}\x{ad}\x{2e17}]$"
    OPENS_WITH_LETTER = r"^\pL"
    OPENS_SMALL = r"^\p{Ll}"
    CAPITALS = r"^\p{Lu}+$"
    NAME = r"^\p{Lu}\pL+$"
    ONE_CAPITAL = r"^\p{Lu}$"
    INITIAL = r"^\pL\.$"
    STOP = r"^\.$"


def joined(view: View, source: CaseModel) -> tuple[View, Bools]:
    """The view, and the sentences in which a word or a name was broken."""
    view, is_changed = _unwrapped(view)
    edits = _broken_words(view, source)
    is_changed[view.tokens.sentences_of(edits.starts)] = True
    view = view.edited(edits)
    return view.edited(_abbreviations(view, source)), is_changed


def _unwrapped(view: View) -> tuple[View, Bools]:
    """Without the line ends that may lie inside a name, and the sentences on both sides of them."""
    text, is_changed = view.tokens, np.zeros(len(view.tokens), bool)
    rows = ((text.lengths[:-1] >= _FEWEST_TOKENS) & (text.lengths[1:] > 0)).nonzero()[0] + 1
    if not len(rows):
        return view, is_changed
    is_name, spaces = text.has(_Piece.NAME), view.spaces.copy()
    for row in rows[is_name[text.offsets[rows] - 1] & is_name[text.offsets[rows]]].tolist():
        if _ONE_LINE_END.fullmatch(spaces[text.offsets[row]]):
            spaces[text.offsets[row]], is_changed[row - 1 : row + 1] = " ", True
    return replace(view, own_spaces=spaces), is_changed


def _broken_words(view: View, source: CaseModel) -> Edits:
    """Away from a line's end, a plain hyphen goes only if the whole is commoner than a part."""
    text = view.tokens
    if not (has_hyphen := text.has(_Piece.HYPHEN, _Piece.ENDS_IN_HYPHEN)).any():
        return NO_EDITS
    is_alone, is_word = text.has(_Piece.HYPHEN), text.has(_Piece.OPENS_WITH_LETTER)
    is_between = text.neighbours(is_word, 1) & (text.neighbours(is_word, -1) | ~is_alone)
    if not len(marks := (has_hyphen & is_between).nonzero()[0]):
        return NO_EDITS
    starts, words, is_upper = marks - is_alone[marks], view.words, text.has(_Piece.CAPITALS)
    pairs = zip(words[starts], text.has(_Piece.ENDS_IN_HYPHEN)[starts], strict=True)
    left = np.array([word[:-1] if is_cut else word for word, is_cut in pairs], object)
    right = words[marks + 1]
    whole, *parts = (source.counts(form.tolist()) for form in (left + right, left, right))

    after = view.batch.spaces[view.starts[marks + 1]]
    ends_line = np.array(["\n" in space or "\r" in space for space in after])
    ends_line &= ~is_alone[marks] | (view.spaces[marks] == "")
    may_go_on = text.has(_Piece.OPENS_SMALL)[marks + 1]
    may_go_on |= ends_line & is_upper[marks + 1] & is_upper[starts]
    is_likely = (whole > np.minimum(*parts)) | ends_line & (np.minimum(*parts) == 0)
    is_broken = text.has(_Piece.ENDS_IN_BREAK)[marks] | may_go_on & is_likely
    # A hyphen that belongs to the word stays, and the line's end goes.
    new, is_edit = np.where(is_broken, left + right, left + "-" + right), is_broken | ends_line
    return Edits.joining(starts[is_edit], marks[is_edit] + 2, new[is_edit])


def _abbreviations(view: View, source: CaseModel) -> Edits:
    """Runs of initials, and what the source mostly writes with its stop, as one token each."""
    text, ahead = view.tokens, view.tokens.neighbours
    is_stop, is_initial = text.has(_Piece.STOP), text.has(_Piece.INITIAL)
    # The last stop of a sentence may be only that.
    takes_stop = ahead(is_stop & ahead(np.ones(len(is_stop), bool), 1), 1)
    if not (takes_stop | is_initial).any():
        return NO_EDITS
    words, is_short = view.words, takes_stop.copy()
    with_stop, bare = (source.counts((words[takes_stop] + end).tolist()) for end in (".", ""))
    is_short[takes_stop] = with_stop >= np.maximum(bare / 2, _COMMON_COUNT)
    is_initial |= text.has(_Piece.ONE_CAPITAL) & takes_stop
    is_inside = ahead(takes_stop & (is_initial | is_short), -1)
    is_inside |= is_initial & (ahead(is_initial, -1) | ahead(is_initial, -2) & ahead(is_inside, -1))
    starts = np.flatnonzero(~is_inside & ahead(is_inside, 1))
    stops = np.flatnonzero(is_inside & ~ahead(is_inside, 1)) + 1
    return Edits.joining(
        starts, stops, ["".join(words[a:b]) for a, b in zip(starts, stops, strict=True)]
    )
