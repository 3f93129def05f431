"""Account for every record of every file: read = accepted + filtered + rejected."""

from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.corpus.reading.records import FilterReason, Tally
from dat_spark.errors import TooManyRejectsError

COUNTS = ("read", "accepted", "filtered", "rejected")
_FILTERED = {f"filtered_as_{reason}": reason for reason in get_args(FilterReason)}
_REJECT = [pa.field("place", pa.int64()), pa.field("reason", pa.string())]
AUDIT = pa.schema(
    [
        ("file", pa.string()),
        *((name, pa.int64()) for name in COUNTS),
        ("rejects", pa.list_(pa.struct(_REJECT))),
        *((name, pa.int64()) for name in _FILTERED),
    ]
)
REJECTED = pa.schema([("file", pa.string()), *_REJECT])


def audit_row(file: str, tally: Tally) -> pa.Table:
    counts = [tally.accepted, tally.filtered, len(tally.rejected)]
    rejects = [(rejected.place, rejected.reason) for rejected in tally.rejected]
    reasons = [tally.filtered_as[reason] for reason in _FILTERED.values()]
    return pa.table([[v] for v in (file, sum(counts), *counts, rejects, *reasons)], schema=AUDIT)


def rejected_rows(audit: pa.Table) -> pa.Table:
    rejects = contiguous(audit["rejects"])
    files = audit["file"].take(pc.list_parent_indices(rejects))
    return pa.table([files, *rejects.flatten().flatten()], schema=REJECTED)


def record_counts(audit: pa.Table) -> dict[str, int]:
    """The totals of all files, and the count of each reason for filtering that occurred."""
    sums = {name: pc.sum(audit[name]).as_py() or 0 for name in (*COUNTS, *_FILTERED)}
    return {f"records_{name}": count for name, count in sums.items() if count or name in COUNTS}


def require_few_rejects(counts: dict[str, int], max_share: float, listed_in: str) -> None:
    rejected, read = counts["records_rejected"], counts["records_read"]
    if rejected > max_share * read:
        raise TooManyRejectsError(
            f"{rejected:,} of {read:,} records were rejected, over the share of {max_share:g} "
            f"(--max-rejected-share); {listed_in} gives the reasons"
        )
