"""Hashed features of tokens and arcs. Any change here is a change of the stored format."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from dat_spark._util.jit import jit, jit_leaf
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import UNIVERSAL_TAGS

Hashes = NDArray[np.int64]
Ids = NDArray[np.int32]
Scores = NDArray[np.float32]

LABEL_BUCKETS = 1 << 19
ARC_BUCKETS = 1 << 21
TOKEN_FEATURES = 24
MAX_ARC_FEATURES = 128
MAX_TOKENS = 120
"""Parsing is cubic in a sentence's length: longer ones are parsed in pieces and not trained on."""

_EDGE = 62  # stands for the tag, or the word, beyond either end of a sentence
_ROOT = 63
_WORD, _SHAPE, _SUFFIX_1, _SUFFIX_2, _SUFFIX_3, _SUFFIX_4, _PREFIX_1, _PREFIX_3 = range(8)
_RUNS = re.compile(r"(.)\1+")


def describe_words(text: Encoded) -> Hashes:
    """One row a token: the hashes of its lower-case form, its shape and its affixes."""
    described = list(map(_describe_word, text.words.to_pylist()))
    return np.array(described, np.int64).reshape(-1, 8)[text.ids]


@lru_cache(1 << 16)
def _describe_word(word: str) -> tuple[int, ...]:
    lower = word.lower()
    shape = _RUNS.sub(r"\1\1", "".join(map(_character_class, word)))
    parts = (lower, shape, lower[-1:], lower[-2:], lower[-3:], lower[-4:], word[:1], lower[:3])
    return tuple(zlib.crc32(part.encode()) for part in parts)


def _character_class(character: str) -> str:
    if character.isalpha():
        return "A" if character.isupper() else "a"
    return "0" if character.isdigit() else character


def tag_codes(tags: Sequence[str]) -> Hashes:
    """A number below 62 for each tag that depends on its name alone, so all sources agree on it."""
    known = len(UNIVERSAL_TAGS)
    codes = [
        UNIVERSAL_TAGS.index(tag)
        if tag in UNIVERSAL_TAGS
        else known + zlib.crc32(tag.encode()) % (_EDGE - known)
        for tag in tags
    ]
    return np.array(codes, np.int64)


@jit_leaf
def _hash(template: int, a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int:
    value = (template + 1) * 0x2545F4914F6CDD1D ^ a * 0x5851F42D4C957F2D ^ b * 0x14057B7EF767814F
    value ^= c * 0x369DEA0F31A53F85 ^ d * 0x27BB2EE687B0B0FD
    return ((value ^ (value >> 29)) * 0x3C79AC492BA7B653) >> 32


@jit_leaf
def _at(values: Hashes, position: int) -> int:
    return int(values[position]) if 0 <= position < len(values) else _EDGE


@jit
def transition_features(codes: Hashes) -> Hashes:
    """The tagger's bucket for each tag as the previous one."""
    return np.array([_hash(100, code) & (LABEL_BUCKETS - 1) for code in codes])


@jit
def token_features(words: Hashes, offsets: Hashes) -> Ids:
    """The tagger's buckets as [token, feature], for sentences that start at `offsets`."""
    out = np.empty((len(words), TOKEN_FEATURES), np.int32)
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        _sentence_features(words[start:end], out[start:end])
    return out


@jit_leaf
def _sentence_features(words: Hashes, out: Ids) -> None:
    forms, shapes, suffixes = words[:, _WORD], words[:, _SHAPE], words[:, _SUFFIX_3]
    for i in range(len(words)):
        for attribute in range(8):
            out[i, attribute] = _hash(attribute, words[i, attribute])
        for slot, j in enumerate((i - 1, i + 1)):
            base = 8 + 6 * slot
            out[i, base] = _hash(base, _at(forms, j))
            out[i, base + 1] = _hash(base + 1, _at(forms, j), forms[i])
            out[i, base + 2] = _hash(base + 2, _at(suffixes, j))
            out[i, base + 3] = _hash(base + 3, _at(shapes, j), shapes[i])
            out[i, base + 4] = _hash(base + 4, _at(forms, 2 * j - i))
            out[i, base + 5] = _hash(base + 5, _at(words[:, _SUFFIX_1], j), words[i, _SUFFIX_1])
        out[i, 20] = _hash(20, _at(forms, i - 1), words[i, _SUFFIX_2])
        out[i, 21] = _hash(21, forms[i], shapes[i], i == 0)
        out[i, 22] = _hash(22, _at(shapes, i + 1), forms[i])
        out[i, 23] = _hash(23)
        for feature in range(TOKEN_FEATURES):
            out[i, feature] &= LABEL_BUCKETS - 1


@jit
def tags_between(codes: Hashes) -> Hashes:
    """For each pair of tokens, a bit for every tag that occurs between them."""
    size = len(codes)
    masks = np.zeros((size, size), np.int64)
    for left in range(size):
        for right in range(left + 2, size):
            masks[left, right] = masks[left, right - 1] | (1 << codes[right - 1])
            masks[right, left] = masks[left, right]
    return masks


@jit
def tag_contexts(codes: Hashes) -> Hashes:
    """Each token's tag and its neighbours' as one number: with `tags_between`, all an arc sees."""
    contexts = np.empty_like(codes)
    for i in range(len(codes)):
        contexts[i] = _at(codes, i - 1) << 12 | codes[i] << 6 | _at(codes, i + 1)
    return contexts


@jit_leaf
def arc_features(
    words: Hashes, contexts: Hashes, between: int, head: int, dependent: int, out: Ids
) -> int:
    """Write an arc's buckets to `out` and return their number. The root is its own head.

    The labeller, which has fewer buckets, takes the low bits.
    """
    dw, ds = words[dependent, _WORD], words[dependent, _SUFFIX_2]
    hw, hs = words[head, _WORD], words[head, _SUFFIX_2]
    dl, dt, dr = contexts[dependent] >> 12, contexts[dependent] >> 6 & 63, contexts[dependent] & 63
    hl, ht, hr = contexts[head] >> 12, contexts[head] >> 6 & 63, contexts[head] & 63
    distance = abs(head - dependent)
    if head == dependent:
        hw = hs = hl = ht = hr = _ROOT
        distance = dependent
    side = int(head < dependent)
    span = 2 * (distance if distance < 6 else 6 + (distance > 9) + (distance > 19)) + side
    before = words[dependent - 1, _WORD] if dependent else _EDGE
    after = words[dependent + 1, _WORD] if dependent + 1 < len(words) else _EDGE
    pair = (ht * 64 + dt) * 2 + side
    far_pair = (ht * 64 + dt) * 32 + span
    of_the_pair = (
        _hash(0, pair),
        _hash(1, far_pair),
        _hash(2, ht, span),
        _hash(3, dt, span),
        _hash(4, hw, span),
        _hash(5, dw, span),
        _hash(6, hw, pair),
        _hash(7, dw, pair),
        _hash(8, hw, far_pair),
        _hash(9, dw, far_pair),
        _hash(10, hw, dw, side),
        _hash(11, hw, dt, side),
        _hash(12, dw, ht, side),
        _hash(13, hs, pair),
        _hash(14, ds, pair),
    )
    of_its_surroundings = (
        _hash(15, hl, pair),
        _hash(16, hr, pair),
        _hash(17, dl, pair),
        _hash(18, dr, pair),
        _hash(19, hl, far_pair),
        _hash(20, hr, far_pair),
        _hash(21, dl, far_pair),
        _hash(22, dr, far_pair),
        _hash(23, hl, dl, pair),
        _hash(24, hl, dr, pair),
        _hash(25, hr, dl, pair),
        _hash(26, hr, dr, pair),
        _hash(27, hl, hr, pair),
        _hash(28, dl, dr, pair),
        _hash(29, before, pair),
        _hash(30, after, pair),
        _hash(31, words[head - 1, _WORD] if head else _EDGE, pair),
        _hash(32, words[head, _SHAPE], words[dependent, _SHAPE], pair),
        _hash(33, between >> ht & 1, between >> dt & 1, far_pair),
        _hash(34, dw, dl, dr, side),
        _hash(35, between, pair),
    )
    count = 0
    for value in of_the_pair + of_its_surroundings:
        out[count] = value & (ARC_BUCKETS - 1)
        count += 1
    while between:
        out[count] = _hash(36, trailing_zeros(between), pair) & (ARC_BUCKETS - 1)
        count += 1
        between &= between - 1
    return count


@jit
def relation_features(
    words: Hashes, offsets: Hashes, codes: Hashes, heads: Ids
) -> tuple[Ids, Hashes]:
    """The labeller's buckets for each token's arc, end to end, and where each token's start."""
    buckets = np.empty(len(words) * MAX_ARC_FEATURES, np.int32)  # Unused pages cost no memory.
    starts = np.zeros(len(words) + 1, np.int64)
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        contexts, between = tag_contexts(codes[start:end]), tags_between(codes[start:end])
        for i, head in enumerate(heads[start:end]):
            found = buckets[starts[start + i] :]
            count = arc_features(words[start:end], contexts, between[head, i], head, i, found)
            starts[start + i + 1] = starts[start + i] + count
    return buckets[: starts[-1]] & np.int32(LABEL_BUCKETS - 1), starts
