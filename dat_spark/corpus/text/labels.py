"""Label schemes, of gold data and of taggers alike. Nothing else interprets a label."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple

OUTSIDE = "O"

_USUAL_TYPES = {
    "person": "per",
    "pers": "per",
    "location": "loc",
    "gpe": "loc",
    "fac": "loc",
    "organization": "org",
    "organisation": "org",
}

# Outside, begin, inside, end, and single: a span of one token.
Position = Literal["O", "B", "I", "E", "S"]

_OUTSIDE_SPELLINGS = ("O", "o", "0")
# BILOU writes last and unit, BMES middle, and BMEWO whole.
_POSITIONS: dict[str, Position] = {
    **{"B": "B", "I": "I", "M": "I", "E": "E", "L": "E"},
    **dict.fromkeys("SUW", "S"),
}
_PREFIXED = re.compile(r"(?P<position>[BIMELSUW])(?:[-_](?P<type>.*))?", re.IGNORECASE | re.DOTALL)
_SUFFIXED = re.compile(r"(?P<type>.+)[-_](?P<position>[BIMELSU])", re.IGNORECASE | re.DOTALL)
_UNNAMED = re.compile(r"(?:LABEL[-_])?(-?\d+)(?:\.0)?", re.IGNORECASE)
# Some sets of plain tags have an O too, but on far fewer of their tokens.
_MIN_OUTSIDE_SHARE = 0.2


class Span(NamedTuple):
    start: int
    end: int
    type: str


# Spans may overlap. A plain tag, such as a part of speech, is a span of one token.
SpanScores = dict[Span, float]


class Label(NamedTuple):
    """`is_bare` if it names no position, as `PER` does. It then counts as inside."""

    position: Position
    type: str
    is_bare: bool = False


@lru_cache(maxsize=4096)
def parse_label(label: str) -> Label:
    """Read `B-PER`, `B_PER`, `b-per`, `PER-B`, `PER` or `O`, in IOB, BIOES, BILOU or BMES."""
    if label in _OUTSIDE_SPELLINGS:
        return Label("O", "")
    if found := _PREFIXED.fullmatch(label) or _SUFFIXED.fullmatch(label):
        return Label(_POSITIONS[found["position"].upper()], found["type"] or "")
    return Label("I", label, is_bare=True)


def is_outside(label: str) -> bool:
    return label in _OUTSIDE_SPELLINGS


def count_labels(sentences: Iterable[Sequence[str]]) -> Counter[str]:
    return Counter(chain.from_iterable(sentences))


def has_positions(labels: Iterable[str]) -> bool:
    """Whether these distinct labels are of a scheme such as BIO."""
    parsed = {label: parse_label(label) for label in labels}
    inside = {label: found for label, found in parsed.items() if found.position != "O"}
    if all(not found.is_bare and not found.type for found in inside.values()):
        # Single letters may be plain tags, such as E for an emoticon.
        return not inside or any(label in "BIbi" for label in inside)
    return any(
        not found.is_bare and found.type and (found.position in "BI" or re.match("[ESLU]-", label))
        for label, found in inside.items()
    )


def marks_spans(counts: Mapping[str, int]) -> bool:
    """Whether labels with these counts mark spans. If not, they are plain tags, such as POS."""
    if has_positions(counts):
        return True
    outside = sum(counts.get(label, 0) for label in _OUTSIDE_SPELLINGS)
    return not unnamed(counts) and outside >= _MIN_OUTSIDE_SHARE * sum(counts.values())


def unnamed(labels: Iterable[str]) -> list[str]:
    """The labels, such as `3` or `LABEL_3`, if all are numbers that stand for unknown names."""
    distinct = sorted(set(labels))
    are_numbers = all(map(_UNNAMED.fullmatch, distinct))
    return distinct if are_numbers and distinct != ["0"] else []


@lru_cache(maxsize=4096)
def label_number(label: str) -> int | None:
    """3 for `3`, `3.0` or `LABEL_3`, and None for a label that is a name."""
    return int(found[1]) if (found := _UNNAMED.fullmatch(label)) else None


def entity_spans(labels: Sequence[str]) -> set[Span]:
    """The spans that a sentence's labels mark. A span that lacks its B still counts."""
    spans: list[Span] = []
    start, end, kind, is_open = 0, -1, "", False
    for place, name in [pair for pair in enumerate(labels) if pair[1] not in _OUTSIDE_SPELLINGS]:
        position, named, _ = parse_label(name)
        if not (is_open and end == place and position in "IE" and named == kind):
            spans += [Span(start, end, kind)] if end >= 0 else []
            start, kind = place, named
        end, is_open = place + 1, position in "BI"
    return {*spans, Span(start, end, kind)} if end >= 0 else set()


def f1_between(gold: Sequence[Sequence[str]], found: Sequence[Sequence[str]]) -> float:
    """From 0 to 1: of exact spans, or where the gold has plain tags, the accuracy."""
    has_spans = marks_spans(count_labels(gold))
    units = entity_spans if has_spans else enumerate
    first = {(row, unit) for row, own in enumerate(gold) for unit in units(own)}
    second = {(row, unit) for row, own in enumerate(found) for unit in units(own)}
    return 2 * len(first & second) / max(len(first) + len(second), 1)


def types_of(labels: Iterable[str]) -> list[str]:
    """The distinct types that these labels name, in order."""
    return sorted({parse_label(label).type for label in labels if not is_outside(label)})


def bio_labels(spans: Iterable[Span], length: int) -> list[str]:
    """The BIO labels of a sentence with these spans, which don't overlap."""
    labels = [OUTSIDE] * length
    for start, end, kind in spans:
        suffix = f"-{kind}" if kind else ""
        labels[start:end] = [f"B{suffix}"] + [f"I{suffix}"] * (end - start - 1)
    return labels


def disjoint(spans: Sequence[Span]) -> list[Span]:
    """In order of place, those that overlap no span that was given before them."""
    kept, is_taken = [], bytearray(max((span.end for span in spans), default=0))
    for span in spans:
        if is_taken.find(1, span.start, span.end) < 0:
            kept.append(span)
            is_taken[span.start : span.end] = b"\1" * (span.end - span.start)
    return sorted(kept)


# Persons, places and organisations, as `usual_type` spells them.
USUAL_NAMES = frozenset(["per", "loc", "org"])


def usual_type(kind: str) -> str:
    """In lower case, and as CoNLL abbreviates it if OntoNotes or a tool spells it otherwise."""
    return _USUAL_TYPES.get(kind.lower(), kind.lower())


def meant_by(kind: str, names: Collection[str]) -> str | None:
    """The user's name for this type: its own in any letter case, or else PERSON for PER."""
    same = (name for name in names if name.lower() == kind.lower())
    alike = (name for name in names if usual_type(name) == usual_type(kind))
    return next(same, None) or next(alike, None)
