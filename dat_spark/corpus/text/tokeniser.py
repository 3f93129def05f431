"""Split text into tokens, in the style of the data that a frozen model was trained on."""

import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from numpy.typing import NDArray

from dat_spark._util.arrays import Bools, Ints, utf8_of
from dat_spark._util.jit import jit, jit_leaf
from dat_spark.corpus.options import Style

# A character of these is about a syllable or more, so it can be a token by itself.
_SYLLABIC = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc]"
# A letter of any such script. A mark belongs to the letter before it.
UNSPACED = regex.compile(rf"(?!\pM)(?:{_SYLLABIC}|[\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}])")

# These keep their stop. `_mark_plain_runs` expects two letters, or a capital and at most six.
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
_SYLLABLE = regex.compile(rf"({_SYLLABIC}\pM*)")
# Outside a word, these count as white space.
_NO_WIDTH = frozenset("\u200b\u200e\u200f\u2060\ufeff")

Bytes = NDArray[np.uint8]

# What a byte is to the token around it. Any other byte continues a token.
_TOKEN_START, _WHITE_SPACE, _UNDECIDED = 1, 2, 3
_TOKEN, _GAP = bytes([_TOKEN_START]), bytes([_WHITE_SPACE])
# The bits that describe the gap before a token.
SPACE, LINE_END, CRLF, PARAGRAPH_END = 1, 2, 4, 8

# A mark is a token in every style. The later kinds may join the letters after them, and each of
# the last three is one token with its repeats.
_OTHER, _LETTER, _SPACE, _MARK, _APOSTROPHE, _PERIOD, _HYPHEN, _EXCLAMATION = range(8)
_LONGEST_ABBREVIATION = 6
_SPACE_BYTE = ord(" ")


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
    # What lies before each token, in the bits `SPACE` to `PARAGRAPH_END`.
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

    def spaced(self, chosen: Ints, most_bytes: int) -> bytes:
        """The first bytes of each chosen token, and a space. One out of range gives the space."""
        starts, ends = self.byte_starts, self.byte_ends
        return _spaced_tokens(self.data, starts, ends, chosen, most_bytes).tobytes()

    def slices(self, starts: Ints, ends: Ints, is_valid: Bools | None = None) -> pa.StringArray:
        """The text between each pair of bytes, or null where it is not valid."""
        offsets, joined = map(pa.py_buffer, _joined_slices(self.data, starts, ends))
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
    classes = _character_classes(marks_join=style != "punctuation")
    if size := _mark_plain_runs(data, bounds, classes, flags, others):
        runs, pattern = others[: size - 1].tobytes().split(b" "), _token_pattern(style)
        flags_of = {run: _flags(pattern, run.decode()) for run in set(runs)}
        decided = b"".join(map(flags_of.__getitem__, runs))
        flags[flags == _UNDECIDED] = np.frombuffer(decided, np.uint8)
    if cuts is not None:
        first_bytes = np.flatnonzero(data & 0xC0 != 0x80)
        places = first_bytes[cuts[cuts < len(first_bytes)]]
        flags[places[flags[places] == 0]] = _TOKEN_START

    of_tokens = np.empty((6, np.count_nonzero(flags == _TOKEN_START)), np.int32)
    of_texts = np.empty((2, len(bounds)), np.int32)
    _collect_tokens(data, bounds, flags, of_tokens, of_texts)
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


@cache
def _character_classes(marks_join: bool) -> Bytes:
    """Up to U+3000, the last white space. One more entry stands for all later characters."""
    classes = np.zeros(0x3002, np.uint8)
    cased = [code for code in range(0x530) if unicodedata.category(chr(code)) in ("Lu", "Ll")]
    classes[[*cased, ord("_")]] = _LETTER
    classes[[code for code in range(0x3001) if chr(code).isspace()]] = _SPACE
    classes[list(map(ord, ',;:*()[]{}"\xab\xbb\u2013\u2014\u2018\u201c\u201d\u201e'))] = _MARK
    for kind, marks in enumerate(("'\u2019", ".", "-", "!?"), _APOSTROPHE):
        classes[list(map(ord, marks))] = kind if marks_join else _MARK
    return classes


@jit_leaf
def _decoded(data: Bytes, place: int) -> tuple[int, int]:
    """The character that starts at a byte, and its length in bytes."""
    code = np.int64(data[place])
    if code < 0x80:
        return int(code), 1
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0xFF >> (size + 1)
    for following in range(place + 1, min(place + size, len(data))):
        code = code << 6 | np.int64(data[following] & 0x3F)
    return int(code), size


@jit
def _mark_plain_runs(data: Bytes, bounds: Ints, classes: Bytes, flags: Bytes, others: Bytes) -> int:
    """Flag white space, and the tokens of runs between spaces that need no pattern.

    Those are letters among marks, as most prose is. Any other run is flagged as undecided, and
    copied to `others` with a space after it. The number of bytes copied is returned.
    """
    count = 0
    for text in range(len(bounds) - 1):
        place, end = bounds[text], bounds[text + 1]
        run = word = place
        before, is_plain, has_stop, is_repeated = _SPACE, True, False, False
        while place <= end:
            code, size = _decoded(data, place) if place < end else (_SPACE_BYTE, 1)
            kind = classes[min(code, len(classes) - 1)]
            if kind == _SPACE:
                if not is_plain:
                    for byte in range(run, place):
                        flags[byte], others[count] = _UNDECIDED, data[byte]
                        count += 1
                    others[count] = _SPACE_BYTE
                    count += 1
                if place < end:
                    flags[place] = _WHITE_SPACE
                run, is_plain, has_stop = place + size, True, False
            elif kind == _LETTER:
                if before != _LETTER:
                    flags[place], word = _TOKEN_START, place
                    is_plain = is_plain and not has_stop and (before < _APOSTROPHE or is_repeated)
                while place + size < end and 97 <= data[place + size] <= 122:
                    size += 1
            else:
                is_repeated = kind == before and kind > _APOSTROPHE
                flags[place] = 0 if is_repeated else _TOKEN_START
                is_plain = is_plain and kind != _OTHER
                if kind == _PERIOD:
                    has_stop, length = True, place - word if before == _LETTER else 0
                    if length == 2 or (0 < length <= _LONGEST_ABBREVIATION and data[word] <= 90):
                        is_plain = False
            before = kind
            place += size
    return count


@jit
def _collect_tokens(data: Bytes, bounds: Ints, flags: Bytes, tokens: Ints, texts: Ints) -> None:
    """Fill a column of `tokens` for each token, and one of `texts` for each text and for their end.

    The rows of `tokens` are the start and end in bytes, the start and end in characters, the first
    character and the gap. The rows of `texts` are the first character's and first token's number.
    """
    token = character = 0
    for text in range(len(bounds) - 1):
        texts[0, text], texts[1, text] = character, token
        place, gap = bounds[text], SPACE | LINE_END | PARAGRAPH_END
        line_feeds = returns = 0
        while place < bounds[text + 1]:
            code, size = _decoded(data, place)
            if flags[place] == _WHITE_SPACE:
                line_feeds += code == 10
                returns += code == 13
                gap |= SPACE | (LINE_END if code == 0x2028 else 0)
                gap |= PARAGRAPH_END if code == 0x2029 else 0
                character += 1
                place += size
                continue
            if line_feeds or returns:
                gap |= LINE_END | (CRLF if line_feeds and returns else 0)
                gap |= PARAGRAPH_END if max(line_feeds, returns) > 1 else 0
            tokens[0, token], tokens[2, token] = place, character
            tokens[4, token], tokens[5, token] = code, gap
            gap = line_feeds = returns = 0
            place, character = place + size, character + 1
            while place < bounds[text + 1] and not flags[place]:
                character += data[place] & 0xC0 != 0x80
                place += 1
            tokens[1, token], tokens[3, token] = place, character
            token += 1
    texts[0, -1], texts[1, -1] = character, token


@jit
def _joined_slices(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Bytes]:
    """The offsets and the bytes of an Arrow array that holds these slices."""
    offsets = np.zeros(len(starts) + 1, np.int32)
    for index in range(len(starts)):
        offsets[index + 1] = offsets[index] + ends[index] - starts[index]
    joined = np.empty(offsets[-1], np.uint8)
    for index in range(len(starts)):
        # Unsigned places spare Numba a test for a negative index at each byte.
        source, target = np.uint32(starts[index]), np.uint32(offsets[index])
        for step in range(np.uint32(ends[index] - starts[index])):
            joined[target + step] = data[source + step]
    return offsets, joined


@jit
def _spaced_tokens(data: Bytes, starts: Ints, ends: Ints, chosen: Ints, most_bytes: int) -> Bytes:
    spaced, size = np.empty(len(chosen) * (most_bytes + 1), np.uint8), 0
    for token in chosen:
        if 0 <= token < len(starts):
            for place in range(starts[token], min(ends[token], starts[token] + most_bytes)):
                spaced[size] = data[place]
                size += 1
        spaced[size] = _SPACE_BYTE
        size += 1
    return spaced[:size]
