"""Label schemes, of gold data and of taggers alike. Nothing else interprets a label."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple

OUTSIDE = "O"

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
_UNNAMED = re.compile(r"(?:LABEL[-_])?-?\d+(?:\.0)?", re.IGNORECASE)
# Some sets of plain tags have an O too, but on far fewer of their tokens.
_MIN_OUTSIDE_SHARE = 0.2


class Span(NamedTuple):
    start: int
    end: int
    type: str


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
    inside = {label: own for label, own in parsed.items() if own.position != "O"}
    if all(not own.is_bare and not own.type for own in inside.values()):
        # Single letters may be plain tags, such as E for an emoticon.
        return not inside or any(label in "BIbi" for label in inside)
    return any(
        not own.is_bare and own.type and (own.position in "BI" or re.match("[ESLU]-", label))
        for label, own in inside.items()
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


def entity_spans(labels: Sequence[str]) -> set[Span]:
    """The spans that a sentence's labels mark. A span that lacks its B still counts."""
    spans, start, before = set(), 0, Label("O", "")
    for place, label in enumerate(map(parse_label, [*labels, OUTSIDE])):
        goes_on = before.position in "BI" and label.position in "IE" and label.type == before.type
        if not goes_on:
            if before.position != "O":
                spans.add(Span(start, place, before.type))
            start = place
        before = label
    return spans


def bio_labels(spans: Iterable[Span], length: int) -> list[str]:
    """The BIO labels of a sentence with these spans, which don't overlap."""
    labels = [OUTSIDE] * length
    for start, end, kind in spans:
        suffix = f"-{kind}" if kind else ""
        labels[start:end] = [f"B{suffix}"] + [f"I{suffix}"] * (end - start - 1)
    return labels


def disjoint(spans: Iterable[Span]) -> list[Span]:
    """In order of place, those that overlap no span that was given before them."""
    kept, taken = [], set[int]()
    for span in spans:
        if taken.isdisjoint(places := range(span.start, span.end)):
            kept.append(span)
            taken.update(places)
    return sorted(kept)
