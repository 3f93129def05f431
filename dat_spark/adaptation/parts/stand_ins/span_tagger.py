"""The span tagger finds what the source would have labelled, among words that it never had."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from dat_spark._util.arrays import Bools, Floats, Ints, column_matrix, matrix_column, places_of
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark.adaptation.forms import AFFIXES, FLAGS, LOWER, OUTLINE, SHAPE, features
from dat_spark.adaptation.parts.stand_ins import linear_chain
from dat_spark.adaptation.parts.stand_ins.design import Design
from dat_spark.adaptation.parts.stand_ins.examples import (
    FOLDS,
    Examples,
    WordStatistics,
    out_of_fold_statistics,
)
from dat_spark.corpus.encoded import Encoded

_EPOCHS = 3
# The shares of the source's words whose label statistics, and pooled odds, an epoch drops.
_STATISTICS_DROPOUT, _ODDS_DROPOUT = 0.3, 0.15
# A word this common keeps its statistics, unless it is mostly in names.
_NO_DROPOUT_COUNT = 50
# At most this share of the new words are given each other's forms.
_FORM_SHUFFLE_RATE = 0.3
_INITIAL_ODDS_WEIGHT = 1.5
# All the mentions of one name weigh no more than this many.
_MOST_MENTIONS = 5
_EDGE = -2


class WordEvidence(NamedTuple):
    """All that the span tagger is told of each word. `odds` count only where `is_pooled`."""

    forms: Ints
    statistics: WordStatistics
    odds: Floats
    is_pooled: Bools


class TokenSpans(NamedTuple):
    """Span i is the tokens `starts[i]:ends[i]`, and `types[i]` is the number of its label."""

    starts: Ints
    ends: Ints
    types: Ints
    probabilities: Floats

    @property
    def tokens(self) -> tuple[Ints, Ints]:
        return places_of(self.starts, self.ends)

    def where(self, wanted: Bools | Ints) -> "TokenSpans":
        return TokenSpans._make(column[wanted] for column in self)


class SpanTagger:
    """Its table has the `weights` of each feature's `key`, one for each state."""

    def __init__(self, table: pa.Table, design: Design) -> None:
        self._keys, self._weights = Keys(table["key"]), padded(column_matrix(table["weights"]))
        self._design = design

    def spans(self, text: Encoded, words: WordEvidence) -> TokenSpans:
        design, constants = self._design, self._design.constants
        described = _features(words, self._keys, design)
        scores = linear_chain.position_scores(described, self._weights, constants.max_score)
        runs = linear_chain.Text(text.ids, text.offsets, _is_open(words, design)[text.ids])
        spans, probabilities = linear_chain.likely_spans(
            runs, np.exp(scores), described.steps, len(design.labels), constants.min_probability
        )
        return TokenSpans(spans[:, 0], spans[:, 1], spans[:, 2], probabilities)


def fitted_span_tagger(examples: Examples, odds: Floats, design: Design) -> pa.Table:
    """The table of a `SpanTagger`. `odds` are the pooled ones of the source's words."""
    types, random = len(design.labels), np.random.default_rng(0)
    # A word is a different one in each fold, since the other folds say other things of it.
    entries, ids = np.unique(examples.text.ids * FOLDS + examples.folds, return_inverse=True)
    epochs = _as_new_domains(examples, entries, ids, odds, design, random)
    by_epoch = [_keys(shown, design)[0] for shown in epochs]
    keys = Keys.repeated_in(np.vstack(by_epoch))
    weights, squares = linear_chain.untrained(len(keys) + 1, examples.state_count)
    # A high first weight on the pooled odds leaves the other features only their errors to
    # fit, which keeps those from overfitting the source's forms.
    odds_rows = keys.rows_of(by_epoch[0][0, :types])
    for state in range(1, examples.state_count):
        weights[odds_rows[(state - 1) % types], state] = _INITIAL_ODDS_WEIGHT

    importance, is_labelled = np.ones(len(ids)), examples.has_spans & (examples.classes > 0)
    if examples.has_spans:
        places, spans = examples.members
        importance[places] = np.minimum(1, _MOST_MENTIONS / examples.phrases[1][spans])
    for shown in epochs:
        is_open = _is_open(shown, design)[ids] | is_labelled
        text = linear_chain.Text(ids.astype(np.int32), examples.text.offsets, is_open)
        order, described = random.permutation(len(examples.text)), _features(shown, keys, design)
        linear_chain.train_epoch(
            text, described, examples.states, importance, order, types, weights, squares
        )
    return pa.table({"key": keys.keys, "weights": matrix_column(weights[:-1])})


def _as_new_domains(
    examples: Examples, entries: Ints, ids: Ints, odds: Floats, design: Design, random: Generator
) -> list[WordEvidence]:
    """For each epoch: out-of-fold statistics, with more words hidden at random."""
    words, folds = np.divmod(entries, FOLDS)
    forms, statistics = examples.forms[words], out_of_fold_statistics(examples, folds, words)
    _, lower = np.unique(forms[:, LOWER], return_inverse=True)
    in_spans = np.bincount(lower[ids], examples.classes > 0) / np.bincount(lower[ids])
    is_name = examples.has_spans & (in_spans[lower] > 0.5)
    can_hide = is_name | (statistics.counts < _NO_DROPOUT_COUNT)
    # Where the source's names all look alike, the span tagger would rely on their form alone.
    shuffle_rate, epochs = _FORM_SHUFFLE_RATE * (1 - design.form_variety) * examples.has_spans, []
    for _ in range(_EPOCHS):
        draws = random.random((3, len(in_spans)))[:, lower]
        seen = statistics.without(can_hide & (draws[0] < _STATISTICS_DROPOUT))
        is_pooled = (draws[1] > _ODDS_DROPOUT) & (seen.counts < design.constants.frequent_count)
        is_pooled &= not design.is_online
        is_shuffled = is_pooled & (seen.counts == 0) & (draws[2] < shuffle_rate)
        shuffled = forms.copy()
        shuffled[is_shuffled] = random.permutation(forms[is_shuffled])
        epochs.append(WordEvidence(shuffled, seen, odds[words], is_pooled))
    return epochs


def _is_open(words: WordEvidence, design: Design) -> Bools:
    """Which words may lie in a span."""
    if design.finds == "names":
        return ~words.statistics.is_plain
    return words.statistics.counts < design.constants.frequent_count


def _features(words: WordEvidence, known: Keys, design: Design) -> linear_chain.Features:
    keys, positions = _keys(words, design)
    rows, scales = known.rows_of(keys), words.is_pooled * design.constants.odds_scale
    values = (rows < len(known)).astype(np.float32)
    values[:-1, : len(design.labels)] *= words.odds * scales[:, None]
    steps = np.array([0, -1, 1, -2, 2][: positions[-1] + 1])
    return linear_chain.Features(rows, values, positions, steps)


def _keys(words: WordEvidence, design: Design) -> tuple[Ints, Ints]:
    """The keys of each word and then of the edge, and the position that each column belongs to."""
    forms, statistics, constants = words.forms, words.statistics, design.constants
    identity = forms[:, LOWER] * (statistics.counts >= constants.known_count)
    nothing = np.zeros(len(forms), np.int64)
    # The first columns carry the pooled odds as their values.
    of_word = [nothing] * words.odds.shape[1] + [
        nothing,
        identity,
        statistics.summaries,
        statistics.variant_summaries,
        mix(statistics.summaries, 2 * forms[:, FLAGS] + words.is_pooled),
        # Pooled odds already hold most of what the form says.
        *(2 * forms[:, [OUTLINE, SHAPE, FLAGS]].T + words.is_pooled),
        *(2 * forms[:, AFFIXES].T + words.is_pooled),
    ]
    beyond = [identity, forms[:, OUTLINE]]
    beside = [*beyond, statistics.summaries]
    window = constants.online_window if design.is_online else constants.window
    groups = [of_word, beside, beside, beyond, beyond][: 1 + 2 * window]
    positions = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return features([column for group in groups for column in group], edge=_EDGE), positions
