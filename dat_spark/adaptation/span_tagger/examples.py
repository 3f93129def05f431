"""Labelled sentences of the source, as the integers that the span tagger is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Ints, hash_runs, offsets_of, ranks_in_runs
from dat_spark.adaptation.span_tagger.constants import CURRENT
from dat_spark.adaptation.span_tagger.forms import forms_of
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import entity_spans, has_positions, is_outside

# The source is cut into contiguous folds, and each gets its features from the others.
FOLDS = 4
# Where a token stands in its span.
ALONE, FIRST, INSIDE, LAST = range(4)

# A plain tag that fewer of the rare words have is a closed class, such as pronouns. Its words
# differ in function, so none can stand in for another.
_OPEN_SHARE = 0.02


@dataclass(frozen=True)
class Examples:
    """Span i is the tokens `starts[i]:ends[i]`, and has the label `labels[types[i]]`."""

    text: Encoded
    labels: list[str]
    has_spans: bool
    starts: Ints
    ends: Ints
    types: Ints

    @classmethod
    def of(cls, tokens: pa.ChunkedArray, labels: pa.ChunkedArray) -> Self:
        text, tags = Encoded.of(tokens), Encoded.of(labels)
        names = tags.words.to_pylist()
        if has_positions(names):
            spans = [
                (first + start, first + end, label)
                for first, sentence in zip(text.offsets.tolist(), labels.to_pylist(), strict=False)
                for start, end, label in sorted(entity_spans(sentence or []))
            ]
            return cls._of_spans(text, spans, has_spans=True)
        rare = np.bincount(
            tags.ids[text.counts[text.ids] < CURRENT.frequent_count], minlength=len(names)
        )
        is_name = ~np.array(list(map(is_outside, names)), bool)
        is_open = rare > _OPEN_SHARE * rare.sum() if is_name.all() else is_name
        places = np.flatnonzero(is_open[tags.ids]).tolist()
        spans = [(at, at + 1, names[tag]) for at, tag in zip(places, tags.ids[places], strict=True)]
        # Labels such as PER and O mark names token by token.
        has_spans = not is_name.all() and 2 * len(spans) < len(text.ids)
        return cls._of_spans(text, spans, has_spans)

    @classmethod
    def _of_spans(
        cls, text: Encoded, spans: Sequence[tuple[int, int, str]], has_spans: bool
    ) -> Self:
        labels = sorted({label for _, _, label in spans})
        numbers = {label: number for number, label in enumerate(labels)}
        rows = np.array([(start, end, numbers[label]) for start, end, label in spans], np.int64)
        starts, ends, types = rows.reshape(-1, 3).T
        return cls(text, labels, has_spans, starts, ends, types)

    @cached_property
    def forms(self) -> Ints:
        return forms_of(self.text.words)

    @cached_property
    def folds(self) -> Ints:
        """The fold of each token."""
        sentences = np.repeat(np.arange(len(self.text)), np.diff(self.text.offsets))
        return sentences * FOLDS // len(self.text)

    @cached_property
    def members(self) -> tuple[Ints, Ints]:
        return span_tokens(self.starts, self.ends)

    @cached_property
    def classes(self) -> Ints:
        """For each token, 0 outside the spans, or 1 + its type."""
        places, spans = self.members
        classes = np.zeros(len(self.text.ids), np.int64)
        classes[places] = 1 + self.types[spans]
        return classes

    @cached_property
    def states(self) -> Ints:
        """For each token, its class, plus the number of types times its position in the span."""
        places, spans = self.members
        is_first, is_last = places == self.starts[spans], places == self.ends[spans] - 1
        positions = np.select([is_first & is_last, is_first, is_last], [ALONE, FIRST, LAST], INSIDE)
        states = self.classes.copy()
        states[places] += len(self.labels) * positions
        return states

    @property
    def state_count(self) -> int:
        return 1 + len(self.labels) * (4 if self.has_spans else 1)

    @cached_property
    def phrases(self) -> tuple[Ints, Ints]:
        """For each span, the first with the same words and type, and how many there are."""
        places, _ = self.members
        keys = hash_runs(self.text.ids[places], offsets_of(self.ends - self.starts)) + self.types
        _, firsts, groups, counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        return firsts[groups], counts[groups]


def span_tokens(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The place of each token that is in a span, and that span."""
    spans = np.repeat(np.arange(len(starts)), ends - starts)
    return starts[spans] + ranks_in_runs(spans), spans


def tally(rows: Ints | Bools, columns: Ints, shape: tuple[int, int]) -> Ints:
    """How often each pair occurs."""
    cells = rows.astype(np.int64) * shape[1] + columns
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
