"""Where sentences start in tokenised raw text. The language need not be known."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import regex

from dat_spark._util.arrays import Bools, Ints
from dat_spark._util.jit import jit
from dat_spark.corpus.text.scanning import CRLF, LINE_END, PARAGRAPH_END, Bytes, spaced_tokens
from dat_spark.corpus.text.tokeniser import ABBREVIATION, HYPHENS, Tokens

# A quote that opens in English closes in German. After a wide stop there is no space.
_STOP, _WIDE_STOP, _CLOSER, _EITHER_QUOTE = 1, 2, 3, 4
_CHARACTERS = {
    _STOP: r"[\p{Sentence_Terminal}\u2026\u037e\u0f0d\u0f0e]",
    _WIDE_STOP: r"[\u3002\uff01\uff1f\uff61]",
    _CLOSER: r"[\"'_\p{Pe}\p{Pf}\u200b\u200e\u200f\u2060\ufeff]",
    _EITHER_QUOTE: r"\p{Pi}",
}
_FRENCH_CLOSER = ord("\xbb")
_MOST_CLOSERS, _MATCHED_CHARACTERS = 3, 40
# The lengths, in characters, of the full lines of hard-wrapped prose.
_WRAPPED_LINE = (50, 100)
_RUNNING_SHARE, _FEWEST_RUNNING = 0.4, 3

# Short forms that stand before what they belong to, so that their stop ends no sentence.
_NEVER_LAST = (
    rf"\p{{Lu}}|{ABBREVIATION}|Sens?|Gov|Reps?|Pres|Hon|Amb|Atty|Asst|Assoc|Supt|Insp|Det|Msgr"
    r"|Lt|Lieut|Sgt|Cpl|Pvt|Maj|Adm|Brig|Cmdr|Mt|Ft|Ste|Fr|Drs|Mlles?|Mmes|MM|Sra|Srta|Dra|Sig|Dott"
    r"|Hrn?|Hl|Dipl|Ing|Nr|Mio|Mrd|Tsd|approx|viz|[Bb]zw|[Cc]a|[Vv]gl|evtl|ggf|inkl|zzgl|bspw|sog"
    r"|geb|gest|ehem|engl|frz|dt|lat"
)
_BEFORE_A_NUMBER = (
    r"(?i)Jan|Feb|Febr|Mar|Apr|Jun|Jul|Aug|Sept?|O[ck]t|Nov|De[cz]|janv|févr|déc"
    r"|nos?|núm|vols?|pp?|pg|pág|ch|chap|eqs?|refs?|tel|ext|est|abs|abb|bd|kap|rd"
    r"|(?-i:Art|Sec|Tab|Op|figs?)"
)
# German writes an ordinal as `4.`, and the noun after it with a capital.
_ORDINAL = r"\d{1,3}|[IVX]{2,5}"
_BEFORE_AN_ORDINAL = (
    r"(?i)d(er|ie|as|es|em|en)|[ai]m|vom|zu[mr]|beim|ins|als|(ein|sein|ihr|unser|dies|jed)e[mnrs]?"
    r"|sein|ihr"
)
_AFTER_AN_ORDINAL = (
    r"Januar|Jänner|Februar|März|April|Mai|Ju[nl]i|August|September|Oktober|November|Dezember"
    r"|Jahrhunderts?|Jahrtausends?|Jh"
)


def sentence_starts(tokens: Tokens, is_cased: Bools, wrapped: bool) -> Bools:
    """Whether a sentence starts at each token. `is_cased` says if each text has capitals.

    A line end also ends the sentence unless the sentence plainly goes on, or the text may be
    `wrapped` and the line is full.
    """
    starts: Bools = tokens.gaps & PARAGRAPH_END != 0
    for places in (_after_stops(tokens), _line_starts(tokens, is_cased, wrapped)):
        if len(places):
            texts = tokens.bounds.searchsorted(places, "right") - 1
            goes_on = is_cased[texts] & _are(tokens, places, r"\p{Ll}+|[,;]")
            starts[places[~goes_on]] = True
    return starts


@cache
def _matcher(pattern: str) -> Callable[[bytes], bool]:
    """Batch after batch has the same words."""
    compiled = regex.compile(pattern)

    @lru_cache(1 << 15)
    def matches(word: bytes) -> bool:
        return compiled.fullmatch(word.decode(errors="ignore")[:_MATCHED_CHARACTERS]) is not None

    return matches


@cache
def _character_kinds() -> Bytes:
    kinds, characters = np.zeros(1 << 16, np.uint8), "".join(map(chr, range(1 << 16)))
    for kind, pattern in _CHARACTERS.items():
        kinds[list(map(ord, regex.findall(pattern, characters)))] = kind
    return kinds


def _are(tokens: Tokens, places: Ints, pattern: str) -> Bools:
    """Whether the token at each place is the pattern. Past either end, none is."""
    most_bytes = 4 * _MATCHED_CHARACTERS
    spaced = spaced_tokens(tokens.data, tokens.byte_starts, tokens.byte_ends, places, most_bytes)
    return np.fromiter(map(_matcher(pattern), spaced.tobytes().split(b" ")), bool, len(places))


def _narrowed(chosen: Bools, tokens: Tokens, places: Ints, pattern: str) -> Bools:
    """`chosen & _are(...)`, which looks only at the chosen tokens."""
    found = chosen.copy()
    found[chosen] = _are(tokens, places[chosen], pattern)
    return found


def _after_stops(tokens: Tokens) -> Ints:
    """The tokens that follow a stop and its closing quotes and brackets."""
    kinds = _character_kinds().take(tokens.first_characters, mode="clip")
    (stops,) = ((kinds[:-1] == _STOP) | (kinds[:-1] == _WIDE_STOP)).nonzero()
    if not len(stops):
        return np.asarray(stops)
    stops = stops[~_end_short_forms(tokens, stops)]
    lengths = tokens.ends - tokens.starts
    return _past_closers(stops, kinds, tokens.first_characters, lengths, tokens.gaps)


@jit
def _past_closers(stops: Ints, kinds: Bytes, characters: Ints, lengths: Ints, gaps: Ints) -> Ints:
    starts, last = [], len(kinds) - 1
    for stop in stops:
        place, is_wide = stop + 1, kinds[stop] == _WIDE_STOP
        while place < last and place <= stop + _MOST_CLOSERS and lengths[place] == 1:
            closes = kinds[place] == _CLOSER or (kinds[place] == _EITHER_QUOTE and not is_wide)
            # French leaves a space on both sides of its closing quote.
            is_french = characters[place] == _FRENCH_CLOSER and gaps[place + 1]
            if not closes or (gaps[place] and not is_french):
                break
            place += 1
        is_last_closer = place == last and kinds[place] >= _CLOSER
        if not is_last_closer and (gaps[place] or (is_wide and kinds[place] != _WIDE_STOP)):
            starts.append(place)
    return np.array(starts, np.int64)


def _end_short_forms(tokens: Tokens, stops: Ints) -> Bools:
    """Whether each stop belongs to an abbreviation or an ordinal number."""
    is_period = tokens.first_characters[stops] == ord(".")
    is_period &= tokens.ends[stops] - tokens.starts[stops] == 1
    # Few stops come after these, so the costlier tests are left to those few.
    short = rf"{_NEVER_LAST}|\p{{Ll}}|{_ORDINAL}|(?:{_BEFORE_A_NUMBER})"
    found = _narrowed(is_period, tokens, stops - 1, short)
    if not len(word := stops[found] - 1):
        return found
    # A small letter by itself, as in `z. B.`, `u. a.`, `v. Chr.` or `d. 1332`.
    is_letter = _are(tokens, word, r"\p{Ll}") & (
        (_are(tokens, word + 2, r"\pL") & _are(tokens, word + 3, r"\."))
        | (_are(tokens, word - 1, r"\.") & (tokens.gaps[word] != 0))
        | _are(tokens, word + 2, r"Chr|\d{3,4}")
    )
    is_letter |= _are(tokens, word, "v")
    is_reference = _are(tokens, word, _BEFORE_A_NUMBER) & _are(tokens, word + 2, r"\d.*")
    is_ordinal = _are(tokens, word - 1, _BEFORE_AN_ORDINAL) & ~_are(tokens, word - 2, "[Ii]")
    is_ordinal |= _are(tokens, word + 2, _AFTER_AN_ORDINAL)
    # The number of an item or a heading.
    is_ordinal |= (tokens.gaps[word] & LINE_END != 0) & _starts_a_clause(tokens, word)
    is_short = is_letter | is_reference | (is_ordinal & _are(tokens, word, _ORDINAL))
    found[found] = _are(tokens, word, _NEVER_LAST) | (is_short & (tokens.gaps[word + 1] == 0))
    return found


def _starts_a_clause(tokens: Tokens, places: Ints) -> Bools:
    is_first = tokens.gaps[places] & PARAGRAPH_END != 0
    return np.asarray(is_first | _are(tokens, places - 1, "[.:!?]"))


def _line_starts(tokens: Tokens, is_cased: Bools, wrapped: bool) -> Ints:
    """Those at which a sentence may start."""
    (places,) = (tokens.gaps & LINE_END).nonzero()
    is_inner = tokens.gaps[places] & PARAGRAPH_END == 0
    if not np.count_nonzero(is_inner):
        return places[:0]
    texts = tokens.bounds.searchsorted(places, "right") - 1
    # A text is hard-wrapped, at whatever width, if many of its lines go on in small letters.
    goes_on = _narrowed(is_inner, tokens, places, r"\p{Ll}.*")
    goes_on &= ~_narrowed(goes_on, tokens, places - 1, r"[.!?:]+")
    running, lines = (np.bincount(texts, flags, len(is_cased)) for flags in (goes_on, is_inner))
    is_joined = (is_cased & (running >= np.maximum(_RUNNING_SHARE * lines, _FEWEST_RUNNING)))[texts]
    is_broken = is_inner & (tokens.gaps[places - 1] == 0)
    for shift, pattern in ((-1, f"[{HYPHENS}]"), (-2, r".*\pL"), (0, r"\pL.*")):
        is_broken = _narrowed(is_broken, tokens, places + shift, pattern)
    is_joined |= is_broken
    if wrapped:
        widths = np.diff(tokens.starts[places], prepend=0) - (tokens.gaps[places] & CRLF != 0)
        is_joined |= (widths >= _WRAPPED_LINE[0]) & (widths <= _WRAPPED_LINE[1])
    return np.asarray(places[is_inner & ~is_joined])
