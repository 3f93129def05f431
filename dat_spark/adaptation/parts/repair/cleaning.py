"""Drop a message's clutter, split its hashtags, and put its odd characters in order."""

import math
from collections.abc import Collection
from functools import lru_cache

import ftfy
import numpy as np
import pyarrow as pa
import regex

from dat_spark._util.arrays import Bools, Ints, hash_strings, offsets_of, ranks_in_runs
from dat_spark.adaptation.parts.repair.case_model import CaseModel
from dat_spark.adaptation.privacy import common_keys, holders_of
from dat_spark.adaptation.view import Edits, View
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.identifiers import may_identify
from dat_spark.corpus.text.words import REMEMBERED_WORDS, UNITS, Word, WordPattern

_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]")
_INVISIBLE = regex.compile(r"[\p{Cf}\ufe0f]")
_PARTS = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+|\p{N}+")
_NUMBER = regex.compile(r"[0-9]+")
_LONGEST_HASHTAG = 40
# No longer token is a word, and normalising one can take the square of its length.
_LONGEST_TOKEN = 280
# A piece of a hashtag must be this common in the source, and pieces this long on average, since
# any name can be spelled with enough short words.
_COMMON_COUNT, _MEAN_LETTERS = 10, 3.5

# Boilerplate mostly stands within so many tokens of an edge, and is frequent. If it has a digit, it
# is also so many times commoner than in the source.
_EDGE_TOKENS, _EDGE_SHARE = 2, 0.75
_FEWEST_USES, _SENTENCE_SHARE, _RATIO = 30, 0.01, 100


class _Clutter(WordPattern):
    ODD = r"^#\pL|[^ -~]|&#?\w+;"
    # A number is no name, as in `@347555` and `@USER12`.
    NUMBERED_HANDLE = r"^@(\pN|[\pL_]*\pN{3}|\p{Lu}+\pN)"
    CODE = r"\pL\d"
    ORDINARY_WORD = r"^\pL[\p{Ll}\p{Lo}\pM]*$"
    PATH = "/"


class Cleaner:
    """`boilerplate` has the keys of the tokens that a platform adds around its messages."""

    def __init__(self, source: CaseModel, boilerplate: Collection[int]) -> None:
        self._source, self._boilerplate = source, set(boilerplate)
        self._cleaned = lru_cache(maxsize=REMEMBERED_WORDS)(self._clean)

    def __call__(self, view: View) -> tuple[View, Bools]:
        """The view, and the sentences in which more changed than the look of punctuation."""
        is_changed = self._clutter(view.tokens)
        edits: dict[int, tuple[str, ...]] = dict.fromkeys(is_changed.nonzero()[0].tolist(), ())
        odd = (view.tokens.has(_Clutter.ODD) & ~is_changed).nonzero()[0]
        for place, word in zip(odd.tolist(), view.words[odd], strict=True):
            if (parts := self._cleaned(word)) != (word,):
                edits[place] = parts
                is_slight = len(parts) == 1 and _letters(parts[0]) == _letters(word)
                is_changed[place] = word[0] == "#" or not is_slight
        places = np.array(list(edits), np.int64)
        edited = view.edited(Edits(places, places + 1, list(edits.values())))
        return edited, view.tokens.sums(is_changed) > 0

    def _clutter(self, text: Encoded) -> Bools:
        """Links and addresses, and the markers and handles that stand around a message."""
        is_dropped = text.has(Word.LINK, Word.ADDRESS) | text.has(_Clutter.NUMBERED_HANDLE)
        is_around, is_word = text.has(Word.HANDLE), text.has(Word.LETTER) & ~is_dropped
        if self._boilerplate:
            is_marker = np.array([key in self._boilerplate for key in _keys(text).tolist()], bool)
            is_around |= is_marker[text.ids]
            is_dropped |= is_marker[text.ids] & text.has(Word.DIGIT)
        if not is_around.any():
            return is_dropped
        earlier = offsets_of(is_word & ~is_around)
        opens = earlier[:-1] == earlier[text.offsets[:-1]].repeat(text.lengths)
        closes = earlier[1:] == earlier[text.offsets[1:]].repeat(text.lengths)
        return np.asarray(is_dropped | is_around & (opens | closes))

    def _clean(self, word: str) -> tuple[str, ...]:
        # The mark of a broken word stays, so that the word can be joined again.
        if word[-1] in "\u00ac\u00ad" or len(word) > _LONGEST_TOKEN:
            return (word,)
        fixed = _INVISIBLE.sub("", ftfy.fix_text(word))
        if _EMOJI.search(fixed) and not _letters(fixed):
            return ()
        if fixed[:1] == "#" and fixed[1:2].isalpha():
            return tuple(word for part in _PARTS.findall(fixed) for word in self._segments(part))
        return tuple(fixed.split())

    def _segments(self, letters: str) -> list[str]:
        """The likeliest division into the source's words, if it is no word itself and has one."""
        if (size := len(letters)) > _LONGEST_HASHTAG:
            return [letters]
        pieces = [(a, b) for b in range(size + 1) for a in range(b - 1)]
        counts = self._source.counts([letters[a:b] for a, b in pieces])
        best: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}
        for (start, end), count in zip(pieces, counts.tolist(), strict=True):
            if start in best and count >= (1 if end - start == size else _COMMON_COUNT):
                score = best[start][0] + math.log(count / self._source.total)
                if end not in best or score > best[end][0]:
                    best[end] = score, [*best[start][1], letters[start:end]]
        words = best.get(size, (0, [letters]))[1]
        return words if size >= _MEAN_LETTERS * len(words) else [letters]


def boilerplate_of(sample: pa.Table, source: CaseModel, fewest_documents: int) -> list[int]:
    """Nothing spelled like an ordinary word or name counts, however often it opens a text.

    Nor does a word such as `KLM` that a word follows. A handle or a link follows `RT`.
    """
    text = Encoded.of(sample["tokens"])
    keys, firsts, ids = np.unique(_keys(text)[text.ids], return_index=True, return_inverse=True)
    patterns = [_NUMBER.sub("0", word) for word in text.strings[text.ids[firsts]]]
    rows, uses = np.arange(len(text)).repeat(text.lengths), np.bincount(ids)
    from_edge = np.minimum(ranks := ranks_in_runs(rows), text.lengths[rows] - 1 - ranks)
    before_unit = np.bincount(ids, text.neighbours(text.has(*UNITS) | text.has(_Clutter.CODE), 1))
    is_unusual = uses >= _RATIO * source.counts(patterns) * len(ids) / max(source.total, 1)
    is_boilerplate = (
        (uses >= max(_FEWEST_USES, _SENTENCE_SHARE * len(text)))
        & (np.bincount(ids, from_edge < _EDGE_TOKENS) >= _EDGE_SHARE * uses)
        & (text.has(Word.DIGIT)[firsts] & is_unusual | (before_unit >= _EDGE_SHARE * uses))
        & (text.has(Word.LETTER) & ~text.has(_Clutter.ORDINARY_WORD, _Clutter.PATH))[firsts]
        & ~may_identify(pa.array(patterns, pa.string()))
    )
    common = common_keys(keys[ids], holders_of(sample), rows, fewest_documents)
    return list(np.intersect1d(keys[is_boilerplate], common).tolist())


def _keys(text: Encoded) -> Ints:
    """For each word. Numbered placeholders share a key."""
    return hash_strings(
        [word if word.isalpha() else _NUMBER.sub("0", word) for word in text.strings]
    )


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word))
