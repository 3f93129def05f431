"""From the scores of spans to entities that do not overlap."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Floats
from dat_spark.adaptation.part import Evidence
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.corpus.text.labels import meant_by
from dat_spark.errors import ConfigError
from dat_spark.frozen.protocol import MIN_PROBABILITY

# A number for all types, a mapping by type, or entries such as "0.6" and "PERSON=0.2".
Threshold = float | Mapping[str, float] | Sequence[str] | str | None

ALL_TYPES = "*"
# The comma of `0,1` separates nothing, so that it is refused, and not read as 0 and then 1.
_SEPARATOR = re.compile(r",(?!\d+(?:,|$))")
# Scorers have spoken against a span, or for it, once they have moved its score by this factor.
_MOVED = 1.1
# A part that drafts answers has learned this decoder's own decisions, so a majority is enough.
_DRAFT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Decoder:
    """The score that a span needs.

    A model that is sure of a name may doubt its type or its edges. So `rival_share` of the scores
    of a span's rivals, which differ from it in only one of these, counts towards the threshold.
    """

    threshold: float = 0.5
    rival_share: float = 0.0

    def passing(self, spans: Spans) -> Spans:
        scores = spans.scores
        is_doubtful = (self.threshold / 2 <= scores) & (scores < self.threshold)
        if self.rival_share and is_doubtful.any():
            pairs = spans.overlaps(spans)
            rivals = scores[pairs.theirs] * (pairs.has_same_range != pairs.has_same_type)
            scores = scores + is_doubtful * self.rival_share * pairs.totals(rivals)
        return spans[scores >= self.threshold]

    def entities(self, evidence: Evidence, spans: Spans, thresholds: Mapping[str, float]) -> Spans:
        """`thresholds` are the user's, by type. Types that have none keep this decoder's rule."""
        passing = self.passing(spans)
        if (draft := evidence.draft) is not None:
            is_read = draft.is_doubted[evidence.batch.rows_of(passing)]
            passing = passing[is_read | (passing.scores >= _DRAFT_THRESHOLD)]
        unopposed = _unopposed(evidence, spans, passing)
        entities = best_of(passing, evidence.batch, unopposed)
        if not thresholds:
            return entities

        def least(of: Spans) -> Floats:
            names = (meant_by(kind, thresholds) or ALL_TYPES for kind in of.types.tolist())
            return np.array([thresholds.get(name, np.inf) for name in names])

        # A span that has lost to one which the user's threshold refuses does not take its place.
        kept = entities[least(entities) == np.inf]
        passing = Spans.joined([spans[confidences_of(spans) >= least(spans)], kept])
        return best_of(passing, evidence.batch, kept[unopposed.holds(kept)])


def best_of(spans: Spans, batch: Batch, first: Spans = NO_SPANS) -> Spans:
    """The spans that overlap no better one. Of equals, the one with more tokens is better.

    Those of `first` are candidates too, and better than all others.
    """
    spans = Spans.joined([spans, first])
    if (spans.starts[1:] >= spans.ends[:-1]).all():
        return spans
    firsts, stops = batch.token_ranges(spans)
    return spans.disjoint(np.lexsort((firsts - stops, -spans.scores, ~first.holds(spans))))


def confidences_of(spans: Spans) -> Floats:
    """Rounded, since the last digits of a score depend on the rest of its batch."""
    return np.minimum(spans.scores.round(9), 1.0)


def _unopposed(evidence: Evidence, spans: Spans, passing: Spans) -> Spans:
    """The frozen model's entities against which neither a view nor a scorer has spoken."""
    if not len(unanimous := evidence.unanimous):
        return unanimous
    unanimous, average = unanimous.scored(spans.scores_of(unanimous)), evidence.average
    is_unopposed = _MOVED * unanimous.scores >= average.scores_of(unanimous)
    pairs = unanimous.overlaps(passing[passing.scores > _MOVED * average.scores_of(passing)])
    is_unopposed[pairs.mine[~(pairs.has_same_range & pairs.has_same_type)]] = False
    return unanimous[is_unopposed]


def thresholds_of(given: Threshold) -> dict[str, float]:
    """By the user's name for each type, or under `ALL_TYPES`."""
    if isinstance(given, Mapping):
        return {kind: _checked(value) for kind, value in given.items()}
    if not isinstance(given, str | Sequence):
        return {} if given is None else {ALL_TYPES: _checked(given)}
    texts = [given] if isinstance(given, str) else map(str, given)
    entries = (entry for text in texts for entry in _SEPARATOR.split(text) if entry.strip())
    parts = (entry.rpartition("=") for entry in entries)
    return {kind.strip() or ALL_TYPES: _checked(value) for kind, _, value in parts}


def require_known(names: Collection[str], known: Collection[str] | None, flag: str) -> None:
    """Refuse a type that the model never gives, since a misspelt one would do nothing."""
    for name in names if known is not None else ():
        if not any(meant_by(kind, [name]) for kind in known or ()):
            listed = ", ".join(sorted(known or ()))
            raise ConfigError(f"{flag} names {name}, and the model gives only {listed}")


def _checked(value: float | str) -> float:
    try:
        if 0 <= float(value) <= 1:
            return max(float(value), MIN_PROBABILITY)
    except (TypeError, ValueError):
        pass
    raise ConfigError(f"--threshold takes numbers from 0 to 1, as in PERSON=0.2, not {value!r}")
