"""The features of candidate names. Stored weights are keyed by these, so they never change."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, hash_runs, hash_strings, offsets_of
from dat_spark._util.hash_table import mix
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers.labelled.candidates import (
    Ranges,
    candidate_ranges,
    folded_words,
    tokens_of,
)
from dat_spark.adaptation.rescorers.labelled.design import Design
from dat_spark.adaptation.rescorers.pooled.uses import capitals_of
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import SpanScores, disjoint
from dat_spark.lm.model import UNKNOWN

# The least probability that the frozen model's silence is taken for.
_FLOOR = 0.004
_RARE_LOG_PROBABILITY = -5.0
_SHAPES = ((r"\p{Lu}+", "A"), (r"[\p{Ll}\p{Lo}\pM]+", "a"), (r"\pN+", "0"))
# The value of a feature. A lower one is penalised more, and so needs more labels to count.
_STRONG, _USUAL, _WEAK = 1.6, 1.0, 0.6


class Features(NamedTuple):
    """Feature `keys[j]` has `values[j]` for candidate `owners[j]`, and a weight for each type.

    `by_type` has features of a candidate as one type, whose weights all types share.
    """

    ranges: Ranges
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
    def of(cls, evidence: Evidence, model: Model) -> "Words":
        documents = evidence.documents
        batch, lower, shapes = documents.encoded, folded_words(documents), documents.encoded.words
        for pattern, mark in _SHAPES:
            shapes = pc.replace_substring_regex(shapes, pattern, mark)
        small, title = (
            log_probabilities(model, form) for form in (lower, pc.utf8_capitalize(lower))
        )
        steps = 8 * np.digitize(np.maximum(small, title), (-8, -5.5, -4.5, -3.5)) + np.digitize(
            title - small, (-1.5, -0.5, 0.5)
        )
        shape = mix(
            hash_strings(shapes)[batch.ids],
            capitals_of(evidence.views[-1].text.view).astype(np.int64),
        )
        prefix, suffix = (
            hash_strings(pc.utf8_slice_codeunits(lower, *cut))[batch.ids] for cut in ((0, 4), (-3,))
        )
        is_rare = (small < _RARE_LOG_PROBABILITY) | (title > small)
        return cls(
            hash_strings(lower)[batch.ids],
            shape,
            prefix,
            suffix,
            steps[batch.ids],
            is_rare[batch.ids],
        )


def features_of(
    evidence: Evidence, scores: SpanScores, words: Words, design: Design, known: tuple[Ints, Ints]
) -> Features:
    documents, batch = evidence.documents, evidence.documents.encoded
    ranges = candidate_ranges(evidence, scores, words.is_rare, known)
    firsts, stops, lasts = ranges.firsts, ranges.stops, ranges.stops - 1
    (tokens, owners), lengths = tokens_of(firsts, stops), stops - firsts
    size, bounds = np.minimum(lengths, 4), offsets_of(lengths)

    def before(values: Ints, step: int = 1) -> Ints:
        return np.asarray(batch.neighbours(values, -step, 0)[firsts])

    def after(values: Ints, step: int = 1) -> Ints:
        return np.asarray(batch.neighbours(values, step, 0)[lasts])

    present = ranges.scores(scores, design.columns)
    by_token = _token_scores(documents, scores, design)
    covering = (
        np.add.reduceat(by_token[tokens], bounds[:-1]) / lengths[:, None]
        if len(ranges)
        else present
    )
    level = np.digitize(present.sum(axis=1), (0.01, 0.1, 0.4, 0.8))
    left, right = _shifts(documents, ranges, scores)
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
    frozen = ranges.scores(scores, {kind: n for n, kind in enumerate(design.frozen_types)})
    rows, columns = np.nonzero(frozen)
    parts.append((rows, mix(columns, -2), _STRONG * np.sqrt(frozen[rows, columns])))

    outside = np.maximum(1 - present.sum(axis=1, keepdims=True), 10 * _FLOOR)
    offsets = np.log(np.maximum(present, _FLOOR) / outside)
    views = (ranges.scores(evidence.views[n].scores, design.columns) for n in (0, -1))
    in_any = np.broadcast_to(present.sum(axis=1, keepdims=True), offsets.shape)
    members = (ranges.scores(own, design.columns) for own in evidence.member_averages.values())
    by_type = np.stack(
        [0.3 * (offsets + 3), *views, covering, np.sqrt(covering), in_any, *members], axis=2
    )
    return Features(ranges, offsets, by_type, *map(np.concatenate, zip(*parts, strict=True)))


def log_probabilities(model: Model, words: pa.Array) -> Floats:
    ids = model.language_model.ids_of(words)
    scores = model.language_model.unigrams["log_probability"]
    return np.where(ids == UNKNOWN, -9.0, scores.to_numpy()[ids])


def _token_scores(documents: Documents, scores: SpanScores, design: Design) -> Floats:
    """How likely each token is to be in a name of each type."""
    named = [span for span in scores if span.type in design.columns]
    tokens, owners = tokens_of(*documents.token_ranges(named))
    columns = np.array([design.columns[span.type] for span in named], np.int64)
    matrix = np.zeros((len(documents.starts), len(design.types)))
    np.add.at(matrix, (tokens, columns[owners]), np.array([scores[span] for span in named])[owners])
    return np.minimum(matrix, 1)


def _shifts(documents: Documents, ranges: Ranges, scores: SpanScores) -> tuple[Ints, Ints]:
    """By how many tokens each range's edges lie to the right of those of the best name there."""
    likely = sorted(
        (s for s, score in scores.items() if score >= 0.1), key=lambda s: (-scores[s], s)
    )
    firsts, stops = documents.token_ranges(disjoint(likely))
    # The last entry stands for no name.
    names = np.full(len(documents.starts), len(firsts))
    tokens, owners = tokens_of(firsts, stops)
    names[tokens] = owners
    rival = np.minimum(names[ranges.firsts], names[ranges.stops - 1])
    rival = np.minimum(rival, names[(ranges.firsts + ranges.stops - 1) // 2])
    has_rival = rival < len(firsts)
    left = ranges.firsts - np.append(firsts, 0)[rival]
    right = ranges.stops - np.append(stops, 0)[rival]
    return np.clip(left, -2, 2) * has_rival, np.clip(right, -2, 2) * has_rival
