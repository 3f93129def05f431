"""A linear probe of hidden states: a CRF over the labels of tokens, under which any span is a name.

Each token's features are its vector, how it is written, and the frozen model's scores on it.
Stored weights rely on these and on their order, so changing one needs a new format version.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from dat_spark._util.arrays import Bools, Floats, Ints, blocks_of, places_of
from dat_spark.adaptation.part import Evidence
from dat_spark.adaptation.parts.labelled.features import columns_of
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE, entity_spans
from dat_spark.corpus.text.words import Word
from dat_spark.frozen.marginals import LabelSet, softmax

# For each type, a token has a score as the first of a name, as its last, as any of its tokens, as
# the token before it, and as the one after it. A smaller scale needs more labels to count.
_FIRST, _LAST, _INSIDE, _BEFORE, _AFTER = range(5)
_ROLE_SCALES = np.array([1, 1, 0.7, 0.5, 0.5], np.float32)[:, None]
# A name's tokens have these positions. The table says which roles count for each.
_POSITIONS = "SBIE"
_ROLES = np.array([[1, 1, 1, 1, 1], [1, 0, 1, 1, 0], [0, 0, 1, 0, 0], [0, 1, 1, 0, 1]], np.float32)

_PENALTY, _ITERATIONS = 200.0, 25
# Beside thousands of standardised states, one flag must be this large to be heard.
_FEATURE_SCALE = 15.0
# How much of a weight for any name each type's weight takes, so that rare types learn from others.
_SHARED = 0.7
# A state that hardly varies is mostly noise, so it is not scaled up beyond this share of the usual.
_LEAST_SPREAD = 0.1
# The probabilities of so many tokens are held at a time.
_BLOCK_TOKENS = 8192
# A row for each array of `Weights`.
_WEIGHTS = pa.schema({"shape": pa.list_(pa.int64()), "values": pa.list_(pa.float32())})


def token_features(evidence: Evidence, spans: Spans, types: Sequence[str]) -> sparse.csr_matrix:
    """All but the vectors: how a token is written, and its scores as each of these frozen types.

    Many encoders know no case, so that is given both as written and as repaired.
    """
    batch, text = evidence.batch, evidence.batch.tokens
    patterns = Word.LETTER, Word.DIGIT, Word.OPENS_WITH_CAPITAL, Word.HANDLE, Word.HASHTAG
    flags = [*map(text.has, patterns), *(text.by_token(f) > 0 for f in (str.isupper, str.islower))]
    flags += [text.is_first, evidence.capitals & ~text.is_first]
    known = spans[spans.is_of(types)]
    columns = columns_of(known, {kind: place for place, kind in enumerate(types)})
    (firsts, stops), scores = batch.token_ranges(known), np.minimum(known.scores, 1)
    everyone, shape = np.arange(len(known)), (len(text.ids), len(types))
    roles = (firsts, everyone), (stops - 1, everyone), places_of(firsts, stops)
    frozen = [sparse.csr_matrix((scores[own], (at, columns[own])), shape) for at, own in roles]
    return sparse.hstack([sparse.csr_matrix(np.column_stack(flags)), *frozen], "csr", np.float32)


@dataclass(frozen=True)
class Weights:
    """All but `biases` have a column for each role and type."""

    of_vectors: Floats
    of_features: Floats
    intercept: Floats
    # The mean vector times `of_vectors`. It stands in for a token that a rewriter dropped.
    of_unread: Floats
    # Of each label but O.
    biases: Floats

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        shapes, values = table["shape"].to_pylist(), table["values"]
        return cls(*(np.reshape(own.values, n) for n, own in zip(shapes, values, strict=True)))

    def to_table(self) -> pa.Table:
        arrays = [getattr(self, each.name) for each in fields(self)]
        columns = [each.shape for each in arrays], [each.ravel() for each in arrays]
        return pa.table(list(columns), schema=_WEIGHTS)

    def spans(
        self, batch: Batch, projected: Floats, features: sparse.csr_matrix, types: list[str]
    ) -> Spans:
        """`projected` are the tokens' vectors times `of_vectors`."""
        labels, found = _labels(len(types)), []
        for tokens, offsets in blocks_of(batch.tokens.offsets, _BLOCK_TOKENS):
            sums = projected[tokens] + features[tokens] @ self.of_features + self.intercept
            sums[~projected[tokens].any(axis=1)] += self.of_unread
            logits = _logits(sums, self.biases, offsets)
            places, scores = labels.span_marginals(softmax(logits), offsets)
            kinds = np.array(types)[np.array(labels.types, int)[places[:, 2]]]
            firsts, stops = tokens.start + places[:, :2].T
            found.append(batch.spans_on(firsts, stops, kinds, np.minimum(scores, 1)))
        return Spans.joined(found)


@dataclass(frozen=True)
class Examples:
    """Labelled tokens. `inputs` are their vectors and features, less `means`, times `scales`."""

    inputs: Floats
    means: Floats
    scales: Floats
    vector_size: int
    offsets: Ints
    # For each token, the number of its label.
    gold: Ints
    types: int

    @classmethod
    def of(
        cls,
        batch: Batch,
        vectors: Floats,
        features: sparse.csr_matrix,
        gold: Spans,
        types: list[str],
    ) -> Self:
        inputs, size = np.hstack([vectors, features.toarray()]), vectors.shape[1]
        is_read = vectors.any(axis=1)
        inputs[~is_read, :size] = vectors[is_read].mean(axis=0)
        means, spreads = inputs.mean(axis=0), vectors[is_read].std(axis=0)
        scales = np.full(len(means), _FEATURE_SCALE, np.float32)
        scales[:size] = 1 / np.maximum(spreads, _LEAST_SPREAD * np.median(spreads) or 1)
        inputs -= means
        inputs *= scales
        labels = np.zeros(len(inputs), np.int64)
        for offset, own in zip(batch.tokens.offsets.tolist(), batch.labels(gold), strict=False):
            for first, stop, kind in entity_spans(own):
                positions = "S" if stop - first == 1 else f"B{'I' * (stop - first - 2)}E"
                rows = np.array(list(map(_POSITIONS.index, positions)))
                labels[offset + first : offset + stop] = 1 + rows * len(types) + types.index(kind)
        return cls(inputs, means, scales, size, batch.tokens.offsets, labels, len(types))

    def fitted(self, is_used: Bools) -> Weights:
        """On these rows, by L-BFGS on the penalised likelihood."""
        from scipy import optimize

        labels, offsets, count = _labels(self.types), self.offsets, len(_POSITIONS) * self.types
        used = np.repeat(is_used, np.diff(offsets))
        is_right = self.gold[:, None] == np.arange(1 + count)
        # Sharing a part of each weight among the types is the same as mixing their columns.
        mixing = np.eye(self.types) + (np.sqrt(1 + _SHARED**2 * self.types) - 1) / self.types
        mixing = mixing.astype(np.float32)
        name_share = ((self.gold[used] > 0).sum() + 1) / (used.sum() + 2) / self.types
        start = np.log(name_share) * np.repeat([1, 0.75, 0.25, 0.75], self.types)

        def mixed(values: Floats) -> Floats:
            """Between the parameters, whose penalty is 1, and the weights, either way."""
            by_role = values.astype(np.float32).reshape(-1, self.types) @ mixing
            scaled = by_role.reshape(-1, len(_ROLE_SCALES), self.types) * _ROLE_SCALES
            return np.asarray(scaled.reshape(len(self.means), -1) * _PENALTY**-0.5)

        def loss(flat: Floats) -> tuple[float, Floats]:
            logits = _logits(self.inputs @ mixed(flat[count:]), start + flat[:count], offsets)
            probabilities = np.maximum(softmax(logits), 1e-12)
            marginals, log_totals = labels.token_marginals(probabilities, offsets)
            value = used @ (log_totals - np.log(probabilities[is_right])) + flat @ flat / 2
            errors = ((marginals - is_right) * used[:, None])[:, 1:].astype(np.float32)
            of_inputs = mixed(self.inputs.T @ _by_role(errors, offsets))
            return value, np.concatenate([errors.sum(axis=0), of_inputs.ravel()]) + flat

        zeros = np.zeros(count + len(self.means) * len(_ROLE_SCALES) * self.types)
        options = {"maxiter": _ITERATIONS, "maxcor": 5}
        flat = optimize.minimize(loss, zeros, jac=True, method="L-BFGS-B", options=options).x
        weights = mixed(flat[count:]) * self.scales[:, None]
        of_vectors, of_features = np.split(weights, [self.vector_size])
        of_unread, biases = self.means[: self.vector_size] @ of_vectors, start + flat[:count]
        return Weights(of_vectors, of_features, -self.means @ weights, of_unread, biases)


@cache
def _labels(types: int) -> LabelSet:
    """The types are numbered, since a user's name for one may look like a label."""
    names = [f"{position}-{number}" for position in _POSITIONS for number in range(types)]
    return LabelSet([OUTSIDE, *names], forbidden_weight=0)


def _logits(sums: Floats, biases: Floats, offsets: Ints) -> Floats:
    """Of each label for each token, from its scores in each role."""
    roles = sums.reshape(len(sums), len(_ROLE_SCALES), len(biases) // len(_POSITIONS))
    roles[:, _BEFORE] = _shifted(roles[:, _BEFORE], offsets, 1)
    roles[:, _AFTER] = _shifted(roles[:, _AFTER], offsets, -1)
    of_names = (_ROLES @ roles).reshape(len(sums), len(biases)) + biases
    return np.column_stack([np.zeros(len(sums)), of_names])


def _by_role(errors: Floats, offsets: Ints) -> Floats:
    """Takes a gradient back through `_logits`."""
    roles = _ROLES.T @ errors.reshape(len(errors), len(_POSITIONS), -1)
    roles[:, _BEFORE] = _shifted(roles[:, _BEFORE], offsets, -1)
    roles[:, _AFTER] = _shifted(roles[:, _AFTER], offsets, 1)
    return np.asarray(roles.reshape(len(errors), -1))


def _shifted(rows: Floats, offsets: Ints, step: int) -> Floats:
    """Each token gets the row of the one before it, or with -1 after it, within its sentence."""
    shifted, is_filled = np.roll(rows, step, axis=0), offsets[1:] > offsets[:-1]
    shifted[(offsets[:-1] if step > 0 else offsets[1:] - 1)[is_filled]] = 0
    return shifted
