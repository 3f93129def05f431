"""Labelled sentences of the source as integers, and how they label each word."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Ints, hash_runs, offsets_of, places_of
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.forms import LOWER, SKELETON, forms_of
from dat_spark.adaptation.parts.stand_ins.design import CURRENT
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import entity_spans, has_positions, is_outside

# The source is cut into contiguous folds, and each gets its features from the others.
FOLDS = 4
# Where a token stands in its span.
ALONE, FIRST, INSIDE, LAST = range(4)

# A plain tag that fewer of the rare words have is a closed class, such as pronouns. Its words
# differ in function, so none can stand in for another.
_OPEN_SHARE = 0.02

_COUNT_STEPS = (1, 2, 4, 10, 40)
_SHARE_STEPS = (0.001, 0.1, 0.4, 0.8)
# A summary has a digit for each of those two steps in this base, and then the type.
_BASE = 8
# A word this common, and hardly ever in a name, is taken to be outside all names.
_PLAIN_COUNT, _PLAIN_SHARE = 20, 0.01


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
            return cls.of_spans(text, spans, has_spans=True)
        is_rare = text.counts[text.ids] < CURRENT.frequent_count
        rare = np.bincount(tags.ids[is_rare], minlength=len(names))
        is_name = ~np.array(list(map(is_outside, names)), bool)
        is_open = rare > _OPEN_SHARE * rare.sum() if is_name.all() else is_name
        places = np.flatnonzero(is_open[tags.ids]).tolist()
        spans = [(at, at + 1, names[tag]) for at, tag in zip(places, tags.ids[places], strict=True)]
        # Labels such as PER and O mark names token by token.
        has_spans = not is_name.all() and 2 * len(spans) < len(text.ids)
        return cls.of_spans(text, spans, has_spans)

    @classmethod
    def of_spans(cls, text: Encoded, spans: list[tuple[int, int, str]], has_spans: bool) -> Self:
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
        return np.arange(len(self.text)).repeat(self.text.lengths) * FOLDS // len(self.text)

    @cached_property
    def members(self) -> tuple[Ints, Ints]:
        return places_of(self.starts, self.ends)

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


def tally(rows: Ints | Bools, columns: Ints, shape: tuple[int, int]) -> Ints:
    """How often each pair occurs."""
    cells = rows.astype(np.int64) * shape[1] + columns
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


class WordStatistics(NamedTuple):
    """A value for each word.

    A summary is one number that holds the step of the word's count, the step of its commonest
    type's share, and that type.
    """

    counts: Ints
    is_plain: Bools
    summaries: Ints
    variant_summaries: Ints

    @property
    def is_name(self) -> Bools:
        """Whether one type has most of the word's uses, or nearly."""
        share_steps = self.summaries // _BASE % _BASE
        return np.asarray(share_steps >= len(_SHARE_STEPS) - 1)

    def without(self, is_hidden: Bools) -> "WordStatistics":
        """As if the source had never had these words."""
        return WordStatistics._make(values * ~is_hidden for values in self)


class LabelStatistics:
    """How the source labelled a word, whatever its case, and words that are spelled like it."""

    def __init__(self, table: pa.Table) -> None:
        self.table, self._keys, self._counts = table, Keys(table["key"]), padded(table["count"])
        self._is_plain, self._summaries = padded(table["is_plain"]), padded(table["summary"])

    @classmethod
    def of(cls, examples: Examples, tokens: Bools | slice = slice(None)) -> Self:
        keys, rows = np.unique(examples.forms[:, [LOWER, SKELETON]], return_inverse=True)
        shape = len(keys), 1 + len(examples.labels)
        ids, classes = examples.text.ids[tokens], examples.classes[tokens]
        tallies = tally(rows.reshape(-1, 2)[ids].ravel(), np.repeat(classes, 2), shape)
        counts = tallies.sum(axis=1)
        shares = tallies[:, 1:].max(axis=1) / np.maximum(counts, 1)
        types = tallies[:, 1:].argmax(axis=1)
        summaries = np.digitize(counts, _COUNT_STEPS) + _BASE * np.digitize(shares, _SHARE_STEPS)
        is_plain = (counts >= _PLAIN_COUNT) & (tallies[:, 0] >= (1 - _PLAIN_SHARE) * counts)
        columns = {"count": counts, "is_plain": is_plain, "summary": summaries + _BASE**2 * types}
        return cls(pa.table({"key": keys, **columns}))

    def look_up(self, forms: Ints) -> WordStatistics:
        exact, variant = (self._keys.rows_of(forms[:, column]) for column in (LOWER, SKELETON))
        counts = self._counts[exact]
        variants = self._summaries[variant] * (counts == 0)
        return WordStatistics(counts, self._is_plain[exact], self._summaries[exact], variants)


def out_of_fold_statistics(examples: Examples, folds: Ints, words: Ints) -> WordStatistics:
    """Out-of-fold label counts for each word."""
    forms, by_fold = examples.forms, []
    for fold in range(FOLDS):
        by_fold.append(LabelStatistics.of(examples, examples.folds != fold).look_up(forms))
    return WordStatistics._make(np.array(each)[folds, words] for each in zip(*by_fold, strict=True))
