"""A logistic regression from a word's form and all its contexts to its label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dat_spark._util.arrays import Floats, Ints
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark._util.jit import jit
from dat_spark._util.regression import fitted_to_shares
from dat_spark.adaptation.forms import (
    AFFIXES,
    FLAGS,
    HAS_DIGIT,
    LATER_UPPER,
    LENGTH,
    LOWER,
    OUTLINE,
    SHAPE,
    features,
)
from dat_spark.adaptation.parts.stand_ins.design import CURRENT
from dat_spark.adaptation.parts.stand_ins.examples import FOLDS, Examples, LabelStatistics, tally
from dat_spark.corpus.encoded import Encoded, Vocabulary

_CROSS_FITS = 3
# The importance of a word that is shown without its form.
_FORMLESS_WEIGHT = 0.5
_PENALTY = 1.5
_ITERATIONS = 25
# Large values let the bias, and the few features of case, escape most of the penalty.
_BIAS, _CASE = 5.0, 2.0
_LOWER_CASE_STEPS = (0.01, 0.2, 0.5)
_MAX_LOG_ODDS = 6.0
# A context reaches so many tokens to each side, and has this in place of one beyond its sentence.
_REACH, _EDGE = 3, -2


@dataclass(frozen=True)
class ContextClassifier:
    """Weights have a column for each type, and give its log odds against no type."""

    forms: Keys
    form_weights: Floats
    contexts: Keys
    context_weights: Floats
    source_words: Vocabulary

    @classmethod
    def fit(cls, examples: Examples, label_statistics: LabelStatistics) -> tuple[Self, Floats]:
        """The model, and the odds of each of the source's words from a fit that never saw it."""
        text, counts = examples.text, examples.text.counts
        statistics = label_statistics.look_up(examples.forms)
        # Words of one or two folds are the most like those that a new domain will bring.
        _, lower = np.unique(examples.forms[:, LOWER], return_inverse=True)
        spread = tally(lower[text.ids], examples.folds, (len(counts), FOLDS)) > 0
        is_example = spread.sum(axis=1)[lower] <= FOLDS // 2
        if not is_example.any():
            is_example[:] = True
        is_needed = is_example | (statistics.counts < FOLDS * CURRENT.frequent_count)

        source_words = Vocabulary(text.words)
        form_keys, values = _form_features(text.words, examples.forms, counts, source_words)
        places = np.flatnonzero(is_needed[text.ids])
        keys = context_keys(text, examples.forms, statistics.counts, places)
        forms = Keys.repeated_in(form_keys[is_example])
        contexts = Keys.repeated_in(keys[is_example[text.ids[places]]])
        size = len(counts)
        form_matrix = _matrix(np.arange(size), forms, form_keys, values, size)
        context_matrix = _matrix(text.ids[places], contexts, keys, 1.0, size).sqrt()
        context_matrix = sparse.diags(_scales(counts)) @ context_matrix
        # Each word is shown again without its form, and with a bias of its own for that. Else,
        # where form settles everything in the source, nothing would be learned of contexts.
        bias = sparse.csr_matrix(np.full((size, 1), _BIAS))
        matrix = sparse.hstack([form_matrix, context_matrix, 0 * bias], "csr", np.float32)
        formless = sparse.hstack([0 * form_matrix, context_matrix, bias], "csr", np.float32)
        matrix.eliminate_zeros()
        formless.eliminate_zeros()

        tallies = tally(text.ids, examples.classes, (size, 1 + len(examples.labels)))[:, 1:]
        shares = tallies / counts[:, None]
        importance = np.sqrt(np.minimum(counts, 20))
        # Words with one stem share a group, or "Abcg5" would give "Abcg8" away.
        stems = examples.forms[:, AFFIXES.stop - 1]
        groups = (np.where(stems == 0, examples.forms[:, LOWER], stems) >> 32) % _CROSS_FITS
        odds, weights = np.zeros(shares.shape), np.zeros((matrix.shape[1], shares.shape[1]))
        for group in range(_CROSS_FITS):
            rows = is_example & (groups != group)
            fitted = _regression(
                sparse.vstack([matrix[rows], formless[rows]], "csr"),
                np.tile(shares[rows], (2, 1)),
                np.concatenate([importance[rows], _FORMLESS_WEIGHT * importance[rows]]),
            )
            odds[groups == group] = matrix[groups == group] @ fitted
            weights += fitted / _CROSS_FITS
        form_weights, context_weights = np.split(weights[:-1], [len(forms)])
        return cls(forms, form_weights, contexts, context_weights, source_words), _bounded(odds)

    def odds(self, words: pa.Array, forms: Ints, counts: Ints, context_sums: Floats) -> Floats:
        """`context_sums` add each context's weights times the square root of its count."""
        keys, values = _form_features(words, forms, counts, self.source_words)
        matrix = _matrix(np.arange(len(words)), self.forms, keys, values, len(words))
        return _bounded(matrix @ self.form_weights + _scales(counts)[:, None] * context_sums)


def context_keys(text: Encoded, forms: Ints, source_counts: Ints, places: Ints) -> Ints:
    """A row of keys for the token at each place. A rare neighbour counts only by its outline."""
    identities = np.where(source_counts >= CURRENT.known_count, forms[:, LOWER], forms[:, OUTLINE])
    return _context_keys(text.ids, text.offsets, identities, forms[:, FLAGS].copy(), places)


@jit
def _context_keys(ids: Ints, offsets: Ints, identities: Ints, flags: Ints, places: Ints) -> Ints:
    keys = np.empty((len(places), 13), np.int64)
    near, near_flags = np.empty(2 * _REACH + 1, np.int64), np.empty(2 * _REACH + 1, np.int64)
    sentence = 0
    for row, place in enumerate(places):
        while offsets[sentence + 1] <= place:
            sentence += 1
        for step in range(-_REACH, _REACH + 1):
            is_inside = offsets[sentence] <= place + step < offsets[sentence + 1]
            near[step] = identities[ids[place + step]] if is_inside else _EDGE
            near_flags[step] = flags[ids[place + step]] if is_inside else _EDGE
        for column, side in enumerate((-1, 1)):
            keys[row, column] = mix(near[side], column)
            keys[row, 2 + column] = mix(mix(near[side], near[2 * side]), 2 + column)
            keys[row, 4 + column] = mix(near[2 * side], 4 + column)
            keys[row, 6 + column] = mix(near[3 * side], 4 + column)
            keys[row, 8 + column] = mix(near_flags[side], 8 + column)
            keys[row, 10 + column] = mix(near_flags[2 * side], 10 + column)
        keys[row, 12] = mix(mix(near[-1], near[1]), 12)
    return keys


def probabilities_of(odds: Floats) -> Floats:
    """The probability of each type."""
    weights = np.exp(odds.astype(np.float64))
    return np.asarray(weights / (1 + weights.sum(axis=1, keepdims=True)))


def _scales(counts: Ints) -> Floats:
    """With square roots of counts, many different contexts outweigh one that repeats."""
    return np.asarray(np.sqrt(2 / (counts + 3)))


def _bounded(odds: Floats) -> Floats:
    return np.asarray(np.clip(odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS), np.float32)


def _form_features(
    words: pa.Array, forms: Ints, counts: Ints, source_words: Vocabulary
) -> tuple[Ints, Floats]:
    """The keys of each word, and the value of each column."""
    lower = pc.utf8_lower(words)
    is_cased = np.array(pc.not_equal(lower, words))
    lower_counts = padded(counts)[Vocabulary(words).ids_of(lower)] * is_cased
    columns = [
        np.zeros(len(words), np.int64),
        # A word that its own corpus also writes in lower case is seldom a name.
        np.digitize(lower_counts / (lower_counts + counts), _LOWER_CASE_STEPS),
        is_cased & (source_words.ids_of(lower) >= 0),
        *forms[:, [OUTLINE, SHAPE, FLAGS, LENGTH]].T,
        (forms[:, FLAGS] & (LATER_UPPER | HAS_DIGIT) > 0) & (forms[:, FLAGS] != HAS_DIGIT),
        mix(forms[:, FLAGS], forms[:, LENGTH]),
        *forms[:, AFFIXES].T,
    ]
    return features(columns), np.array([_BIAS, _CASE] + [1.0] * (len(columns) - 2))


def _matrix(
    words: Ints, known: Keys, keys: Ints, values: Floats | float, size: int
) -> sparse.csr_matrix:
    """A row for each of `size` words, which adds up the values of the keys that it has."""
    rows = np.repeat(words, keys.shape[1])
    cells = np.broadcast_to(values, keys.shape).ravel(), (rows, known.rows_of(keys).ravel())
    return sparse.csr_matrix(cells, (size, len(known) + 1))[:, :-1]


def _regression(matrix: sparse.csr_matrix, shares: Floats, importance: Floats) -> Floats:
    """The log odds of each type against no type."""
    with_outside = np.column_stack([1 - shares.sum(axis=1), shares])
    weights = fitted_to_shares(matrix, with_outside, importance, _PENALTY, _ITERATIONS)
    return weights[:, 1:] - weights[:, :1]
