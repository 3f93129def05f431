"""Report how far this process has read into a corpus."""

from collections.abc import Iterator
from itertools import accumulate

import pyarrow as pa

from dat_spark._util.time_left import TimeLeft
from dat_spark.corpus.reading.plan import Plan
from dat_spark.io.location import Location, reading_position


def read_with_progress(plan: Plan, role: str) -> Iterator[pa.Table]:
    """A batch counts as done when the next is asked for, so the work on it is included."""
    # A manifest gives no sizes, so each of its files counts the same.
    sizes = {Location.of(piece.file.path): piece.file.size or 1 for piece in plan.pieces}
    ends, progress = dict(zip(sizes, accumulate(sizes.values()), strict=True)), TimeLeft(role)
    total = sum(sizes.values())
    for batch in plan.read():
        file, offset = reading_position() or (None, 0)
        yield batch
        if file in sizes:
            unread = 0 if offset is None else max(sizes[file] - offset, 0)
            progress.update((ends[file] - unread) / total)
