"""Pull each use of a name towards the frozen model's answers on all its uses."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dat_spark._util.arrays import Bools, Floats, Ints, hash_strings, places_of
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark.adaptation.part import Evidence, Scorer
from dat_spark.adaptation.parts.pool.plausibility import Plausibility
from dat_spark.adaptation.phrases import Names, name_keys
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE

# The expected uses of a name as each type or as O, in whole `STEP`s so that they add exactly.
# `Will` is pooled apart from `will`.
POOL = pa.schema(
    {"key": pa.int64(), "capital": pa.bool_(), "type": pa.string(), "count": pa.int64()}
)
STEP = 2.0**-10


class Uses(NamedTuple):
    """Of names in a batch. Their `ranges` have no type."""

    ranges: Spans
    names: Ints
    has_capital: Bools

    @classmethod
    def of(cls, names: Names, batch: Batch, capitals: Bools, spans: Spans, keys: Ints) -> Self:
        """Those on our tokens, and those of the spans, whose edges may lie inside a token."""
        (firsts, stops, found), rows = names.uses(batch.tokens), names.keys.rows_of(keys)
        known = spans[rows < len(names.keys)]
        tokens = batch.token_ranges(known)[0]
        has_capital, inner = capitals[tokens], np.flatnonzero(known.starts != batch.starts[tokens])
        has_capital[inner] = [batch.text[start].isupper() for start in known.starts[inner]]
        on_tokens = batch.starts[firsts], batch.ends[stops - 1], found, capitals[firsts]
        of_spans = known.starts, known.ends, rows[rows < len(names.keys)], has_capital
        uses = np.concatenate([on_tokens, of_spans], axis=1, dtype=np.int64)
        starts, ends, found, flags = uses[
            :, np.unique(uses[0] << 32 | uses[1], return_index=True)[1]
        ]
        return cls(
            Spans(starts, ends, np.full(len(ends), ""), np.zeros(len(ends))), found, flags > 0
        )

    def alone(self, spans: Spans) -> Floats:
        """For each, the probability that its characters are no part of a longer name."""
        pairs = self.ranges.overlaps(spans)
        return np.maximum(1 - pairs.totals(spans.scores[pairs.theirs] * pairs.is_around), 0)


class _Index(NamedTuple):
    """A form is 2 * a name's number, + 1 with a capital. Its types start at row `firsts[form]`."""

    names: Names
    uses: Floats
    firsts: Ints
    types: NDArray[np.str_]
    counts: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Pool(Scorer):
    name = "pool"

    pool: pa.Table
    plausibility: Plausibility | None = None
    # How many of the pooled uses the frozen model's answer on the sentence at hand is worth, and
    # the least share of the score that this answer keeps.
    own_count: float = 1.0
    own_share: float = 0.1

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        spans = self.voted(evidence, spans)
        if self.plausibility is None or not evidence.has_probabilities:
            return spans
        if not (is_name := spans.is_of(self.plausibility.types)).any():
            return spans
        names, scores = spans[is_name], spans.scores.copy()
        features = self.plausibility.features(evidence, names, self.uses_of(evidence.batch, names))
        scores[is_name] = self.plausibility.linear.probabilities(features)
        return spans.scored(scores)

    def voted(self, evidence: Evidence, spans: Spans) -> Spans:
        batch, index = evidence.batch, self._index
        uses = Uses.of(index.names, batch, evidence.capitals, spans, name_keys(batch, spans))
        forms = 2 * uses.names + uses.has_capital
        is_read = evidence.total_weights[batch.rows_of(uses.ranges)] > 0
        entries, owners = places_of(index.firsts[forms], index.firsts[forms + is_read])
        if not len(entries):
            return spans
        totals = index.uses[forms[owners]]
        weights = np.minimum(totals / (totals + self.own_count), 1 - self.own_share)
        shares = uses.alone(spans)[owners] * index.counts[entries] / totals
        voted = Spans(
            uses.ranges.starts[owners], uses.ranges.ends[owners], index.types[entries], shares
        )
        scores = (1 - weights) * spans.scores_of(voted) + weights * shares
        return spans.updated(Spans.of(voted.starts, voted.ends, voted.types, scores))

    def uses_of(self, batch: Batch, spans: Spans) -> Floats:
        """How often each span's text is of its type. One that is not pooled has the use at hand."""
        keys, counts = self._by_type
        rows = keys.rows_of(mix(name_keys(batch, spans), hash_strings(spans.types.tolist())))
        return np.where(rows < len(keys), counts[rows], spans.scores)

    def types(self, given: set[str]) -> set[str]:
        return given | {*self.pool["type"].unique().to_pylist()}

    def for_another_tagger(self) -> None:
        return None

    @cached_property
    def _index(self) -> _Index:
        keys, numbers = np.unique(self.pool["key"], return_inverse=True)
        forms = 2 * numbers + np.array(self.pool["capital"], np.int64)
        counts, types = (
            self.pool["count"].to_numpy() * STEP,
            np.array(self.pool["type"].to_pylist(), str),
        )
        named = np.flatnonzero(types != OUTSIDE)
        named = named[np.argsort(forms[named], kind="stable")]
        firsts = np.searchsorted(forms[named], np.arange(2 * len(keys) + 1))
        totals = np.bincount(forms, counts, 2 * len(keys)).astype(float)
        return _Index(Names(keys), totals, firsts, types[named], counts[named])

    @cached_property
    def _by_type(self) -> tuple[Keys, Floats]:
        pairs = mix(np.array(self.pool["key"]), hash_strings(self.pool["type"]))
        keys, numbers = np.unique(pairs, return_inverse=True)
        return Keys(keys), padded(STEP * np.bincount(numbers, self.pool["count"]))
