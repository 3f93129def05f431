"""Average the answers of several frozen models, each with its weight for the type."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dat_spark._util.arrays import Floats, offsets_of
from dat_spark.adaptation.decoding import Decoder, best_of
from dat_spark.adaptation.part import Evidence
from dat_spark.adaptation.reading import ViewAnswer
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import types_of
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.ensemble import common_names
from dat_spark.frozen.protocol import MIN_PROBABILITY

# Scores are added as whole multiples of this, so that no sum depends on the rest of the batch.
_STEP = 2.0**-10


@dataclass(frozen=True)
class Voting:
    """A member that can't give a type counts against it only as far as it sees another."""

    # For each member, the common name of each of its types.
    names: list[dict[str, str]]
    # For each common type, the members' weights. A type that has none has equal weights.
    weights: dict[str, list[float]] = field(default_factory=dict)
    # The members that found nothing while learning, as a list of customers may. Their silence is
    # no vote against a name.
    silent: list[int] = field(default_factory=list)

    @classmethod
    def equal(cls, members: Iterable[Adapter]) -> Self:
        return cls(common_names([types_of(member.labels or ()) for member in members]))

    def combined(self, members: Mapping[str, Evidence]) -> Evidence:
        """As if one frozen model had read the views."""
        first, answers = next(iter(members.values())), []
        for given in zip(*(evidence.answers for evidence in members.values()), strict=True):
            spans = self.averaged(first.batch, [answer.spans for answer in given])
            chosen = best_of(Decoder().passing(spans), first.batch)
            answers.append(ViewAnswer(given[0].view, spans, chosen, has_probabilities=True))
        hits = self._renamed(evidence.certain for evidence in members.values())
        averages = self._renamed(evidence.average for evidence in members.values())
        named = dict(zip(members, averages, strict=True))
        return replace(first, answers=answers, certain=Spans.joined(hits), members=named)

    def averaged(self, batch: Batch, scores: Sequence[Spans]) -> Spans:
        scores = self._renamed(scores)
        spans, votes = votes_of(scores)
        kinds, types = np.unique(spans.types, return_inverse=True)
        weights, can_give = (
            np.reshape(list(map(of_type, kinds.tolist())), (-1, len(scores)))[types]
            for of_type in (self._weights_of, self._givers)
        )
        sees = np.column_stack([_coverage(batch, each, spans) for each in scores])
        totals = (weights * np.maximum(can_give, sees)).sum(axis=1)
        average = np.minimum((weights * votes).sum(axis=1) / np.maximum(totals, _STEP), 1)
        return spans.scored(average)[average >= MIN_PROBABILITY]

    def _renamed(self, scores: Iterable[Spans]) -> list[Spans]:
        return list(map(Spans.renamed, scores, self.names))

    def _weights_of(self, kind: str) -> list[float]:
        return self.weights.get(kind, [1.0] * len(self.names))

    def _givers(self, kind: str) -> list[bool]:
        """A member whose types are not known may give any."""
        return [
            number not in self.silent and (not names or kind in names.values())
            for number, names in enumerate(self.names)
        ]


def votes_of(scores: Sequence[Spans]) -> tuple[Spans, Floats]:
    """The spans that any member scores, and a row of their scores for each."""
    spans = Spans.joined(scores)
    return spans, np.column_stack([each.scores_of(spans) for each in scores])


def _coverage(batch: Batch, scores: Spans, spans: Spans) -> Floats:
    """How likely the tokens of each span are to lie in some entity, by these scores."""
    by_token = batch.token_scores(scores, np.zeros(len(scores), np.int64), 1)[:, 0]
    passed = offsets_of(np.rint(by_token / _STEP).astype(np.int64))
    firsts, stops = batch.token_ranges(spans)
    return np.asarray(_STEP * (passed[stops] - passed[firsts]) / (stops - firsts))
