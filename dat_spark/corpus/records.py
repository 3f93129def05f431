"""What a reader makes of each record of a file."""

from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(slots=True)
class Record:
    """One sentence (`tokens`), or a document to split (`text`), by the schema's column names."""

    place: int
    columns: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Filtered:
    """A sound record that is not wanted, such as an image or a page in another language."""

    place: int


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


Outcome = Record | Filtered | Rejected


class UnreadableError(Exception):
    """Nothing more can be read from this file."""

    def __init__(self, reason: str, place: int | None = None) -> None:
        super().__init__(reason)
        self.place = place


class BadRecordError(Exception):
    """This record can't be used, but the next one may be."""


@dataclass
class Tally:
    """What became of a file's records."""

    accepted: int = 0
    filtered: int = 0
    rejected: list[Rejected] = field(default_factory=list)

    def count(self, outcome: Outcome) -> None:
        if isinstance(outcome, Rejected):
            self.rejected.append(outcome)
        self.accepted += isinstance(outcome, Record)
        self.filtered += isinstance(outcome, Filtered)
