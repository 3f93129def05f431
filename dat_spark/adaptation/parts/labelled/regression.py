"""A multinomial regression over a candidate's types, which corrects the frozen model's odds.

With no weights it gives those odds back, so with few labels it changes little.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from dat_spark._util.arrays import Bools, Floats, Ints, column_matrix, matrix_column
from dat_spark._util.hash_table import Keys
from dat_spark.adaptation.parts.labelled.features import RangeFeatures
from dat_spark.corpus.spans import Spans
from dat_spark.frozen.protocol import MIN_PROBABILITY

# A row has a feature's weight for any name, and then for each type. The first row has the
# weights that all types share.
_WEIGHTS = pa.schema({"key": pa.int64(), "weights": pa.list_(pa.float32())})

# Few names may all be of one kind, so the penalty rises as they get fewer. At 40 it has doubled.
_PENALTY, _FEW_NAMES, _ITERATIONS = 1.0, 40, 40
_LEAST_WEIGHT = 0.003


@dataclass(frozen=True)
class Regression:
    keys: Keys
    weights: Floats
    shared: Floats

    @classmethod
    def fit(cls, features: RangeFeatures, classes: Ints, is_used: Bools) -> Self:
        """`classes` has each candidate's type, or -1."""
        from scipy import optimize

        keys = Keys(np.unique(features.keys[is_used[features.owners]]))
        matrix = _matrix(features, keys)[is_used]
        transposed = matrix.T.tocsr()
        offsets, by_type = features.offsets[is_used], features.by_type[is_used]
        is_right = classes[is_used, None] == np.arange(offsets.shape[1])
        shape, count = (len(keys), 1 + offsets.shape[1]), by_type.shape[2]
        penalty = _PENALTY * (1 + (_FEW_NAMES / max(is_right.sum(), 1)) ** 2)

        def loss(flat: Floats) -> tuple[float, Floats]:
            odds = _odds(matrix @ flat[count:].reshape(shape), offsets, by_type @ flat[:count])
            weights = np.exp(odds)
            totals = 1 + weights.sum(axis=1)
            errors = weights / totals[:, None] - is_right
            of_keys = transposed @ np.column_stack([errors.sum(axis=1), errors])
            gradient = np.concatenate([np.tensordot(errors, by_type), of_keys.ravel()])
            value = np.log(totals).sum() - odds[is_right].sum() + penalty / 2 * flat @ flat
            return value, gradient + penalty * flat

        options = {"maxiter": _ITERATIONS, "maxcor": 5}
        start = np.zeros(count + shape[0] * shape[1])
        flat = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        # Rounded, so that a model's id does not depend on the processor's last digits.
        weights = flat[count:].reshape(shape).round(3)
        is_kept = np.abs(weights).max(axis=1) >= _LEAST_WEIGHT
        return cls(Keys(keys.keys[is_kept]), weights[is_kept], flat[:count].round(3))

    @classmethod
    def from_table(cls, table: pa.Table, types: int) -> Self:
        weights = column_matrix(table["weights"][1:], 1 + types)
        return cls(Keys(table["key"][1:]), weights, np.array(table["weights"][0].as_py()))

    def to_table(self) -> pa.Table:
        first = pa.table([[0], [self.shared]], schema=_WEIGHTS)
        others = pa.table([self.keys.keys, matrix_column(self.weights)], _WEIGHTS.names)
        return pa.concat_tables([first, others.cast(_WEIGHTS)])

    def spans(self, features: RangeFeatures, is_wanted: Bools, types: list[str]) -> Spans:
        """The wanted ranges, with the probability of each type that is at all likely."""
        sums, ranges = _matrix(features, self.keys) @ self.weights, features.ranges
        weights = np.exp(_odds(sums, features.offsets, features.by_type @ self.shared))
        probabilities = weights / (1 + weights.sum(axis=1, keepdims=True))
        rows, columns = np.nonzero((probabilities >= MIN_PROBABILITY) & is_wanted[:, None])
        names, scores = np.array(types)[columns], probabilities[rows, columns]
        return Spans.of(ranges.starts[rows], ranges.ends[rows], names, scores)


def _odds(sums: Floats, offsets: Floats, shared: Floats) -> Floats:
    return np.asarray(np.minimum(offsets + shared + sums[:, :1] + sums[:, 1:], 30))


def _matrix(features: RangeFeatures, keys: Keys) -> sparse.csr_matrix:
    columns = keys.rows_of(features.keys)
    is_known = columns < len(keys)
    cells = features.values[is_known], (features.owners[is_known], columns[is_known])
    return sparse.csr_matrix(cells, (len(features.ranges), len(keys)))
