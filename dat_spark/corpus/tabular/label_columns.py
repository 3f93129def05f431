"""Which of a CoNLL file's columns holds its labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from dat_spark.corpus.text.labels import OUTSIDE, has_positions, marks_spans, parse_label

# The phrase types of the Penn Treebank, which a column of chunks has.
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}


class LabelColumn(NamedTuple):
    """`place` is -1 if there is none."""

    place: int = -1
    has_positions: bool = False
    marks_entities: bool = False
    ambiguities: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def is_positioned(label: str) -> bool:
    """Whether it is outside, or names a position as `B-PER` does."""
    return not parse_label(label).is_bare


def choose_label_column(columns: Mapping[int, Sequence[str]]) -> LabelColumn:
    """The last column of entities that is no inner layer; or else of chunks; or else the last."""
    counts = {index: Counter(labels) for index, labels in columns.items()}
    positioned = [index for index in columns if _has_positions(counts[index])]
    chunks = [index for index in positioned if _are_chunks(counts[index])]
    entities = [index for index in positioned if index not in chunks] or [
        index for index in columns if index not in chunks and _are_bare_types(counts[index])
    ]
    marked = {
        index: {
            row for row, label in enumerate(columns[index]) if parse_label(label).position != "O"
        }
        for index in entities
    }
    outer = [i for i in entities if not any(_is_inner(marked[i], o) for o in marked.values())]
    index = (outer or chunks or list(columns) or [-1])[-1]
    ambiguities: tuple[str, ...] = ()
    if len(entities) > 1:
        listed = " and ".join(str(other + 1) for other in entities)
        ambiguities = (
            f"columns {listed} have entity labels; {index + 1} is read (--label-column)",
        )
    return LabelColumn(index, index in positioned, index in entities, ambiguities)


def _has_positions(counts: Counter[str]) -> bool:
    inside = Counter({k: n for k, n in counts.items() if parse_label(k).position != "O"})
    positioned = sum(count for label, count in inside.items() if is_positioned(label))
    return has_positions(inside) and positioned > inside.total() / 2


def _are_chunks(counts: Counter[str]) -> bool:
    types = {parse_label(label).type.upper() for label in counts} - {""}
    return len(types & _PHRASES) > len(types) / 2


def _are_bare_types(counts: Counter[str]) -> bool:
    # A column of nothing but 0 is more likely a number than a label.
    return marks_spans(counts) and (OUTSIDE in counts or len(counts) > 1)


def _is_inner(marked: set[int], other: set[int]) -> bool:
    return marked < other or 0 < 2 * len(marked) <= len(other)
