"""The tokeniser's two passes over UTF-8 bytes."""

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dat_spark._util.arrays import Ints
from dat_spark._util.jit import jit, jit_leaf

Bytes = NDArray[np.uint8]

# What a byte is to the token around it. Any other byte continues a token.
TOKEN_START, _WHITE_SPACE = 1, 2
# The bits that describe the gap before a token.
SPACE, LINE_END, CRLF, PARAGRAPH_END = 1, 2, 4, 8

# A mark is a token in every style. A joining mark is one only before a space or a mark.
_OTHER, _LETTER, _SPACE, _MARK, _JOINING_MARK = range(5)
_LONGEST_ABBREVIATION = 6


@cache
def character_classes() -> Bytes:
    """Up to U+3000, the last white space. One more entry stands for all later characters."""
    classes = np.zeros(0x3002, np.uint8)
    cased = [code for code in range(0x530) if unicodedata.category(chr(code)) in ("Lu", "Ll")]
    classes[[*cased, ord("_")]] = _LETTER
    classes[[code for code in range(0x3001) if chr(code).isspace()]] = _SPACE
    classes[list(map(ord, ',;:*()[]{}"\xab\xbb\u2013\u2014\u2018\u201c\u201d\u201e'))] = _MARK
    classes[list(map(ord, ".!?-'\u2019"))] = _JOINING_MARK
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
def mark_plain_runs(data: Bytes, bounds: Ints, classes: Bytes, flags: Bytes, others: Ints) -> int:
    """Flag white space, and the tokens of runs between spaces that all styles split alike.

    Those are letters among marks, and nine tenths of prose. `others` is filled with the start and
    end of each other run, and the count of these numbers is returned.
    """
    count = 0
    for text in range(len(bounds) - 1):
        place, end = bounds[text], bounds[text + 1]
        run = word = place
        before, is_plain, has_stop = _SPACE, True, False
        while place <= end:
            code, size = _decoded(data, place) if place < end else (32, 1)
            kind = classes[min(code, len(classes) - 1)]
            if kind == _LETTER and before == _LETTER:
                place += size
                continue
            if kind == _SPACE:
                if not is_plain:
                    flags[run:place] = 0
                    others[count], others[count + 1] = run, place
                    count += 2
                if place < end:
                    flags[place] = _WHITE_SPACE
                run, is_plain, has_stop = place + size, True, False
            else:
                flags[place] = TOKEN_START
                if kind == _OTHER or (before == _JOINING_MARK and kind != _MARK):
                    is_plain = False
                elif kind == _LETTER:
                    word, is_plain = place, is_plain and not has_stop
                elif code == 46:
                    has_stop = True
                    is_capital = before == _LETTER and data[word] <= 90
                    if place - word == 2 or (is_capital and place - word <= _LONGEST_ABBREVIATION):
                        is_plain = False
            before = kind
            place += size
    return count


@jit
def collect_tokens(
    data: Bytes, bounds: Ints, flags: Bytes, joined: Bytes, tokens: Ints, origins: Ints
) -> None:
    """Copy the tokens' bytes end to end into `joined`, and fill a column of `tokens` for each.

    Its rows are the token's first byte in `joined` and in `data`, its start and end in characters,
    its first character and its gap. `origins` gets the character at which each text starts.
    """
    token, size_so_far, character = -1, 0, 0
    for text in range(len(bounds) - 1):
        origins[text] = character
        place, gap = bounds[text], SPACE | LINE_END | PARAGRAPH_END
        line_feeds = returns = 0
        while place < bounds[text + 1]:
            code, size = _decoded(data, place)
            if flags[place] == _WHITE_SPACE:
                line_feeds += code == 10
                returns += code == 13
                gap |= SPACE | (LINE_END if code == 0x2028 else 0)
                gap |= PARAGRAPH_END if code == 0x2029 else 0
            else:
                if flags[place] == TOKEN_START:
                    if line_feeds or returns:
                        gap |= LINE_END | (CRLF if line_feeds and returns else 0)
                        gap |= PARAGRAPH_END if max(line_feeds, returns) > 1 else 0
                    token += 1
                    tokens[0, token], tokens[1, token] = size_so_far, place
                    tokens[2, token], tokens[4, token], tokens[5, token] = character, code, gap
                    gap = line_feeds = returns = 0
                for byte in range(place, min(place + size, len(data))):
                    joined[size_so_far] = data[byte]
                    size_so_far += 1
                tokens[3, token] = character + 1
            place += size
            character += 1
    origins[-1], tokens[0, token + 1] = character, size_so_far
