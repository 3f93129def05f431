"""Find the rows of 64-bit keys."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dat_spark._util.arrays import Floats, Ints, whole
from dat_spark._util.jit import jit
from dat_spark.adaptation.methods.pooled.forms import mix
from dat_spark.lm.model import ABSENT, find, hashed


class Keys:
    """Distinct keys. A missing one has the row `len(keys)`, where `padded` puts a zero."""

    def __init__(self, keys: Ints | pa.ChunkedArray) -> None:
        self.keys = np.array(keys, np.int64)
        self._slots, places = hashed(np.zeros_like(self.keys), self.keys)
        self._rows = np.zeros(len(self._slots), np.int32)
        self._rows[places] = np.arange(len(places))

    @classmethod
    def repeated_in(cls, keys: Ints) -> Self:
        """Those that occur at least twice: a feature seen once teaches nothing."""
        ordered = np.sort(keys, axis=None)
        again = ordered[1:][ordered[1:] == ordered[:-1]]
        return cls(again[np.diff(again, prepend=~again[:1]) != 0])

    def __len__(self) -> int:
        return len(self.keys)

    def rows_of(self, keys: Ints) -> Ints:
        return _rows_of(self._slots, self._rows, keys.ravel(), len(self)).reshape(keys.shape)


def padded(values: NDArray[Any] | pa.ChunkedArray) -> NDArray[Any]:
    """The values, and a zero in the row of a missing key."""
    array = np.asarray(values)
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])


def matrix_column(matrix: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def column_matrix(column: pa.ChunkedArray) -> Floats:
    return np.array(whole(column).flatten()).reshape(len(column), column.type.list_size)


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


@jit
def _rows_of(slots: Ints, rows: Ints, keys: Ints, missing: int) -> Ints:
    found = np.empty(len(keys), np.int32)
    for place, key in enumerate(keys):
        slot = find(slots, 0, key)
        found[place] = missing if slot == ABSENT else rows[slot]
    return found
