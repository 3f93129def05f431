"""What a reader makes of a file and of each of its records, and the account of them all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.corpus.text.labels import Span
from dat_spark.errors import InputError, TooManyRejectsError

FilterReason = Literal["empty", "other_language", "no_page", "header"]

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


@dataclass(frozen=True)
class FileLayout:
    """The columns that a file gives. `chosen` says where they come from, if there was a choice."""

    fields: list[pa.Field] = field(default_factory=list)
    chosen: str = ""
    # Warnings, each of which names the flag that settles it.
    ambiguities: tuple[str, ...] = ()


@dataclass(slots=True)
class Record:
    """One sentence (`tokens`), or a document to split (`text`), by the schema's column names.

    Without a `document_id` it is named by its file and its `place`. The records of one document
    give that document's place too.
    """

    place: int
    columns: dict[str, Any]
    # How many characters it takes in the file, if it has more fields than its text.
    size: int = 0
    # The labelled spans of a document's characters.
    spans: list[Span] | None = None
    # A passage of raw text counts as its lines.
    count: int = 1
    document_place: int | None = None
    # Which of its fields were read, where each record of a file has its own.
    chosen: str = ""


@dataclass(frozen=True)
class Records:
    """Records by column. They are all sentences, or all documents. See `Record` for the fields."""

    table: pa.Table
    places: Sequence[int]
    document_places: Sequence[int]
    counts: Sequence[int]
    spans: Sequence[list[Span] | None]
    # The names of labels that are numbers, if the table came with them.
    label_names: tuple[str, ...] = ()
    # A table keeps its sentences of no words, so that callers can match its rows with ours.
    keeps_empty: bool = False


@dataclass(frozen=True, slots=True)
class Filtered:
    """A sound record that is not wanted, such as an image or a page in another language."""

    place: int
    reason: FilterReason = "empty"


@dataclass(frozen=True, slots=True)
class Rejected:
    """A bad record. `place` is its line, or in an archive or table its number, from 1.

    Rejects are stored and shown where the text may not be, so `reason` never quotes the record.
    """

    place: int | None
    reason: str
    # The characters of a bad line, which the offsets of later lines count.
    size: int = 0

    @classmethod
    def too_large(cls, place: int, limit: int) -> Self:
        return cls(place, f"the record is over {limit:,} bytes (--max-document-bytes)")

    @classmethod
    def because_of(cls, error: Exception, place: int | None = None) -> Self:
        """A library's message is left out, since it may quote the value that it failed on."""
        if isinstance(error, ContentError):
            return cls(error.place or place, str(error).encode(errors="replace").decode())
        return cls(place, f"it can't be read ({type(error).__name__})")


Outcome = FileLayout | Record | Records | Filtered | Rejected


class ContentError(Exception):
    """A fault in what a file holds.

    A reader that catches it loses one record. Where none does, the rest of the file is lost.
    """

    def __init__(self, reason: str, place: int | None = None) -> None:
        super().__init__(reason)
        self.place = place


@contextmanager
def faults_named(name: str) -> Iterator[None]:
    """Inside this, nothing is passed over: a fault is the user's error in this file or table."""
    try:
        yield
    except ContentError as error:
        raise InputError.at(name, error.place, str(error)) from error


# What a file's content can make a library raise. Trying again would not help, so one such file
# must not stop a stream for good. A failing store, disk or memory is none of these.
CONTENT_FAULTS = (
    *(ContentError, ValueError, TypeError, LookupError, ArithmeticError),
    *(RecursionError, NotImplementedError, pa.ArrowCapacityError),
)


@dataclass
class Tally:
    """What became of a file's records."""

    accepted: int = 0
    filtered_as: Counter[FilterReason] = field(default_factory=Counter)
    rejected: list[Rejected] = field(default_factory=list)
    # The address of each empty record that has one, by which its host is known.
    empty_urls: list[str] = field(default_factory=list)

    @property
    def filtered(self) -> int:
        return self.filtered_as.total()


def audit_row(file: str, tally: Tally) -> pa.Table:
    """The account of every record of a file: read = accepted + filtered + rejected."""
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
