"""The features of candidate names. Stored weights are keyed by these, so they never change."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from dat_spark._util.arrays import (
    Bools,
    Floats,
    Ints,
    hash_runs,
    hash_strings,
    offsets_of,
    places_of,
)
from dat_spark._util.hash_table import mix
from dat_spark.adaptation.part import Evidence
from dat_spark.adaptation.parts.labelled.candidates import Candidates, columns_of
from dat_spark.adaptation.parts.labelled.design import Design
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.words import shape_of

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


class Features(NamedTuple):
    """Feature `keys[j]` has `values[j]` for candidate `owners[j]`, and a weight for each type.

    `by_type` has features of a candidate as one type, whose weights all types share.
    """

    ranges: Candidates
    offsets: Floats
    by_type: Floats
    owners: Ints
    keys: Ints
    values: Floats


@dataclass(frozen=True)
class Words:
    """For each token of a batch."""

    lower: Ints
    shape: Ints
    prefix: Ints
    suffix: Ints
    # How common the word is, and how often it has a capital, in a few steps.
    commonness: Ints
    is_rare: Bools

    @classmethod
    def of(cls, evidence: Evidence) -> "Words":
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


def features_of(
    evidence: Evidence, scores: Spans, words: Words, design: Design, known: tuple[Ints, Ints]
) -> Features:
    """`known` are the tokens of each use of a labelled name."""
    batch, text = evidence.batch, evidence.batch.tokens
    ranges = Candidates.of(evidence, scores, words.is_rare, known)
    firsts, stops, lasts = ranges.firsts, ranges.stops, ranges.stops - 1
    (tokens, owners), lengths = places_of(firsts, stops), stops - firsts
    size, bounds = np.minimum(lengths, 4), offsets_of(lengths)

    def before(values: Ints, step: int = 1) -> Ints:
        return text.neighbours(values, -step)[firsts]

    def after(values: Ints, step: int = 1) -> Ints:
        return text.neighbours(values, step)[lasts]

    present = ranges.scores(scores, design.columns)
    named = scores[scores.is_of(design.columns)]
    by_token = batch.token_scores(named, columns_of(named, design.columns), len(design.types))
    covering = (
        np.add.reduceat(by_token[tokens], bounds[:-1]) / lengths[:, None]
        if len(ranges)
        else present
    )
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
    everyone = np.arange(len(ranges))
    parts = [
        (
            everyone,
            reduce(mix, (c.astype(np.int64) for c in columns), np.full(len(ranges), number)),
            np.full(len(ranges), value),
        )
        for number, (value, columns) in enumerate(templates)
    ]
    parts.append((owners, mix(words.lower[tokens], -1), _USUAL / np.sqrt(lengths[owners])))
    # What the frozen model calls this range, by its own names for the types.
    frozen = ranges.scores(scores, {kind: n for n, kind in enumerate(design.names)})
    rows, columns = np.nonzero(frozen)
    parts.append((rows, mix(columns, -2), _STRONG * np.sqrt(frozen[rows, columns])))

    outside = np.maximum(1 - present.sum(axis=1, keepdims=True), 10 * _FLOOR)
    offsets = np.log(np.maximum(present, _FLOOR) / outside)
    views = (ranges.scores(evidence.answers[n].spans, design.columns) for n in (0, -1))
    in_any = np.broadcast_to(present.sum(axis=1, keepdims=True), offsets.shape)
    members = (ranges.scores(own, design.columns) for own in evidence.members.values())
    by_type = np.stack(
        [
            _ODDS_SCALE * (offsets - _ODDS_CENTRE),
            *views,
            covering,
            np.sqrt(covering),
            in_any,
            *members,
        ],
        axis=2,
    )
    return Features(ranges, offsets, by_type, *map(np.concatenate, zip(*parts, strict=True)))


def _shifts(batch: Batch, ranges: Candidates, scores: Spans) -> tuple[Ints, Ints]:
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
