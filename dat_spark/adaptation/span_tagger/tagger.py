"""The span tagger finds what the source would have labelled, among words that it never had."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, Ints, column_matrix, matrix_column
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark.adaptation.span_tagger import linear_chain
from dat_spark.adaptation.span_tagger.constants import CURRENT, Constants
from dat_spark.adaptation.span_tagger.examples import FOLDS, Examples, span_tokens
from dat_spark.adaptation.span_tagger.features import features
from dat_spark.adaptation.span_tagger.forms import AFFIXES, FLAGS, LOWER, OUTLINE, SHAPE
from dat_spark.adaptation.span_tagger.label_statistics import WordStatistics, out_of_fold_statistics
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


class Words(NamedTuple):
    """All that the span tagger is told of each word. `odds` count only where `is_pooled`."""

    forms: Ints
    statistics: WordStatistics
    odds: Floats
    is_pooled: Bools


class Spans(NamedTuple):
    starts: Ints
    ends: Ints
    types: Ints
    probabilities: Floats

    @property
    def tokens(self) -> tuple[Ints, Ints]:
        return span_tokens(self.starts, self.ends)

    def where(self, wanted: Bools | Ints) -> "Spans":
        return Spans._make(column[wanted] for column in self)


@dataclass(frozen=True)
class SpanTagger:
    keys: Keys
    weights: Floats
    types: int
    is_online: bool
    constants: Constants

    @classmethod
    def from_table(cls, table: pa.Table, types: int, is_online: bool, constants: Constants) -> Self:
        weights = padded(column_matrix(table["weights"]))
        return cls(Keys(table["key"]), weights, types, is_online, constants)

    def to_table(self) -> pa.Table:
        return pa.table({"key": self.keys.keys, "weights": matrix_column(self.weights[:-1])})

    @classmethod
    def fit(cls, examples: Examples, odds: Floats | None, form_noise: float) -> Self:
        """Train with out-of-fold statistics and word dropout, as if each fold were a new domain.

        `odds` are those of the source's words, or None if no evidence will be pooled.
        """
        types, is_online = len(examples.labels), odds is None
        entries, ids = np.unique(examples.text.ids * FOLDS + examples.folds, return_inverse=True)
        words, folds = np.divmod(entries, FOLDS)
        forms, statistics = examples.forms[words], out_of_fold_statistics(examples, folds, words)
        _, lower = np.unique(forms[:, LOWER], return_inverse=True)
        in_spans = np.bincount(lower[ids], examples.classes > 0) / np.bincount(lower[ids])
        is_name = examples.has_spans & (in_spans[lower] > 0.5)
        can_hide = is_name | (statistics.counts < _NO_DROPOUT_COUNT)
        known = np.zeros((len(words), types), np.float32) if odds is None else odds[words]

        random, epochs = np.random.default_rng(0), []
        for _ in range(_EPOCHS):
            draws = random.random((3, len(in_spans)))[:, lower]
            seen = statistics.without(can_hide & (draws[0] < _STATISTICS_DROPOUT))
            is_pooled = (draws[1] > _ODDS_DROPOUT) & (seen.counts < CURRENT.frequent_count)
            is_pooled &= not is_online
            shuffled, is_new = forms.copy(), is_pooled & (seen.counts == 0)
            is_shuffled = is_new & (draws[2] < _FORM_SHUFFLE_RATE * form_noise)
            shuffled[is_shuffled] = random.permutation(forms[is_shuffled])
            epochs.append(Words(shuffled, seen, known, is_pooled))
        by_epoch = [_keys(shown, is_online, CURRENT)[0] for shown in epochs]
        keys = Keys.repeated_in(np.vstack(by_epoch))
        weights, squares = linear_chain.untrained(len(keys) + 1, examples.state_count)
        span_tagger = cls(keys, weights, types, is_online, CURRENT)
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
            is_open = span_tagger._is_open(shown)[ids] | is_labelled
            text = linear_chain.Text(ids.astype(np.int32), examples.text.offsets, is_open)
            order = random.permutation(len(examples.text))
            described = span_tagger._features(shown)
            linear_chain.train_epoch(
                text, described, examples.states, importance, order, types, weights, squares
            )
        return span_tagger

    @property
    def has_spans(self) -> bool:
        return bool(self.weights.shape[1] > 1 + self.types)

    def spans(self, batch: Encoded, words: Words) -> Spans:
        _, spans, probabilities = self._marginals(batch, words, self.constants.min_probability)
        return Spans(spans[:, 0], spans[:, 1], spans[:, 2], probabilities)

    def single_tokens(self, batch: Encoded, words: Words) -> Spans:
        """Single tokens, with the probability of being in any span, wherever that ends."""
        probabilities = self._marginals(batch, words, min_probability=1.0)[0]
        places = np.flatnonzero(probabilities)
        return Spans(places, places + 1, np.zeros_like(places), probabilities[places])

    def _marginals(
        self, batch: Encoded, words: Words, min_probability: float
    ) -> tuple[Floats, Ints, Floats]:
        described = self._features(words)
        scores = linear_chain.position_scores(described, self.weights, self.constants.max_score)
        text = linear_chain.Text(batch.ids, batch.offsets, self._is_open(words)[batch.ids])
        steps = described.steps
        return linear_chain.marginals(text, np.exp(scores), steps, self.types, min_probability)

    def _is_open(self, words: Words) -> Bools:
        """Which words may lie in a span."""
        if self.has_spans:
            return ~words.statistics.is_plain
        return words.statistics.counts < self.constants.frequent_count

    def _features(self, words: Words) -> linear_chain.Features:
        keys, positions = _keys(words, self.is_online, self.constants)
        rows = self.keys.rows_of(keys)
        values = (rows < len(self.keys)).astype(np.float32)
        values[:-1, : self.types] *= (
            words.odds * (words.is_pooled * self.constants.odds_scale)[:, None]
        )
        steps = np.array([0, -1, 1, -2, 2][: positions[-1] + 1])
        return linear_chain.Features(rows, values, positions, steps)


def _keys(words: Words, is_online: bool, constants: Constants) -> tuple[Ints, Ints]:
    """The keys of each word and then of the edge, and the position that each column belongs to."""
    forms, statistics = words.forms, words.statistics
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
    window = constants.online_window if is_online else constants.window
    groups = [of_word, beside, beside, beyond, beyond][: 1 + 2 * window]
    positions = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return features([column for group in groups for column in group], edge=_EDGE), positions
