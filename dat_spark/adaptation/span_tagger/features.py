"""Turn columns of values into the keys of features."""

import numpy as np

from dat_spark._util.arrays import Ints
from dat_spark._util.hash_table import mix
from dat_spark._util.jit import jit


def features(columns: list[Ints], edge: int | None = None) -> Ints:
    """A matrix of keys, in which equal values differ if their columns do.

    With `edge`, a last row has that value in every column.
    """
    size = len(columns[0])
    values = np.full((len(columns), size + (edge is not None)), edge or 0, np.int64)
    for row, column in zip(values, columns, strict=True):
        row[:size] = column
    return _salted(values)


@jit
def _salted(columns: Ints) -> Ints:
    keys = np.empty((columns.shape[1], len(columns)), np.int64)
    for row in range(len(keys)):
        for column in range(len(columns)):
            keys[row, column] = mix(columns[column, row], column)
    return keys
