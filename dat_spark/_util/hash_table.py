"""Open-addressing hash tables of 64-bit keys, for NumPy and for compiled loops."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dat_spark._util.arrays import Ints
from dat_spark._util.jit import jit, jit_leaf

ABSENT = -1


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
        is_repeat = ordered[1:] == ordered[:-1]
        return cls(ordered[1:][is_repeat & np.diff(is_repeat, prepend=False)])

    def __len__(self) -> int:
        return len(self.keys)

    def rows_of(self, keys: Ints) -> Ints:
        return _rows_of(self._slots, self._rows, keys.ravel(), len(self)).reshape(keys.shape)


def padded(values: NDArray[Any] | pa.ChunkedArray) -> NDArray[Any]:
    """The values, and a zero in the row of a missing key."""
    array = np.asarray(values)
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])


@jit
def mix(first: Any, second: Any) -> Any:
    """One key for two; of numbers or of arrays.

    A compiled loop must not call it on numbers that it knows to be positive. The compiler assumes
    that their product can't overflow, and so gives other keys.
    """
    key = (first ^ (first >> 29)) * 0x2545F4914F6CDD1D + second + 1
    return (key ^ (key >> 32)) * 0x1B03738712FAD5C9


@jit_leaf
def _probe(keys: Ints, key: int) -> int:
    """The slot that holds the key, or the empty one where it would go."""
    mask = len(keys) - 1
    slot = (key * 0x2545F4914F6CDD1D >> 32) & mask
    while keys[slot] != key and keys[slot] != ABSENT:
        slot = (slot + 1) & mask
    return slot


@jit_leaf
def find(keys: Ints, first: int, second: int) -> int:
    """The slot of a pair, or `ABSENT`."""
    slot = _probe(keys, first << 32 | second)
    return ABSENT if keys[slot] == ABSENT else slot


@jit
def find_all(keys: Ints, firsts: Ints, seconds: Ints) -> Ints:
    return np.array([find(keys, firsts[i], seconds[i]) for i in range(len(seconds))], np.int64)


@jit
def hashed(firsts: Ints, seconds: Ints) -> tuple[Ints, Ints]:
    """A table of distinct pairs for `find`, and the slot of each."""
    size = 2
    while size < 2 * len(seconds):
        size *= 2
    keys, slots = np.full(size, ABSENT, np.int64), np.empty(len(seconds), np.int64)
    for i in range(len(seconds)):
        key = firsts[i] << 32 | seconds[i]
        slots[i] = _probe(keys, key)
        keys[slots[i]] = key
    return keys, slots


@jit
def _rows_of(slots: Ints, rows: Ints, keys: Ints, missing: int) -> Ints:
    found = np.empty(len(keys), np.int32)
    for place, key in enumerate(keys):
        slot = find(slots, 0, key)
        found[place] = missing if slot == ABSENT else rows[slot]
    return found
