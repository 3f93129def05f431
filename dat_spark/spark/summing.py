"""The two sides of `sum_by` on Spark.

Keys are hashed into buckets, and Spark shuffles and sorts one blob for each bucket's rows. Its own
aggregation would convert every row twice, which takes several times as long as adding them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, contiguous, hash_rows, hash_strings
from dat_spark.corpus.dataset import summed
from dat_spark.spark.stages import Tables, unpacked

BUCKET = "sum_bucket"

# Rows that a task adds up by itself before it hands them on.
_HELD_ROWS = 500_000


def bucket_count(parallelism: int) -> int:
    """A task holds one bucket's distinct keys at a time."""
    return max(256, 16 * parallelism)


def bucketed(keys: Sequence[str], buckets: int, tables: Tables) -> Tables:
    for table in _partly_summed(keys, tables):
        hashes = hash_rows(np.column_stack([_numbers(contiguous(table[key])) for key in keys]))
        yield table.append_column(BUCKET, pa.array(hashes % buckets, pa.int32()))


def bucket_sums(keys: Sequence[str], blobs: Tables) -> Tables:
    """The blobs come sorted by bucket, so sums are final wherever a new bucket starts."""
    parts, rows, limit, last = list[pa.Table](), 0, _HELD_ROWS, None
    for table in unpacked(blobs):
        bucket = table[BUCKET][0].as_py()
        if bucket != last and rows > _HELD_ROWS // 10:
            yield summed(pa.concat_tables(parts), *keys)
            parts, rows, limit = [], 0, _HELD_ROWS
        elif rows > limit:
            parts = [summed(pa.concat_tables(parts), *keys)]
            rows, limit = len(parts[0]), max(_HELD_ROWS, 2 * len(parts[0]))
        parts.append(table.drop_columns(BUCKET))
        rows, last = rows + len(table), bucket
    if parts:
        yield summed(pa.concat_tables(parts), *keys)


def _partly_summed(keys: Sequence[str], tables: Tables) -> Tables:
    parts: list[pa.Table] = []
    for table in tables:
        parts.append(table)
        if sum(map(len, parts)) > 2 * _HELD_ROWS:
            parts = [summed(pa.concat_tables(parts), *keys)]
            if len(parts[0]) > _HELD_ROWS:
                yield parts.pop()
    if parts:
        yield summed(pa.concat_tables(parts), *keys)


def _numbers(column: pa.Array) -> Ints:
    if pa.types.is_integer(column.type):
        return np.asarray(column.fill_null(0), np.int64)
    return hash_strings(column.cast(pa.string()).fill_null(""))
