"""Account for every record of every file: read = accepted + filtered + rejected."""

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.corpus.reading.records import Tally
from dat_spark.errors import TooManyRejectsError

COUNTS = ("read", "accepted", "filtered", "rejected")
_REJECT = [pa.field("place", pa.int64()), pa.field("reason", pa.string())]
AUDIT = pa.schema(
    [
        ("file", pa.string()),
        *((name, pa.int64()) for name in COUNTS),
        ("rejects", pa.list_(pa.struct(_REJECT))),
    ]
)
REJECTED = pa.schema([("file", pa.string()), *_REJECT])


def audit_row(file: str, tally: Tally) -> pa.Table:
    counts = [tally.accepted, tally.filtered, len(tally.rejected)]
    rejects = [(rejected.place, rejected.reason) for rejected in tally.rejected]
    return pa.table([[value] for value in (file, sum(counts), *counts, rejects)], schema=AUDIT)


def rejected_rows(audit: pa.Table) -> pa.Table:
    rejects = contiguous(audit["rejects"])
    files = audit["file"].take(pc.list_parent_indices(rejects))
    return pa.table([files, *rejects.flatten().flatten()], schema=REJECTED)


def record_counts(audit: pa.Table) -> dict[str, int]:
    return {f"records_{name}": pc.sum(audit[name]).as_py() or 0 for name in COUNTS}


def require_few_rejects(counts: dict[str, int], max_share: float, listed_in: str) -> None:
    rejected, read = counts["records_rejected"], counts["records_read"]
    if rejected > max_share * read:
        raise TooManyRejectsError(
            f"{rejected:,} of {read:,} records were rejected, over the share of {max_share:g} "
            f"(--max-rejected-share); {listed_in} gives the reasons"
        )
