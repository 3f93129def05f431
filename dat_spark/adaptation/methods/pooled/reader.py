"""The reader finds what the source would have labelled, among words that the source never had."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.adaptation.methods.pooled import chain
from dat_spark.adaptation.methods.pooled.contexts import KNOWN
from dat_spark.adaptation.methods.pooled.examples import BLOCKS, FREQUENT, Examples, span_tokens
from dat_spark.adaptation.methods.pooled.forms import AFFIXES, FLAGS, LOWER, OUTLINE, SHAPE, mix
from dat_spark.adaptation.methods.pooled.history import Past, held_out_past
from dat_spark.adaptation.methods.pooled.keys import (
    Keys,
    column_matrix,
    features,
    matrix_column,
    padded,
)
from dat_spark.corpus.encoded import Encoded

_EPOCHS = 3
# The shares of the source's words whose past, and whose pooled odds, an epoch hides.
_HIDDEN_PAST, _HIDDEN_ODDS = 0.3, 0.15
_NEVER_HIDDEN = 50
# At most this share of the new words are given each other's forms.
_DISGUISED = 0.3
_TRUST = 1.5
# All the mentions of one name weigh no more than this many.
_MOST_MENTIONS = 5
_ODDS_SCALE = 0.7
_EDGE = -2


class Words(NamedTuple):
    """All that the reader is told of each word. `odds` count only where `is_pooled`."""

    forms: Ints
    past: Past
    odds: Floats
    is_pooled: Bools


class Spans(NamedTuple):
    starts: Ints
    ends: Ints
    types: Ints
    chances: Floats

    @property
    def tokens(self) -> tuple[Ints, Ints]:
        return span_tokens(self.starts, self.ends)

    def where(self, wanted: Bools | Ints) -> "Spans":
        return Spans(
            self.starts[wanted], self.ends[wanted], self.types[wanted], self.chances[wanted]
        )


@dataclass(frozen=True)
class Reader:
    """`reach` is how many neighbours on each side it looks at."""

    keys: Keys
    weights: Floats
    types: int
    reach: int

    @classmethod
    def from_table(cls, table: pa.Table, types: int, is_online: bool) -> Self:
        weights = padded(column_matrix(table["weights"]))
        return cls(Keys(table["key"]), weights, types, _reach(is_online))

    def to_table(self) -> pa.Table:
        return pa.table({"key": self.keys.keys, "weights": matrix_column(self.weights[:-1])})

    @classmethod
    def fit(cls, examples: Examples, odds: Floats | None, doubts_forms: float) -> Self:
        """Train as if each stretch of the source were a new domain, with more words hidden still.

        `odds` are those of the source's words, or None if no evidence will be pooled.
        """
        types, reach = len(examples.labels), _reach(odds is None)
        entries, ids = np.unique(examples.text.ids * BLOCKS + examples.blocks, return_inverse=True)
        words, blocks = np.divmod(entries, BLOCKS)
        forms, past = examples.forms[words], held_out_past(examples, blocks, words)
        _, lower = np.unique(forms[:, LOWER], return_inverse=True)
        in_spans = np.bincount(lower[ids], examples.classes > 0) / np.bincount(lower[ids])
        can_hide = (past.counts < _NEVER_HIDDEN) | (examples.has_spans & (in_spans[lower] > 0.5))
        known = np.zeros((len(words), types), np.float32) if odds is None else odds[words]

        random, epochs = np.random.default_rng(0), []
        for _ in range(_EPOCHS):
            draws = random.random((3, len(in_spans)))[:, lower]
            seen = past.without(can_hide & (draws[0] < _HIDDEN_PAST))
            is_pooled = (draws[1] > _HIDDEN_ODDS) & (seen.counts < FREQUENT) & (odds is not None)
            disguised = forms.copy()
            is_disguised = is_pooled & (seen.counts == 0) & (draws[2] < _DISGUISED * doubts_forms)
            disguised[is_disguised] = random.permutation(forms[is_disguised])
            epochs.append(Words(disguised, seen, known, is_pooled))
        keys = Keys.repeated_in(np.vstack([_keys(words, reach)[0] for words in epochs]))
        weights, squares = chain.untrained(len(keys) + 1, examples.state_count)
        reader = cls(keys, weights, types, reach)
        # Starting from full trust in the pooled odds leaves the other features only their errors
        # to mend, and so keeps those from learning the source's forms by heart.
        odds_rows = keys.rows_of(_keys(epochs[0], reach)[0][0, :types])
        for state in range(1, examples.state_count):
            weights[odds_rows[(state - 1) % types], state] = _TRUST

        importance = np.ones(len(ids))
        if examples.has_spans:
            places, spans = examples.members
            importance[places] = np.minimum(1, _MOST_MENTIONS / examples.phrases[1][spans])
        for shown in epochs:
            is_open = reader._is_open(shown)[ids] | (examples.has_spans & (examples.classes > 0))
            text = chain.Text(ids.astype(np.int32), examples.text.offsets, is_open)
            order = random.permutation(len(examples.text))
            described = reader._features(shown)
            chain.train_epoch(
                text, described, examples.states, importance, order, types, weights, squares
            )
        return reader

    @property
    def has_spans(self) -> bool:
        return bool(self.weights.shape[1] > 1 + self.types)

    def read(self, batch: Encoded, words: Words) -> Spans:
        spans, chances = chain.likely_spans(*self._problem(batch, words))
        return Spans(spans[:, 0], spans[:, 1], spans[:, 2], chances)

    def read_tokens(self, batch: Encoded, words: Words) -> Spans:
        """Single tokens, with the chance of being in any span, wherever that begins and ends."""
        chances = chain.inside_chances(*self._problem(batch, words))
        places = np.flatnonzero(chances)
        return Spans(places, places + 1, np.zeros_like(places), chances[places])

    def _problem(self, batch: Encoded, words: Words) -> tuple[chain.Text, Floats, Ints, int]:
        described = self._features(words)
        factors = np.exp(chain.view_scores(described, self.weights))
        text = chain.Text(batch.ids, batch.offsets, self._is_open(words)[batch.ids])
        return text, factors, described.steps, self.types

    def _is_open(self, words: Words) -> Bools:
        return ~words.past.is_plain if self.has_spans else words.past.counts < FREQUENT

    def _features(self, words: Words) -> chain.Features:
        keys, views = _keys(words, self.reach)
        rows = self.keys.rows_of(keys)
        values = (rows < len(self.keys)).astype(np.float32)
        values[:-1, : self.types] *= words.odds * (words.is_pooled * _ODDS_SCALE)[:, None]
        steps = np.array([0, -1, 1, -2, 2][: 1 + 2 * self.reach])
        return chain.Features(rows, values, views, steps)


def _reach(is_online: bool) -> int:
    """Where there are pooled odds, they speak for the wider context."""
    return 2 if is_online else 1


def _keys(words: Words, reach: int) -> tuple[Ints, Ints]:
    """The keys of each word and then of the edge, and the view that each column belongs to."""
    forms, past = words.forms, words.past
    name = forms[:, LOWER] * (past.counts >= KNOWN)
    nothing = np.zeros(len(forms), np.int64)
    # The first columns carry the pooled odds as their values.
    own = [nothing] * words.odds.shape[1] + [
        nothing,
        name,
        past.summaries,
        past.variant_summaries,
        mix(past.summaries, 2 * forms[:, FLAGS] + words.is_pooled),
        # Pooled odds already hold most of what the form says.
        *(2 * forms[:, [OUTLINE, SHAPE, FLAGS]].T + words.is_pooled),
        *(2 * forms[:, AFFIXES].T + words.is_pooled),
    ]
    beside, beyond = [name, forms[:, OUTLINE], past.summaries], [name, forms[:, OUTLINE]]
    groups = [own, beside, beside, beyond, beyond][: 1 + 2 * reach]
    views = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return features([column for group in groups for column in group], edge=_EDGE), views
