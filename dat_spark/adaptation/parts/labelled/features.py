"""The ranges of text that may be a name, and their features.

Stored weights are keyed by these features, so changing one needs a new format version.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from dat_spark._util.arrays import (
    Bools,
    Floats,
    Ints,
    hash_runs,
    hash_strings,
    offsets_of,
    places_in,
    places_of,
)
from dat_spark._util.hash_table import mix
from dat_spark.adaptation.part import Evidence
from dat_spark.adaptation.parts.labelled.type_map import TypeMap
from dat_spark.adaptation.phrases import LONGEST
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.words import Word, shape_of

# A span is a candidate from the first score, and its neighbours from the second.
_LEAST_SCORE, _VARIED_SCORE = 0.01, 0.1
# How far a neighbour's first and last tokens lie from the span's.
_STEPS = ((-1, 0), (1, 0), (0, -1), (0, 1), (-2, 0), (0, 2))

# The least probability that the frozen model's silence is taken for.
_FLOOR = 0.004
_RARE_LOG_PROBABILITY = -5.0
# Of a word's log probability, and of how much higher that is with a capital than without.
_COMMONNESS_STEPS, _CAPITAL_STEPS = (-8, -5.5, -4.5, -3.5), (-1.5, -0.5, 0.5)
# These bring the frozen model's log odds to about the range of the other features.
_ODDS_CENTRE, _ODDS_SCALE = -3, 0.3
_LIKELY_SCORE = 0.1
# The value of a feature. A lower one is penalised more, and so needs more labels to count.
_STRONG, _USUAL, _WEAK = 1.6, 1.0, 0.6


@dataclass(frozen=True)
class Ranges:
    """Candidate i is the characters `starts[i]:ends[i]`, on the tokens `firsts[i]:stops[i]`."""

    starts: Ints
    ends: Ints
    firsts: Ints
    stops: Ints

    @classmethod
    def of(cls, evidence: Evidence, spans: Spans, is_rare: Bools, known: tuple[Ints, Ints]) -> Self:
        """The scored spans and their neighbours, rare or capitalised words, and `known` tokens."""
        batch, text = evidence.batch, evidence.batch.tokens
        firsts, stops = batch.token_ranges(spans[spans.scores >= _VARIED_SCORE])
        is_odd = text.has(Word.LETTER) & (is_rare | evidence.capitals)
        singles = np.flatnonzero(is_odd)
        follows, goes_on = (text.neighbours(is_odd, step)[singles] for step in (-1, 1))
        runs, pairs = (singles[~follows], singles[~goes_on] + 1), singles[goes_on]
        parts = [(firsts + left, stops + right) for left, right in _STEPS]
        parts += [(singles, singles + 1), (pairs, pairs + 2), runs, known]
        firsts, stops = (np.concatenate(column) for column in zip(*parts, strict=True))
        is_valid = (firsts >= 0) & (firsts < stops) & (stops <= len(text.ids))
        is_valid &= text.sentences_of(firsts) == text.sentences_of(stops - 1)
        is_valid &= stops - firsts <= 2 * LONGEST
        likely = [spans[spans.scores >= _LEAST_SCORE], *(each.chosen for each in evidence.answers)]
        keys = [batch.starts[firsts[is_valid]] << 32 | batch.ends[stops[is_valid] - 1]]
        distinct = np.unique(np.concatenate(keys + [s.starts << 32 | s.ends for s in likely]))
        starts, ends = distinct >> 32, distinct & 0xFFFF_FFFF
        firsts, stops = batch.ends.searchsorted(starts, "right"), batch.starts.searchsorted(ends)
        return cls(starts, ends, firsts, stops)

    def __len__(self) -> int:
        return len(self.starts)

    def rows_of(self, spans: Spans) -> Ints:
        """-1 for a span whose range is not among these."""
        return places_in(self.starts << 32 | self.ends, spans.starts << 32 | spans.ends)

    def scores(self, spans: Spans, types: Mapping[str, int]) -> Floats:
        """A column for each type. Of types that share one, the best counts."""
        rows, columns = self.rows_of(spans), columns_of(spans, types)
        matrix = np.zeros((len(self), max(types.values(), default=0) + 1))
        is_known = (rows >= 0) & (columns >= 0)
        values = np.minimum(spans.scores[is_known], 1)
        np.maximum.at(matrix, (rows[is_known], columns[is_known]), values)
        return matrix


def columns_of(spans: Spans, types: Mapping[str, int]) -> Ints:
    """-1 for a span of any other type."""
    return np.array([types.get(kind, -1) for kind in spans.types.tolist()], np.int64)


class RangeFeatures(NamedTuple):
    """Feature `keys[j]` has `values[j]` for candidate `owners[j]`, and a weight for each type.

    `by_type` has features of a candidate as one type, whose weights all types share.
    """

    ranges: Ranges
    offsets: Floats
    by_type: Floats
    owners: Ints
    keys: Ints
    values: Floats


class _TokenTraits(NamedTuple):
    """For each token of a batch."""

    lower: Ints
    shape: Ints
    prefix: Ints
    suffix: Ints
    # How common the word is, and how often it has a capital, in a few steps.
    commonness: Ints
    is_rare: Bools

    @classmethod
    def of(cls, evidence: Evidence) -> "_TokenTraits":
        text = evidence.batch.tokens
        small, title = map(evidence.frequencies, (text.lower, pc.utf8_capitalize(text.lower)))
        commonness = np.digitize(np.maximum(small, title), _COMMONNESS_STEPS)
        steps = 8 * commonness + np.digitize(title - small, _CAPITAL_STEPS)
        shapes = hash_strings(list(map(shape_of, text.strings)))[text.ids]
        prefix, suffix = (
            hash_strings(pc.utf8_slice_codeunits(text.lower, *cut)) for cut in ((0, 4), (-3,))
        )
        is_rare = (small < _RARE_LOG_PROBABILITY) | (title > small)
        shape, ids = mix(shapes, evidence.capitals.astype(np.int64)), text.ids
        return cls(text.lower_keys[ids], shape, prefix[ids], suffix[ids], steps[ids], is_rare[ids])


def range_features(
    evidence: Evidence, scores: Spans, type_map: TypeMap, known: tuple[Ints, Ints]
) -> RangeFeatures:
    """`known` are the tokens of each use of a labelled name."""
    batch, text, words = evidence.batch, evidence.batch.tokens, _TokenTraits.of(evidence)
    ranges = Ranges.of(evidence, scores, words.is_rare, known)
    firsts, stops, lasts = ranges.firsts, ranges.stops, ranges.stops - 1
    (tokens, owners), lengths = places_of(firsts, stops), stops - firsts
    size, bounds = np.minimum(lengths, 4), offsets_of(lengths)

    def before(values: Ints, step: int = 1) -> Ints:
        return text.neighbours(values, -step)[firsts]

    def after(values: Ints, step: int = 1) -> Ints:
        return text.neighbours(values, step)[lasts]

    present = ranges.scores(scores, type_map.columns)
    named = scores[scores.is_of(type_map.columns)]
    by_token = batch.token_scores(named, columns_of(named, type_map.columns), len(type_map.types))
    # The mean score of each range's tokens, whatever spans they lie in.
    covering = np.add.reduceat(by_token[tokens], bounds[:-1]) / lengths[:, None]
    level = np.digitize(present.sum(axis=1), (0.01, 0.1, 0.4, 0.8))
    left, right = _shifts(batch, ranges, scores)
    # The word that this range has and the frozen model's name lacks, or the reverse.
    left_word = np.where(left > 0, before(words.lower), words.lower[firsts]) * (left != 0)
    right_word = np.where(right < 0, after(words.lower), words.lower[lasts]) * (right != 0)
    left_shape = np.where(left > 0, before(words.shape), words.shape[firsts]) * (left != 0)
    right_shape = np.where(right < 0, after(words.shape), words.shape[lasts]) * (right != 0)
    phrase, shape = (hash_runs(values[tokens], bounds) for values in (words.lower, words.shape))
    templates = [
        (_WEAK, [0 * size]),
        (_WEAK, [size]),
        (_WEAK, [level, size == 1]),
        (_WEAK, [left, right]),
        (_STRONG, [phrase]),
        (_USUAL, [phrase, words.shape[firsts]]),
        (_USUAL, [shape]),
        (_WEAK, [shape, level > 1]),
        (_USUAL, [words.lower[firsts], size == 1]),
        (_USUAL, [words.lower[lasts], size == 1]),
        (_WEAK, [words.shape[firsts], size == 1]),
        (_WEAK, [words.shape[lasts], size == 1]),
        (_WEAK, [words.prefix[firsts]]),
        (_WEAK, [words.suffix[lasts]]),
        (_USUAL, [before(words.lower)]),
        (_USUAL, [after(words.lower)]),
        (_WEAK, [before(words.lower, 2)]),
        (_WEAK, [before(words.lower, 2), before(words.lower)]),
        (_WEAK, [before(words.shape), words.shape[firsts]]),
        (_WEAK, [after(words.shape), words.shape[lasts]]),
        (_WEAK, [before(words.lower), shape]),
        (_WEAK, [words.commonness[firsts], size == 1]),
        (_WEAK, [words.commonness[lasts], size == 1]),
        (_WEAK, [before(words.commonness), before(words.shape)]),
        (_WEAK, [after(words.commonness), after(words.shape)]),
        (_STRONG, [left, left_word]),
        (_STRONG, [right, right_word]),
        (_USUAL, [left, left_shape]),
        (_USUAL, [right, right_shape]),
    ]
    everyone, parts = np.arange(len(ranges)), []
    for number, (value, facts) in enumerate(templates):
        keys = reduce(mix, (each.astype(np.int64) for each in facts), np.full(len(ranges), number))
        parts.append((everyone, keys, np.full(len(ranges), value)))
    parts.append((owners, mix(words.lower[tokens], -1), _USUAL / np.sqrt(lengths[owners])))
    # What the frozen model calls this range, by its own names for the types.
    frozen = ranges.scores(scores, {kind: n for n, kind in enumerate(type_map.names)})
    rows, columns = np.nonzero(frozen)
    parts.append((rows, mix(columns, -2), _STRONG * np.sqrt(frozen[rows, columns])))

    outside = np.maximum(1 - present.sum(axis=1, keepdims=True), 10 * _FLOOR)
    offsets = np.log(np.maximum(present, _FLOOR) / outside)
    views = (ranges.scores(evidence.answers[n].spans, type_map.columns) for n in (0, -1))
    in_any = np.broadcast_to(present.sum(axis=1, keepdims=True), offsets.shape)
    members = (ranges.scores(own, type_map.columns) for own in evidence.members.values())
    odds = _ODDS_SCALE * (offsets - _ODDS_CENTRE)
    by_type = np.stack([odds, *views, covering, np.sqrt(covering), in_any, *members], axis=2)
    return RangeFeatures(ranges, offsets, by_type, *map(np.concatenate, zip(*parts, strict=True)))


def _shifts(batch: Batch, ranges: Ranges, scores: Spans) -> tuple[Ints, Ints]:
    """By how many tokens each range's edges lie to the right of those of the best name there."""
    likely = scores[scores.scores >= _LIKELY_SCORE]
    firsts, stops = batch.token_ranges(likely.disjoint(np.argsort(-likely.scores, kind="stable")))
    # The last entry stands for no name.
    names = np.full(len(batch.starts), len(firsts))
    tokens, owners = places_of(firsts, stops)
    names[tokens] = owners
    rival = np.minimum(names[ranges.firsts], names[ranges.stops - 1])
    rival = np.minimum(rival, names[(ranges.firsts + ranges.stops - 1) // 2])
    has_rival = rival < len(firsts)
    left = ranges.firsts - np.append(firsts, 0)[rival]
    right = ranges.stops - np.append(stops, 0)[rival]
    return np.clip(left, -2, 2) * has_rival, np.clip(right, -2, 2) * has_rival
