"""Array types, and the few array operations that several layers share."""

from collections.abc import Collection, Iterator, Sized
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dat_spark._util.jit import jit, jit_leaf

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
# Python's strings in an array. For a few of them, it is far quicker to work on than Arrow's.
Strings = NDArray[np.object_]


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one contiguous array."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def matrix_column(matrix: NDArray[Any]) -> pa.FixedSizeListArray:
    """A matrix as a column with a list for each row."""
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def column_matrix(column: pa.ChunkedArray, width: int | None = None) -> NDArray[Any]:
    """Lists of equal length as a matrix. `width` is needed unless their type states it."""
    return np.array(contiguous(column).flatten()).reshape(
        len(column), width or column.type.list_size
    )


def offsets_of(lengths: Ints | Bools) -> Ints:
    """Where each run of the given lengths starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def lengths_of(strings: Collection[Sized]) -> Ints:
    return np.fromiter(map(len, strings), np.int64, len(strings))


def places_of(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Each place of each range `starts[i]:stops[i]`, and the number i of its range."""
    lengths = np.maximum(stops - starts, 0)
    owners = np.arange(len(starts)).repeat(lengths)
    return np.arange(len(owners)) + (starts - offsets_of(lengths)[:-1])[owners], owners


def covered(starts: Ints, stops: Ints, length: int) -> Bools:
    """Which of `length` places lie in any of the ranges."""
    is_covered = np.zeros(length, bool)
    is_covered[places_of(starts, stops)[0]] = True
    return is_covered


def ranks_in_runs(keys: NDArray[Any]) -> Ints:
    """0, 1, 2, ... along each run of equal keys."""
    places = np.arange(len(keys))
    starts = np.ones(len(keys), bool)
    starts[1:] = keys[1:] != keys[:-1]
    return places - np.maximum.accumulate(np.where(starts, places, 0))


def sorted_distinct(values: Ints) -> Ints:
    """`np.unique` by sorting, which on many values is many times faster than its hashing."""
    values = np.sort(values, axis=None)
    return np.compress(np.diff(values, prepend=~values[:1]) != 0, values)


def blocks_of(offsets: Ints, size: int) -> Iterator[tuple[slice, Ints]]:
    """Whole runs in blocks of about `size` places: each block, and the offsets within it."""
    cuts = np.flatnonzero(np.diff(offsets[:-1] // size, prepend=-1))
    for first, stop in pairwise([*cuts, len(offsets) - 1]):
        yield slice(offsets[first], offsets[stop]), offsets[first : stop + 1] - offsets[first]


def places_in(ordered: Ints, values: Ints) -> Ints:
    """The index of each value in a sorted array, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    places = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.where(ordered[places] == values, places, -1)


@jit_leaf
def hash_step(state: Any, value: Any) -> Any:
    """The finaliser of SplitMix64."""
    state += np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@jit
def hash_runs(values: NDArray[np.integer[Any]], offsets: Ints) -> Ints:
    """A 64-bit hash of each run of values, the same on every machine and in every release."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for run in range(len(hashes)):
        state = np.uint64(0)
        for place in range(offsets[run], offsets[run + 1]):
            state = hash_step(state, values[place])
        hashes[run] = np.int64(state)
    return hashes


def hash_rows(matrix: Ints) -> Ints:
    """`hash_runs` of each row."""
    rows, width = matrix.shape
    return hash_runs(matrix.astype(np.int64).ravel(), np.arange(rows + 1) * width)


def utf8_of(strings: pa.Array) -> tuple[NDArray[np.uint8], Ints]:
    """The bytes of the strings, and their offsets there."""
    if not len(strings):
        return np.frombuffer(b"", np.uint8), np.zeros(1, np.int64)
    if strings.type != pa.string():
        strings = strings.cast(pa.string())
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return np.frombuffer(data or b"", np.uint8), bounds.astype(np.int64)


def hash_strings(strings: pa.Array | pa.ChunkedArray | list[str]) -> Ints:
    """`hash_runs` of each string's UTF-8 bytes."""
    array = pa.array(strings, pa.string()) if isinstance(strings, list) else contiguous(strings)
    return hash_runs(*utf8_of(array))
