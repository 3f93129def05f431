"""Repairs that change the tokens: links, emoji, hashtags, odd characters and broken words."""

import math
from functools import lru_cache

import ftfy
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark._util.arrays import Bools, Ints, offsets_of
from dat_spark.adaptation.methods.repair.boilerplate import patterns_of
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.adaptation.views import Edits, View, covered
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS

_LINK = r"(?i)^(https?://|www\.)"
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]")
_INVISIBLE = regex.compile(r"[\p{Cf}\ufe0f]")
_PARTS = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+|\p{N}+")
# Scanners and typesetters put these only where a line's end broke a word.
_BREAKS = r"\x{ac}\x{ad}\x{2e17}"
_LONGEST_HASHTAG = 40
# A piece of a hashtag, or a clitic such as "'s", must be this common in the source.
_COMMON_COUNT = 10


class Cleaner:
    def __init__(self, source: CaseModel, boilerplate: pa.Table) -> None:
        self._source, self._boilerplate = source, boilerplate["pattern"].combine_chunks()
        self._cleaned = lru_cache(maxsize=100_000)(self._clean)

    def __call__(self, written: View) -> tuple[View, Bools]:
        """The view, and the sentences in which more changed than the look of punctuation."""
        batch, view = written.original, written.named("repaired")
        words = batch.words
        is_dropped = matching(words, _LINK)
        if len(self._boilerplate):
            is_dropped |= np.array(pc.is_in(patterns_of(words), self._boilerplate), bool)
        odd = np.flatnonzero(matching(words, r"^#\pL|[^ -~]|&#?\w+;") | is_dropped)
        old = words.take(odd).to_pylist()
        new = [
            () if is_dropped[i] else self._cleaned(word) for i, word in zip(odd, old, strict=True)
        ]
        rows = np.full(len(words), -1)
        rows[odd] = np.where(
            [parts != (w,) for parts, w in zip(new, old, strict=True)], range(len(odd)), -1
        )
        places = np.flatnonzero(rows[batch.ids] >= 0)
        view = view.edited(
            Edits(places, places + 1, pa.array(new, WORDS).take(rows[batch.ids[places]]))
        )

        is_slight = np.ones(len(words), bool)
        is_slight[odd] = [
            len(parts) == 1 and _letters(parts[0]) == _letters(word) and word[0] != "#"
            for parts, word in zip(new, old, strict=True)
        ]
        is_changed = batch.sums(~is_slight[batch.ids]) > 0
        joins = self._broken_words(text := Encoded.of(view.sentences))
        is_changed[text.sentences_of(joins.starts)] = True
        view = view.edited(joins)
        for rejoined in (self._clitics, self._abbreviations):
            if len(joins.starts):
                text = Encoded.of(view.sentences)
            joins = rejoined(text)
            view = view.edited(joins)
        return view, is_changed

    def _clean(self, word: str) -> tuple[str, ...]:
        if word[-1] in "\u00ac\u00ad":
            return (word,)
        fixed = _INVISIBLE.sub("", ftfy.fix_text(word))
        if _EMOJI.search(fixed) and not _letters(fixed):
            return ()
        if fixed[:1] == "#" and fixed[1:2].isalpha():
            return tuple(word for part in _PARTS.findall(fixed) for word in self._segments(part))
        return tuple(fixed.split())

    def _segments(self, letters: str) -> list[str]:
        """The likeliest division into the source's words, if it is no word itself and has one."""
        size, lower = len(letters), letters.lower()
        if size > _LONGEST_HASHTAG or len(lower) != size:
            return [letters]
        pieces = [(a, b) for b in range(size + 1) for a in range(b - 1)]
        counts = self._source.counts(pa.array([lower[a:b] for a, b in pieces], pa.string()))
        best: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}
        for (start, end), count in zip(pieces, counts.tolist(), strict=True):
            if start in best and count >= (1 if end - start == size else _COMMON_COUNT):
                score = best[start][0] + math.log(count / self._source.total)
                if end not in best or score > best[end][0]:
                    best[end] = score, [*best[start][1], letters[start:end]]
        words = best.get(size, (0, [letters]))[1]
        # Any name can be spelled with enough short words.
        return words if size >= 3.5 * len(words) else [letters]

    def _broken_words(self, text: Encoded) -> Edits:
        """After a plain hyphen, only if the whole is a commoner word than one of its parts."""
        is_mark, ends_in_mark, starts_word, is_sure = (
            matching(text.words, pattern)[text.ids]
            for pattern in (
                rf"^[-{_BREAKS}]$",
                rf"\pL[-{_BREAKS}]$",
                r"^\pL",
                rf"[{_BREAKS}]$",
            )
        )
        before, after = (text.neighbours(starts_word.astype(np.int64), s, 0) > 0 for s in (-1, 1))
        marks = np.flatnonzero(after & (ends_in_mark | is_mark & before))
        starts, stops = marks - is_mark[marks], marks + 2
        left = pc.replace_substring_regex(text.tokens.take(starts), rf"[-{_BREAKS}]$", "")
        right = text.tokens.take(marks + 1)
        joined = pc.binary_join_element_wise(left, right, "")
        whole, *parts = (self._source.counts(pc.utf8_lower(form)) for form in (joined, left, right))
        is_broken = is_sure[marks] | (whole > np.minimum(*parts)) & matching(right, r"^\p{Ll}")
        return _joins(starts[is_broken], stops[is_broken], joined.filter(is_broken))

    def _clitics(self, text: Encoded) -> Edits:
        """Put back together what was split at an apostrophe, where the source has it whole."""
        is_word = matching(text.words, r"^\pL+$")[text.ids].astype(np.int64)
        is_apostrophe = np.array(pc.equal(text.words, "'"), bool)[text.ids]
        is_between = (text.neighbours(is_word, -1, 0) & text.neighbours(is_word, 1, 0)) > 0
        marks = np.flatnonzero(is_apostrophe & is_between)
        short = pc.binary_join_element_wise("'", text.tokens.take(marks + 1), "")
        long = pc.binary_join_element_wise(text.tokens.take(marks - 1), short, "")
        shorts, longs = (self._source.counts(pc.utf8_lower(form)) for form in (short, long))
        is_known, joined = (
            np.maximum(shorts, longs) >= _COMMON_COUNT,
            pc.if_else(longs > shorts, long, short),
        )
        return _joins(
            (marks - (longs > shorts))[is_known], marks[is_known] + 2, joined.filter(is_known)
        )

    def _abbreviations(self, text: Encoded) -> Edits:
        """Runs of initials, and what the source mostly writes with its stop, as one token each."""
        lower = pc.utf8_lower(text.words)
        with_stop = self._source.counts(pc.binary_join_element_wise(lower, ".", ""))
        is_short = with_stop >= np.maximum(self._source.counts(lower) / 2, _COMMON_COUNT)
        is_capital, is_initial, is_stop = (
            matching(text.words, pattern)[text.ids]
            for pattern in (r"^\p{Lu}$", r"^\pL\.$", r"^\.$")
        )

        def ahead(flags: Bools, step: int) -> Bools:
            return text.neighbours(flags.astype(np.int64), step, 0) > 0

        # The last stop of a sentence may be only that.
        takes_stop = ahead(is_stop, 1) & ahead(np.ones_like(is_stop), 2)
        is_initial |= is_capital & takes_stop
        is_inside = ahead(takes_stop & (is_initial | is_short[text.ids]), -1)
        is_inside |= is_initial & (
            ahead(is_initial, -1) | ahead(is_initial, -2) & ahead(is_inside, -1)
        )
        starts = np.flatnonzero(~is_inside & ahead(is_inside, 1))
        stops = np.flatnonzero(is_inside & ~ahead(is_inside, 1)) + 1
        runs = text.tokens.filter(covered(starts, stops, len(text.ids)))
        parts = pa.ListArray.from_arrays(offsets_of(stops - starts).astype(np.int32), runs)
        return _joins(starts, stops, pc.binary_join(parts, ""))


def _joins(starts: Ints, stops: Ints, words: pa.Array) -> Edits:
    """Of two that overlap, the first is made."""
    is_apart = starts >= np.concatenate([[0], stops])[:-1]
    words = words.filter(is_apart)
    lists = pa.ListArray.from_arrays(np.arange(len(words) + 1, dtype=np.int32), words)
    return Edits(starts[is_apart], stops[is_apart], lists)


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word))
