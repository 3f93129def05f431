"""What a word looks like, as 64-bit keys. Stored models hold these keys, so they never change."""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dat_spark._util.arrays import Ints, utf8_of
from dat_spark._util.hash_table import mix
from dat_spark._util.jit import jit, jit_leaf

# The columns of `forms_of`. For "IL-2Rs": il-2rs, il0rs, A-0Aa, AA-0Aa, the flags below, and 6.
LOWER, SKELETON, OUTLINE, SHAPE, FLAGS, LENGTH = range(6)
_SUFFIX_SIZES, _PREFIX_SIZES = (1, 2, 3, 4, 5), (2, 3, 4)
AFFIXES = slice(6, 6 + len(_SUFFIX_SIZES) + len(_PREFIX_SIZES))
_COLUMNS = AFFIXES.stop

STARTS_UPPER, LATER_UPPER, HAS_DIGIT, HAS_LOWER = 1, 2, 4, 8

_UPPER, _SMALL, _DIGIT, _CASELESS = map(ord, "Aa0x")
_KINDS = {"Lu": _UPPER, "Lt": _UPPER, "Ll": _SMALL, "Nd": _DIGIT}
_KINDS |= dict.fromkeys(["Lo", "Lm", "Mn", "Mc"], _CASELESS)
_LONGEST = 12


def forms_of(words: pa.Array) -> Ints:
    """A row of keys for each word."""
    return _forms(*utf8_of(words), _characters())


@cache
def _characters() -> Ints:
    """Each character's lower case, that without accents, and its mark in a shape."""
    letters = [chr(code) for code in range(1 << 16)]
    lower = [letter.lower()[0] for letter in letters]
    bare = [unicodedata.normalize("NFD", letter)[0] for letter in lower]
    kinds = [_KINDS.get(unicodedata.category(letter), ord(letter)) for letter in letters]
    return np.column_stack([list(map(ord, lower)), list(map(ord, bare)), kinds]).astype(np.int32)


@jit_leaf
def _decode(text: NDArray[np.uint8], start: int, end: int, codes: Ints) -> int:
    """Put the code points of some UTF-8 into `codes`, and return their number."""
    size = 0
    for place in range(start, end):
        byte = np.int64(text[place])
        if byte & 0xC0 == 0x80 and size:
            codes[size - 1] = codes[size - 1] << 6 | byte & 0x3F
        else:
            codes[size] = byte & (0x7F if byte < 0x80 else 0x1F if byte < 0xE0 else 0x0F)
            size += 1
    return size


@jit
def _forms(text: NDArray[np.uint8], offsets: Ints, characters: Ints) -> Ints:
    forms = np.zeros((len(offsets) - 1, _COLUMNS), np.int64)
    codes = np.empty(len(text), np.int64)
    for word in range(len(forms)):
        size = _decode(text, offsets[word], offsets[word + 1], codes)
        whole = skeleton = outline = shape = flags = run = 0
        last_kind = last_bare = -1
        for place in range(size):
            lower = bare = codes[place]
            kind = 1  # Whatever lies beyond the table, which is mostly emoji.
            if lower < len(characters):
                lower, bare, kind = characters[lower, 0], characters[lower, 1], characters[lower, 2]
            codes[place], whole = lower, mix(whole, lower)
            run = run + 1 if kind == last_kind else 1
            if run == 1:
                outline = mix(outline, kind)
            if run <= 2:
                shape = mix(shape, kind)
            if kind == _UPPER:
                flags |= LATER_UPPER if place else STARTS_UPPER
            elif kind == _SMALL:
                flags |= HAS_LOWER
            elif kind == _DIGIT:
                flags, bare = flags | HAS_DIGIT, kind
            if bare != last_bare and (size == 1 or kind in (_UPPER, _SMALL, _DIGIT, _CASELESS)):
                skeleton, last_bare = mix(skeleton, bare), bare
            last_kind = kind
        forms[word, LOWER], forms[word, SKELETON] = whole, ~skeleton
        forms[word, OUTLINE], forms[word, SHAPE] = outline, shape
        forms[word, FLAGS], forms[word, LENGTH] = flags, min(size, _LONGEST)
        suffix, prefix = 0, mix(0, codes[0]) if size else 0
        for column, length in enumerate(_SUFFIX_SIZES):
            if length < size:
                forms[word, LENGTH + 1 + column] = suffix = mix(suffix, codes[size - length])
        for column, length in enumerate(_PREFIX_SIZES):
            if length < size:
                prefix = mix(prefix, codes[length - 1])
                forms[word, LENGTH + 1 + len(_SUFFIX_SIZES) + column] = prefix
    return forms


def features(columns: list[Ints], edge: int | None = None) -> Ints:
    """A matrix of keys, in which equal values differ if their columns do.

    With `edge`, a last row has that value in every column.
    """
    size = len(columns[0])
    values = np.full((len(columns), size + (edge is not None)), edge or 0, np.int64)
    for row, column in zip(values, columns, strict=True):
        row[:size] = column
    return _salted(values)


@jit
def _salted(columns: Ints) -> Ints:
    keys = np.empty((columns.shape[1], len(columns)), np.int64)
    for row in range(len(keys)):
        for column in range(len(columns)):
            keys[row, column] = mix(columns[column, row], column)
    return keys
