"""The part of a report that shows the top names, and those that changed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.divergence.names.comparison import Names
from dat_spark.divergence.names.counting import NAME, Name
from dat_spark.divergence.names.mentions import mention_columns, mentions
from dat_spark.divergence.privacy import excerpt

Row = dict[str, Any]

_TOP, _MOST_TYPES, _MOST_CHANGED, _MOST_UNSURE = 20, 12, 50, 15
_CONTEXT_TOKENS = 7
_EXAMPLES = pa.schema(dict.fromkeys([*NAME, "before", "word", "after"], pa.string()))


class Context(NamedTuple):
    """A word or name in its sentence."""

    before: str
    word: str
    after: str

    @classmethod
    def of(cls, sentences: pa.Table, row: int, first: int, last: int) -> Self:
        """Of these tokens of a row, as they are written."""
        batch = Batch(sentences[row : row + 1])
        last = min(last, len(batch.ends) - 1)
        start, end = (
            batch.starts[max(first - _CONTEXT_TOKENS, 0)],
            batch.ends[last:][: _CONTEXT_TOKENS + 1][-1],
        )
        edges = start, batch.starts[first], batch.ends[last], end
        return cls(*(excerpt(batch.text, *pair) for pair in pairwise(map(int, edges))))


@dataclass(frozen=True)
class NameSection:
    """Each row has the columns of `NAME_ROWS`, an `example` and a `trend`."""

    target: str
    baseline: str
    names: Names
    changed: list[Row]
    # Fewer than one name is expected to differ as much by chance, but that is not rare enough.
    unsure: list[Row]
    top: dict[str, list[Row]]

    @classmethod
    def of(
        cls, target: str, baseline: str, names: Names, tagged: Dataset | None, trend: Sequence[int]
    ) -> Self:
        """`tagged` is the target's text, for examples, and `trend` the periods to plot."""
        present = names.top
        labels = pc.unique(present["label"]).to_pylist()[:_MOST_TYPES]
        top = {n: present.filter(pc.field("label") == n)[:_TOP].to_pylist() for n in labels}
        changed = names.changed[:_MOST_CHANGED].to_pylist()
        is_unsure = pc.field("change").is_null() & (pc.field("expected_by_chance") < 1)
        unsure = names.table.filter(is_unsure).sort_by("expected_by_chance")
        section = cls(target, baseline, names, changed, unsure[:_MOST_UNSURE].to_pylist(), top)
        rows = [row for each in (changed, section.unsure, *top.values()) for row in each]
        keys = [(row["label"], row["name"]) for row in rows]
        examples = {} if tagged is None else _examples(tagged, set(keys), names)
        trends = names.trends(keys, trend)
        for row, key in zip(rows, keys, strict=True):
            row |= {"example": examples.get(key), "trend": trends[key]}
        return section


def _examples(tagged: Dataset, keys: Collection[Name], names: Names) -> dict[Name, Context]:
    """The first mention of each name or of its acronym, under any of its merged types."""
    wanted = {key: key for key in keys}
    for (label, acronym), full in names.aliases.items():
        if (label, full) in keys:
            wanted[label, acronym] = label, full
    for own, merged in names.merged_types.items():
        wanted |= {(own, key): name for (label, key), name in wanted.items() if label == merged}
    rows = tagged.select(
        *dict.fromkeys(mention_columns(tagged.schema) + needed_columns(tagged.schema))
    )
    found = rows.then(partial(_first_mentions, rows.share(wanted)), _EXAMPLES).collect()
    listed = map(dict.values, reversed(found.to_pylist()))
    return {(label, key): Context(*parts) for label, key, *parts in listed}


def _first_mentions(
    shared: Shared[Mapping[Name, Name]], batches: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    wanted, found = shared(), dict[Name, Row]()
    for batch in batches:
        for mention in mentions(batch):
            if (name := wanted.get((mention.label, mention.key))) and name not in found:
                context = Context.of(batch, mention.row, mention.first_token, mention.last_token)
                found[name] = dict(zip(_EXAMPLES.names, [*name, *context], strict=True))
    if found:
        yield pa.Table.from_pylist(list(found.values()), _EXAMPLES)
