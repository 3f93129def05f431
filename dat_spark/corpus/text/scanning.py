"""The tokeniser's passes over UTF-8 bytes."""

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dat_spark._util.arrays import Ints
from dat_spark._util.jit import jit, jit_leaf

Bytes = NDArray[np.uint8]

# What a byte is to the token around it. Any other byte continues a token.
TOKEN_START, WHITE_SPACE, UNDECIDED = 1, 2, 3
# The bits that describe the gap before a token.
SPACE, LINE_END, CRLF, PARAGRAPH_END = 1, 2, 4, 8

# A mark is a token in every style. The later kinds may join the letters after them, and each of
# the last three is one token with its repeats.
_OTHER, _LETTER, _SPACE, _MARK, _APOSTROPHE, _PERIOD, _HYPHEN, _EXCLAMATION = range(8)
_LONGEST_ABBREVIATION = 6
_SPACE_BYTE = ord(" ")


@cache
def character_classes(marks_join: bool) -> Bytes:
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
def mark_plain_runs(data: Bytes, bounds: Ints, classes: Bytes, flags: Bytes, others: Bytes) -> int:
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
                        flags[byte], others[count] = UNDECIDED, data[byte]
                        count += 1
                    others[count] = _SPACE_BYTE
                    count += 1
                if place < end:
                    flags[place] = WHITE_SPACE
                run, is_plain, has_stop = place + size, True, False
            elif kind == _LETTER:
                if before != _LETTER:
                    flags[place], word = TOKEN_START, place
                    is_plain = is_plain and not has_stop and (before < _APOSTROPHE or is_repeated)
                while place + size < end and 97 <= data[place + size] <= 122:
                    size += 1
            else:
                is_repeated = kind == before and kind > _APOSTROPHE
                flags[place] = 0 if is_repeated else TOKEN_START
                is_plain = is_plain and kind != _OTHER
                if kind == _PERIOD:
                    has_stop, length = True, place - word if before == _LETTER else 0
                    if length == 2 or (0 < length <= _LONGEST_ABBREVIATION and data[word] <= 90):
                        is_plain = False
            before = kind
            place += size
    return count


@jit
def collect_tokens(data: Bytes, bounds: Ints, flags: Bytes, tokens: Ints, texts: Ints) -> None:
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
            if flags[place] == WHITE_SPACE:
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
def joined_slices(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Bytes]:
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
def spaced_tokens(data: Bytes, starts: Ints, ends: Ints, chosen: Ints, most_bytes: int) -> Bytes:
    """The first bytes of each chosen token, and a space. A number out of range gives the space."""
    spaced, size = np.empty(len(chosen) * (most_bytes + 1), np.uint8), 0
    for token in chosen:
        if 0 <= token < len(starts):
            for place in range(starts[token], min(ends[token], starts[token] + most_bytes)):
                spaced[size] = data[place]
                size += 1
        spaced[size] = _SPACE_BYTE
        size += 1
    return spaced[:size]
