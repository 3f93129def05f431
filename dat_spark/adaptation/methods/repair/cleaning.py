"""Repairs that change the tokens: links, emoji, hashtags, odd characters and broken words."""

import math
from functools import lru_cache

import ftfy
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark._util.arrays import Bools, offsets_of
from dat_spark.adaptation.methods.repair.boilerplate import patterns_of
from dat_spark.adaptation.methods.repair.broken_words import rejoined, unwrapped
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.adaptation.views import NO_EDITS, Edits, View, covered, joins
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.units import ADDRESS, HANDLE, LINK

# A number is no name, as in `@347555` and `@USER12`.
_NUMBERED_HANDLE = r"^@(\pN|[\pL_]*\pN{3}|\p{Lu}+\pN)"
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]")
_INVISIBLE = regex.compile(r"[\p{Cf}\ufe0f]")
_PARTS = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+|\p{N}+")
_LONGEST_HASHTAG = 40
# No longer token is a word, and normalising one can take the square of its length.
_LONGEST_TOKEN = 280
# A piece of a hashtag, or a clitic such as "'s", must be this common in the source.
_COMMON_COUNT = 10


class Cleaner:
    def __init__(self, source: CaseModel, boilerplate: pa.Table, revision: int) -> None:
        self._source, self._boilerplate = source, boilerplate["pattern"].combine_chunks()
        self._cleaned, self._revision = lru_cache(maxsize=100_000)(self._clean), revision

    def __call__(self, mended: View) -> tuple[View, Bools]:
        """The view, and the sentences in which more changed than the look of punctuation."""
        batch, view = Encoded.of(mended.sentences), mended.named("repaired")
        words, is_dropped = batch.words, self._clutter(batch)
        odd = np.flatnonzero(matching(words, r"^#\pL|[^ -~]|&#?\w+;"))
        old = words.take(odd).to_pylist()
        new = list(map(self._cleaned, old))
        # The last row is empty, for what is dropped.
        rows = np.full(len(words), -1)
        rows[odd] = np.where(
            [parts != (w,) for parts, w in zip(new, old, strict=True)], range(len(odd)), -1
        )
        rows = np.where(is_dropped, len(odd), rows[batch.ids])
        places = np.flatnonzero(rows >= 0)
        view = view.edited(
            Edits(places, places + 1, pa.array([*new, ()], WORDS).take(rows[places]))
        )

        is_slight = np.ones(len(words), bool)
        is_slight[odd] = [
            len(parts) == 1 and _letters(parts[0]) == _letters(word) and word[0] != "#"
            for parts, word in zip(new, old, strict=True)
        ]
        is_changed = batch.sums(~is_slight[batch.ids] | is_dropped) > 0
        view, is_unwrapped = unwrapped(view, text := Encoded.of(view.sentences))
        edits = rejoined(view, text, self._source)
        is_changed[text.sentences_of(edits.starts)] = True
        view = view.edited(edits)
        for join in (self._clitics, self._abbreviations):
            if len(edits.starts):
                text = Encoded.of(view.sentences)
            view = view.edited(edits := join(text))
        return view, is_changed | is_unwrapped

    def _clutter(self, batch: Encoded) -> Bools:
        """Links and addresses, and the markers and handles that stand around a message."""
        is_marker = np.array(pc.is_in(patterns_of(batch.words), self._boilerplate), bool)
        if self._revision == 2:
            return np.asarray((is_marker | matching(batch.words, LINK))[batch.ids])
        is_dropped = matching(batch.words, f"{LINK}|{ADDRESS}|{_NUMBERED_HANDLE}")
        is_around = (is_marker | matching(batch.words, HANDLE))[batch.ids]
        is_word = (matching(batch.words, r"\pL") & ~is_dropped)[batch.ids] & ~is_around
        earlier = offsets_of(is_word)
        opens = earlier[:-1] == np.repeat(earlier[batch.offsets[:-1]], batch.lengths)
        closes = earlier[1:] == np.repeat(earlier[batch.offsets[1:]], batch.lengths)
        is_numbered = matching(batch.words, r"\d")
        return np.asarray(
            (is_dropped | is_marker & is_numbered)[batch.ids] | is_around & (opens | closes)
        )

    def _clean(self, word: str) -> tuple[str, ...]:
        # The mark of a broken word stays, for `rejoined` to find.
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

    def _clitics(self, text: Encoded) -> Edits:
        """Put back together what was split at an apostrophe, where the source has it whole."""
        is_word = matching(text.words, r"^\pL+$")[text.ids].astype(np.int64)
        is_apostrophe = np.array(pc.equal(text.words, "'"), bool)[text.ids]
        is_between = (text.neighbours(is_word, -1, 0) & text.neighbours(is_word, 1, 0)) > 0
        if not len(marks := np.flatnonzero(is_apostrophe & is_between)):
            return NO_EDITS
        short = pc.binary_join_element_wise("'", text.tokens.take(marks + 1), "")
        long = pc.binary_join_element_wise(text.tokens.take(marks - 1), short, "")
        shorts, longs = (self._source.counts(pc.utf8_lower(form)) for form in (short, long))
        is_known = np.maximum(shorts, longs) >= _COMMON_COUNT
        joined = pc.if_else(longs > shorts, long, short)
        return joins(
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
        if not len(starts):
            return NO_EDITS
        runs = text.tokens.filter(covered(starts, stops, len(text.ids)))
        parts = pa.ListArray.from_arrays(offsets_of(stops - starts).astype(np.int32), runs)
        return joins(starts, stops, pc.binary_join(parts, ""))


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word))
