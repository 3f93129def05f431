"""Tokenisation styles. A frozen model needs text split the way its training data was."""

from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark._util.arrays import Ints, offsets_of, ranks_in_runs
from dat_spark.corpus.options import Style

ABBREVIATION = r"(?:Mrs?|Ms|Mme|Messrs|Dr|Prof|St|Jr|Sr|Capt|Col|Gen|Rev|Figs?|Inc|Ltd|Co|vs|al|cf)"

# The last white space in Unicode is U+3000.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])

_CLITIC = r"(?i:n['\u2019]t|['\u2019](?:s|d|m|ll|re|ve))\b"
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


def _word(joins: str, letters: str) -> str:
    return rf"{letters}(?:(?:{joins}|{_NUMBER_JOIN}){letters})*(?:\++(?!\w))?"


_BEFORE_CLITIC = rf"(?:(?!{_CLITIC})\w)+"
_INNER_APOSTROPHE = rf"(?!{_CLITIC})['\u2019]"
_PATTERNS: dict[Style, str] = {
    "words": _UNBROKEN + "|" + _word(r"[-&'\u2019]", r"\w+"),
    "clitics": f"{_UNBROKEN}|{_CLITIC}|{_word(f'[-&]|{_INNER_APOSTROPHE}', _BEFORE_CLITIC)}",
    "hyphens": f"{_UNBROKEN}|{_CLITIC}|{_word(f'&|{_INNER_APOSTROPHE}', _BEFORE_CLITIC)}",
    "punctuation": r"\w+",
}


@cache
def _token_pattern(style: Style) -> regex.Pattern[str]:
    # The first branch only spares plain words the others; \X keeps an emoji whole.
    return regex.compile(rf"[A-Za-z]++$|{_PATTERNS[style]}|\X")


class Text:
    """A long string that gives many slices at once."""

    def __init__(self, text: str) -> None:
        self._text, self._bytes = text, text.encode()
        is_first_byte = np.frombuffer(self._bytes + b" ", np.uint8) & 0xC0 != 0x80
        self._byte_offsets = np.flatnonzero(is_first_byte).astype(np.int32)

    def slices(self, starts: Ints, ends: Ints) -> pa.StringArray:
        """The text of spans that are in order and don't overlap."""
        if not len(starts):
            return pa.array([], pa.string())
        bounds = self._byte_offsets[np.column_stack([starts, ends]).ravel()]
        buffers = pa.py_buffer(bounds), pa.py_buffer(self._bytes)
        spans_and_gaps = pa.StringArray.from_buffers(len(bounds) - 1, *buffers)
        return spans_and_gaps.take(np.arange(0, len(bounds), 2))

    def token_spans(self, style: Style) -> tuple[Ints, Ints]:
        """Where each token starts and ends. Everything but white space is in some token."""
        characters = np.frombuffer(self._text.encode("utf-32-le"), np.uint32)
        is_space = _IS_SPACE[np.minimum(characters, len(_IS_SPACE) - 1)]
        edges = np.flatnonzero(np.diff(is_space, prepend=True, append=True))
        starts, ends = edges[::2], edges[1::2]
        # No token spans white space, so the pattern runs once for each distinct run between spaces.
        runs = self.slices(starts, ends).dictionary_encode()
        split = list(map(_token_pattern(style).findall, runs.dictionary.to_pylist()))
        sizes = np.fromiter(map(len, split), np.int64, len(split))
        lengths = np.fromiter(map(len, chain.from_iterable(split)), np.int64)
        passed, firsts = offsets_of(lengths), offsets_of(sizes)
        ids = runs.indices.to_numpy()
        owners = np.repeat(np.arange(len(ids)), sizes[ids])
        first_pieces = firsts[ids[owners]]
        pieces = first_pieces + ranks_in_runs(owners)
        token_starts = starts[owners] + passed[pieces] - passed[first_pieces]
        return token_starts, token_starts + lengths[pieces]


def detect_style(words: pa.Array, counts: Ints) -> Style | None:
    """The style of tokenised text with these word counts, or None if it shows too little."""

    def occurrences(pattern: str) -> int:
        return int(counts[np.array(pc.match_substring_regex(words, pattern), bool)].sum())

    lone_hyphens, joined = occurrences(r"^-$"), occurrences(r"[\pL\pN]-[\pL\pN]")
    split_clitics = occurrences(r"(?i)^(n['\x{2019}]t|['\x{2019}](s|ll|re|ve))$")
    whole_clitics = occurrences(r"(?i)\pL(n['\x{2019}]t|['\x{2019}](s|ll|re|ve))$")
    mixed = occurrences(r"[\pL\pN][^\pL\pN\pM_]|[^\pL\pN\pM_][\pL\pN]")
    if lone_hyphens + joined + split_clitics + whole_clitics < 20:
        return None
    if mixed * 50 < lone_hyphens:
        return "punctuation"
    if whole_clitics > split_clitics:
        return "words"
    return "hyphens" if lone_hyphens > 2 * joined else "clitics"
