"""Average the answers of several frozen models, each with its weight for the type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, offsets_of
from dat_spark.adaptation.prediction.decoding import Decoding, best_of
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.prediction.projection import ViewAnswer
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span, SpanScores, renamed, types_of
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.ensemble import common_names
from dat_spark.frozen.protocol import MIN_PROBABILITY

# A model's table named `ensemble`, with a row for each type of each member. `member` is a row of
# its `frozen_model`, whose `own_type` is the ensemble's `type`.
ENSEMBLE = pa.schema(
    {
        "member": pa.int64(),
        "own_type": pa.string(),
        "type": pa.string(),
        "weights": pa.list_(pa.float64()),
    }
)
# Scores are added as whole multiples of this, so that no sum depends on the rest of the batch.
UNIT = 2.0**-10


@dataclass(frozen=True)
class Voting:
    """`names` has the common name of each member's types, and `weights` the members' for each type.

    A type that has none has equal weights.
    """

    names: Sequence[Mapping[str, str]]
    weights: Mapping[str, Floats]

    @classmethod
    def equal(cls, members: Sequence[Adapter]) -> Self:
        return cls(common_names([types_of(member.labels or ()) for member in members]), {})

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        names: list[dict[str, str]] = [{} for _ in table["weights"][0]]
        weights = {}
        for member, own, kind, shares in zip(*table.to_pydict().values(), strict=True):
            names[member][own], weights[kind] = kind, np.array(shares)
        return cls(names, weights)

    def to_table(self) -> pa.Table:
        rows = [
            (member, own, kind, self._weights_of(kind).tolist())
            for member, names in enumerate(self.names)
            for own, kind in names.items()
        ]
        return pa.table([[row[n] for row in rows] for n in range(4)], schema=ENSEMBLE)

    def combined(self, members: Mapping[str, Evidence]) -> Evidence:
        """As if one frozen model had read the views."""
        documents, views = next(iter(members.values())).documents, []
        for answers in zip(*(evidence.views for evidence in members.values()), strict=True):
            scores = self.averaged(documents, [answer.scores for answer in answers])
            chosen = set(best_of(Decoding().passing(scores), scores, documents))
            views.append(ViewAnswer(answers[0].text, scores, chosen, has_probabilities=True))
        hits = (dict.fromkeys(evidence.certain, 1.0) for evidence in members.values())
        certain = {span for named in map(renamed, hits, self.names) for span in named}
        named = dict(zip(members, self.names, strict=True))
        return Evidence(documents, views, certain, members, named)

    def averaged(self, documents: Documents, scores: Sequence[SpanScores]) -> SpanScores:
        """A member that can't give a type counts against it only as far as it sees another."""
        scores = list(map(renamed, scores, self.names))
        spans, votes = votes_of(scores)
        kinds, types = np.unique([span.type for span in spans], return_inverse=True)
        weights, can_give = (
            np.reshape(list(map(of_type, kinds.tolist())), (-1, len(scores)))[types]
            for of_type in (self._weights_of, self._givers)
        )
        sees = np.column_stack([_coverage(documents, each, spans) for each in scores])
        totals = (weights * np.maximum(can_give, sees)).sum(axis=1)
        average = np.minimum((weights * votes).sum(axis=1) / np.maximum(totals, UNIT), 1)
        pairs = zip(spans, average.tolist(), strict=True)
        return {span: score for span, score in pairs if score >= MIN_PROBABILITY}

    def _weights_of(self, kind: str) -> Floats:
        return self.weights.get(kind, np.ones(len(self.names)))

    def _givers(self, kind: str) -> list[bool]:
        """A member whose types are not known may give any."""
        return [not types or kind in types for types in self._types]

    @cached_property
    def _types(self) -> list[set[str]]:
        return [set(names.values()) for names in self.names]


def votes_of(scores: Sequence[SpanScores]) -> tuple[list[Span], Floats]:
    """The spans that any member scores, and a row of their scores for each."""
    spans = list(dict.fromkeys(span for each in scores for span in each))
    return spans, np.column_stack([[each.get(span, 0.0) for span in spans] for each in scores])


def _coverage(documents: Documents, scores: SpanScores, spans: list[Span]) -> Floats:
    """How likely the tokens of each span are to lie in some entity, by these scores."""
    changes = np.zeros(len(documents.starts) + 1, np.int64)
    units = np.rint(np.array(list(scores.values())) / UNIT).astype(np.int64)
    for places, sign in zip(documents.token_ranges(scores), (1, -1), strict=True):
        np.add.at(changes, places, sign * units)
    passed = offsets_of(np.minimum(np.cumsum(changes), round(1 / UNIT)))
    firsts, stops = documents.token_ranges(spans)
    return np.asarray(UNIT * (passed[stops] - passed[firsts]) / (stops - firsts))
