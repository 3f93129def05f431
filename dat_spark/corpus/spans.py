"""The spans that labels mark."""

from collections.abc import Sequence
from typing import NamedTuple

_SPAN_PREFIXES = ("B-", "I-", "E-", "S-", "L-", "U-")


class Span(NamedTuple):
    start: int
    end: int
    type: str


def marks_spans(distinct: set[str]) -> bool:
    """Whether these labels are of a scheme such as BIO, and not plain tags."""
    return distinct <= {"B", "I", "O"} or any(
        label.startswith(_SPAN_PREFIXES) for label in distinct
    )


def entity_spans(labels: Sequence[str]) -> set[Span]:
    """The spans of IOB1, BIO, BIOES or BILOU labels. A span that lacks its B still counts."""
    spans, start, before, kind = set(), 0, "O", ""
    for place, label in enumerate([*labels, "O"]):
        prefix, own = (label[0], label[2:]) if label[1:2] in ("-", "") and label else ("I", label)
        goes_on = before in "BI" and prefix in "IEL" and own == kind
        if not goes_on:
            if before != "O":
                spans.add(Span(start, place, kind))
            start = place
        before, kind = prefix, own
    return spans
