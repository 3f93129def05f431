"""Tokenisation styles. A frozen model needs text split the way its training data was."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark._util.arrays import Bools, Ints, utf8_of
from dat_spark.corpus.options import Style
from dat_spark.corpus.text import scanning
from dat_spark.corpus.text.scanning import Bytes
from dat_spark.corpus.text.scripts import SYLLABIC

# These keep their stop. `scanning.py` expects two letters, or a capital and at most six.
ABBREVIATION = r"(?:Mrs?|Ms|Mme|Messrs|Dr|Prof|St|Jr|Sr|Capt|Col|Gen|Rev|Figs?|Inc|Ltd|Co|vs|al|cf)"
# A line's end may break a word at any of these. Scanners and typesetters use the last three.
HYPHENS = "\\-\u2010\u2011\xac\xad\u2e17"

_CLITIC = r"(?i:n['\u2019]t|['\u2019](?:s|d|m|ll|re|ve))\b"
# French, Italian and Catalan words that lose their last vowel before another word.
_ELIDED = r"(?:[cdjlmnstv]|(?:jus|lors|puis|quoi)?qu|un|(?:a|da|de|ne|su|que)ll|quest|anch|senz)"
# French pronouns after their verb, as in `a-t-il` and `est-ce`.
_PRONOUN = r"(?i:-(?:t-)?(?:je|tu|ils?|elles?|on|[nv]ous|ce|moi|toi|lui|y)(?![\w'\u2019-]))"
_UNBROKEN = "|".join(
    [
        r"""(?:https?://|www\.)[^\s<>"]*[\w/]""",
        r"\w[\w.+-]{0,63}@\w[\w-]*(?:\.\w[\w-]*)+",
        r"[@#]\w+",
        r"(?:\p{L}\.){2,}",
        ABBREVIATION + r"\.",
        r"\.{2,}|-{2,}|[!?]{2,}",
    ]
)
_NUMBER_JOIN = r"(?<=\d)[.,:/](?=\d)"
# A soft hyphen and the like. In scripts without spaces, a zero-width space does end a word.
_INVISIBLE_JOIN = (
    r"(?:[\xad\u200e\u200f\u2060\ufeff]|\u200b(?![\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Han}]))++"
)
# \X keeps an emoji whole, but at each flag it would count all the flags before.
_CHARACTER = r"\p{Regional_Indicator}{1,2}[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]*|\X"
_SYLLABLE = regex.compile(rf"({SYLLABIC}\pM*)")
# Outside a word, these count as white space.
_NO_WIDTH = frozenset("\u200b\u200e\u200f\u2060\ufeff")
_TOKEN, _GAP = bytes([scanning.TOKEN_START]), bytes([scanning.WHITE_SPACE])


def _word(joins: str, letters: str) -> str:
    return rf"{letters}(?:(?:{joins}|{_NUMBER_JOIN}|{_INVISIBLE_JOIN}){letters})*(?:\++(?!\w))?"


_BEFORE_CLITIC = rf"(?:(?!{_CLITIC})\w)+"
_INNER_APOSTROPHE = rf"(?!{_CLITIC})['\u2019]"
_PATTERNS: dict[Style, str] = {
    "words": _UNBROKEN + "|" + _word(r"[-&'\u2019]", r"\w+"),
    "clitics": f"{_UNBROKEN}|{_CLITIC}|{_word(f'[-&]|{_INNER_APOSTROPHE}', _BEFORE_CLITIC)}",
    "hyphens": f"{_UNBROKEN}|{_CLITIC}|{_word(f'&|{_INNER_APOSTROPHE}', _BEFORE_CLITIC)}",
    "elisions": rf"{_UNBROKEN}|(?i:{_ELIDED})['\u2019](?=\w)|(?<=\w){_PRONOUN}|"
    + _word(rf"(?!{_PRONOUN})-|(?<=(?i:rendez))-|[&'\u2019]", r"\w+"),
    "punctuation": rf"\w+(?:{_INVISIBLE_JOIN}\w+)*",
}


@cache
def _token_pattern(style: Style) -> regex.Pattern[str]:
    # The first branch only spares plain words the others.
    return regex.compile(rf"[A-Za-z]++(?=[,;]|$)|{_PATTERNS[style]}|{_CHARACTER}")


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts. Places count characters of all the texts, end to end."""

    starts: Ints
    ends: Ints
    first_characters: Ints
    # What lies before each token, in the bits of `scanning.py`.
    gaps: Ints
    # Where each text starts, and where the last one ends.
    origins: Ints
    # Text i has the tokens from `bounds[i]` up to `bounds[i + 1]`.
    bounds: Ints
    # The texts as UTF-8, and the same places counted in bytes.
    data: Bytes
    byte_starts: Ints
    byte_ends: Ints
    byte_origins: Ints

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def words(self) -> pa.StringArray:
        return self.slices(self.byte_starts, self.byte_ends)

    def nested(self) -> pa.ListArray:
        """The words of each text."""
        return pa.ListArray.from_arrays(self.bounds, self.words)

    def slices(self, starts: Ints, ends: Ints, is_valid: Bools | None = None) -> pa.StringArray:
        """The text between each pair of bytes, or null where it is not valid."""
        offsets, joined = map(pa.py_buffer, scanning.joined_slices(self.data, starts, ends))
        bits = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
        return pa.StringArray.from_buffers(len(starts), offsets, joined, bits)


def tokenise(texts: pa.Array, style: Style, cuts: Ints | None = None) -> Tokens:
    """Everything but white space is in some token. No token runs across a place in `cuts`.

    A compiled pass flags the tokens of plain words. Only the other runs between spaces meet the
    style's pattern, and each distinct one does so once.
    """
    data, bounds = utf8_of(texts)
    data, bounds = data[bounds[0] : bounds[-1]], bounds - bounds[0]
    flags, others = np.zeros(len(data), np.uint8), np.empty(len(data) + len(bounds), np.uint8)
    classes = scanning.character_classes(marks_join=style != "punctuation")
    if size := scanning.mark_plain_runs(data, bounds, classes, flags, others):
        runs, pattern = others[: size - 1].tobytes().split(b" "), _token_pattern(style)
        flags_of = {run: _flags(pattern, run.decode()) for run in set(runs)}
        decided = b"".join(map(flags_of.__getitem__, runs))
        flags[flags == scanning.UNDECIDED] = np.frombuffer(decided, np.uint8)
    if cuts is not None:
        first_bytes = np.flatnonzero(data & 0xC0 != 0x80)
        places = first_bytes[cuts[cuts < len(first_bytes)]]
        flags[places[flags[places] == 0]] = scanning.TOKEN_START

    of_tokens = np.empty((6, np.count_nonzero(flags == scanning.TOKEN_START)), np.int32)
    of_texts = np.empty((2, len(bounds)), np.int32)
    scanning.collect_tokens(data, bounds, flags, of_tokens, of_texts)
    byte_starts, byte_ends, starts, ends, first_characters, gaps = of_tokens
    origins, first_tokens = of_texts
    in_bytes = data, byte_starts, byte_ends, bounds
    return Tokens(starts, ends, first_characters, gaps, origins, first_tokens, *in_bytes)


def _flags(pattern: regex.Pattern[str], run: str) -> bytes:
    """The flag of each byte of a run between spaces."""
    if run.isascii():
        return b"".join([_TOKEN.ljust(len(piece), b"\0") for piece in pattern.findall(run)])
    # The odd parts are the characters of scripts in which each is a token.
    return b"".join(
        (_GAP if piece in _NO_WIDTH else _TOKEN).ljust(len(piece.encode()), b"\0")
        for number, part in enumerate(_SYLLABLE.split(run))
        if part
        for piece in ([part] if number % 2 else pattern.findall(part))
    )


def detect_style(words: pa.Array, counts: Ints) -> Style | None:
    """The style of tokenised text with these word counts, or None if it shows too little."""

    def occurrences(pattern: str) -> int:
        return int(counts[np.array(pc.match_substring_regex(words, pattern), bool)].sum())

    lone_hyphens, joined = occurrences(r"^-$"), occurrences(r"[\pL\pN]-[\pL\pN]")
    split_clitics = occurrences(r"(?i)^(n['\x{2019}]t|['\x{2019}](s|ll|re|ve))$")
    whole_clitics = occurrences(r"(?i)\pL(n['\x{2019}]t|['\x{2019}](s|ll|re|ve))$")
    mixed = occurrences(r"[\pL\pN][^\pL\pN\pM_]|[^\pL\pN\pM_][\pL\pN]")
    elisions = occurrences(rf"(?i)^{_ELIDED}['\x{{2019}}]$")
    whole_elisions = occurrences(rf"(?i)^{_ELIDED}['\x{{2019}}]\pL")
    if elisions >= 20 and elisions > whole_elisions + split_clitics + whole_clitics:
        return "elisions"
    if lone_hyphens + joined + split_clitics + whole_clitics < 20:
        return None
    if mixed * 50 < lone_hyphens:
        return "punctuation"
    if whole_clitics > split_clitics:
        return "words"
    return "hyphens" if lone_hyphens > 2 * joined else "clitics"
