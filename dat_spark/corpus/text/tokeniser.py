"""Tokenisation styles. A frozen model needs text split the way its training data was."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark._util.arrays import Bools, Ints, offsets_of, ranks_in_runs, utf8_of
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

    words: pa.StringArray
    starts: Ints
    ends: Ints
    first_characters: Ints
    # What lies before each token, in the bits of `scanning.py`.
    gaps: Ints
    # Where each text starts, and where the last one ends.
    origins: Ints
    _data: Bytes
    _byte_origins: Ints
    _first_bytes: Ints

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def bounds(self) -> Ints:
        """Text i has the tokens from `bounds[i]` up to `bounds[i + 1]`."""
        return np.searchsorted(self.starts, self.origins).astype(np.int32)

    def nested(self) -> pa.ListArray:
        """The words of each text."""
        return pa.ListArray.from_arrays(self.bounds, self.words)

    def sentence_texts(self, bounds: Ints, texts: Ints) -> tuple[pa.Array, pa.Array, pa.Array]:
        """For runs of tokens in these texts: `text`, `space_before` and `space_after`."""
        lasts = bounds[1:] - 1
        starts = self._first_bytes[bounds[:-1]]
        ends = self._first_bytes[lasts] + pc.binary_length(self.words.take(lasts)).to_numpy()
        earlier_ends = np.maximum(np.append(0, ends)[:-1], self._byte_origins[texts])
        is_last = np.diff(texts, append=-1) != 0
        final_ends = np.where(is_last, self._byte_origins[texts + 1], ends)
        text, before, after = (
            _slices(self._data, np.column_stack(edges).ravel())
            for edges in ((starts, ends), (earlier_ends, starts), (ends, final_ends))
        )
        return text, before, pc.if_else(is_last, after, None)


def tokenise(texts: pa.Array, style: Style, cuts: Ints | None = None) -> Tokens:
    """Everything but white space is in some token. No token runs across a place in `cuts`."""
    data, bounds = utf8_of(texts)
    data, bounds = data[bounds[0] : bounds[-1]], bounds - bounds[0]
    flags = np.zeros(len(data), np.uint8)
    others = np.empty(len(data) + len(bounds), np.int32)
    classes = scanning.character_classes(marks_join=style != "punctuation")
    count = scanning.mark_plain_runs(data, bounds, classes, flags, others)
    starts, is_invisible = _token_starts(data, others[:count], style)
    flags[starts] = np.where(is_invisible, scanning.WHITE_SPACE, scanning.TOKEN_START)
    if cuts is not None:
        first_bytes = np.flatnonzero(data & 0xC0 != 0x80)
        places = first_bytes[cuts[cuts < len(first_bytes)]]
        flags[places[flags[places] == 0]] = scanning.TOKEN_START

    count = int(np.count_nonzero(flags == scanning.TOKEN_START))
    joined, columns = np.empty(len(data), np.uint8), np.empty((6, count + 1), np.int32)
    origins = np.empty(len(bounds), np.int32)
    scanning.collect_tokens(data, bounds, flags, joined, columns, origins)
    words = pa.StringArray.from_buffers(count, pa.py_buffer(columns[0]), pa.py_buffer(joined))
    first_bytes, starts, ends, first_characters, gaps = columns[1:, :count]
    return Tokens(words, starts, ends, first_characters, gaps, origins, data, bounds, first_bytes)


def _token_starts(data: Bytes, edges: Ints, style: Style) -> tuple[Ints, Bools]:
    """The first byte of each piece of some runs, and whether it is a character with no width.

    Each distinct run is split once.
    """
    runs = _slices(data, edges).dictionary_encode()
    split = list(map(partial(_pieces, _token_pattern(style)), runs.dictionary.to_pylist()))
    sizes = np.fromiter(map(len, split), np.int64, len(split))
    lengths = np.fromiter(map(len, map(str.encode, chain.from_iterable(split))), np.int64)
    passed, firsts = offsets_of(lengths), offsets_of(sizes)
    ids = runs.indices.to_numpy()
    owners = np.repeat(np.arange(len(ids)), sizes[ids])
    first_tokens = firsts[ids[owners]]
    pieces = first_tokens + ranks_in_runs(owners)
    is_invisible = np.fromiter(map(_NO_WIDTH.__contains__, chain.from_iterable(split)), bool)
    return edges[::2][owners] + passed[pieces] - passed[first_tokens], is_invisible[pieces]


def _pieces(pattern: regex.Pattern[str], run: str) -> list[str]:
    if run.isascii():
        return pattern.findall(run)
    # The odd parts are the characters of scripts in which each is a token.
    parts = _SYLLABLE.split(run)
    return [p for n, part in enumerate(parts) for p in ([part] if n % 2 else pattern.findall(part))]


def _slices(data: Bytes, edges: Ints) -> pa.StringArray:
    """`edges` has the start and the end of each slice, in ascending order."""
    if not len(edges):
        return pa.array([], pa.string())
    buffers = pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(data)
    slices_and_gaps = pa.StringArray.from_buffers(len(edges) - 1, *buffers)
    return slices_and_gaps.take(np.arange(0, len(edges), 2))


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
