"""What a reader makes of a file, and of each of its records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import pyarrow as pa

from dat_spark.corpus.text.labels import Span

FilterReason = Literal["empty", "other_language", "no_page"]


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

    Without a `document_id` it is named by its file and its `place`. Records of one document give
    that document's place instead, as `document_place` among their columns.
    """

    place: int
    columns: dict[str, Any]
    # How many characters it takes in the file, if it has more fields than its text.
    size: int = 0
    # The labelled spans of a document's characters.
    spans: list[Span] | None = None
    # A passage of raw text counts as its lines.
    count: int = 1


@dataclass(frozen=True, slots=True)
class Filtered:
    """A sound record that is not wanted, such as an image or a page in another language."""

    place: int
    count: int = 1
    reason: FilterReason = "empty"


@dataclass(frozen=True, slots=True)
class Rejected:
    """A bad record. `place` is its line, or in an archive or table its number, from 1."""

    place: int | None
    reason: str

    @classmethod
    def too_large(cls, place: int, limit: int) -> Self:
        return cls(place, f"the record is over {limit:,} bytes (--max-document-bytes)")

    @classmethod
    def too_long(cls, place: int, limit: int) -> Self:
        return cls(place, f"the sentence is over {limit:,} tokens (--max-sentence-tokens)")

    @classmethod
    def because_of(cls, error: Exception) -> Self:
        reason = str(error).encode(errors="replace").decode()
        if isinstance(error, UnreadableError | BadRecordError):
            return cls(getattr(error, "place", None), reason)
        return cls(None, f"it can't be read ({type(error).__name__}: {reason[:200]})")


Outcome = Record | Filtered | Rejected


class UnreadableError(Exception):
    """Nothing more can be read from this file."""

    def __init__(self, reason: str, place: int | None = None) -> None:
        super().__init__(reason)
        self.place = place


class BadRecordError(Exception):
    """This record can't be used, but the next one may be."""


# What a file's content can make a library raise. Trying again would not help, so one such file
# must not stop a stream for good. A failing store, disk or memory is none of these.
CONTENT_FAULTS = (
    *(UnreadableError, BadRecordError, ValueError, TypeError, LookupError, ArithmeticError),
    *(RecursionError, NotImplementedError, pa.ArrowCapacityError),
)


@dataclass
class Tally:
    """What became of a file's records."""

    accepted: int = 0
    filtered: int = 0
    rejected: list[Rejected] = field(default_factory=list)
    stops_at_a_reject: bool = False
    filtered_as: Counter[FilterReason] = field(default_factory=Counter)

    @property
    def has_stopped(self) -> bool:
        return self.stops_at_a_reject and bool(self.rejected)

    def count(self, outcome: Filtered | Rejected) -> None:
        if isinstance(outcome, Rejected):
            self.rejected.append(outcome)
        else:
            self.filtered += outcome.count
            self.filtered_as[outcome.reason] += outcome.count

    def add(self, other: Self, member: str | None = None) -> None:
        """`member` is the file of a zip archive that `other` counted."""
        self.accepted += other.accepted
        self.filtered += other.filtered
        self.filtered_as += other.filtered_as
        for rejected in other.rejected:
            reason = f"{member}: {rejected.reason}" if member else rejected.reason
            self.rejected.append(replace(rejected, reason=reason))


def quoted_names(names: Sequence[str]) -> str:
    """A header, short enough for a message."""
    return ", ".join(repr(name[:30]) for name in names[:20])
