"""Weigh the views of a sentence into one score for each span, and choose a valid set of spans."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import NamedTuple

from dat_spark.adaptation.sentences import Sentences
from dat_spark.adaptation.views import SentenceView
from dat_spark.corpus.text.labels import Span, disjoint
from dat_spark.frozen.protocol import SpanScores


class ViewScores(NamedTuple):
    """What the frozen model made of one view, on the original tokens."""

    view: SentenceView
    scores: SpanScores
    # Its own best entities.
    spans: Collection[Span] = ()


# From a batch, its views' scores and its spans' scores so far, to new scores. It changes none.
Rescorer = Callable[[Sentences, Sequence[Sequence[ViewScores]], list[SpanScores]], list[SpanScores]]


@dataclass(frozen=True)
class Decoding:
    """How a method gets from the views' average to entities. `inspect` shows each step's name."""

    threshold: float = 0.5
    steps: Mapping[str, Rescorer] = field(default_factory=dict)
    rival_share: float = 0.0


def averaged(views: Sequence[ViewScores]) -> SpanScores:
    if len(views) == 1:
        return views[0].scores
    total = sum(own.view.weight for own in views)
    scores: SpanScores = {}
    for view, own, _ in views:
        for span, probability in own.items():
            scores[span] = scores.get(span, 0) + probability * view.weight / total
    return scores


def decoded(scores: SpanScores, threshold: float, rival_share: float = 0.0) -> list[Span]:
    """The spans that reach the threshold and overlap no better one. Of equals, the longer wins.

    A model that is sure of a name may doubt its type or its edges. So `rival_share` of the scores
    of a span's rivals, which differ from it in only one of these, counts towards the threshold.
    """
    passing = [span for span, score in scores.items() if score >= threshold]
    if rival_share and (
        doubtful := [s for s, p in scores.items() if threshold / 2 <= p < threshold]
    ):
        by_token = defaultdict(list)
        for span in scores:
            for token in range(span.start, span.end):
                by_token[token].append(span)
        for span in doubtful:
            others = {own for at in range(span.start, span.end) for own in by_token[at]} - {span}
            rivals = (own for own in others if own[:2] == span[:2] or own.type == span.type)
            if scores[span] + rival_share * fsum(map(scores.__getitem__, rivals)) >= threshold:
                passing.append(span)
    return disjoint(sorted(passing, key=lambda s: (-scores[s], s.start - s.end, s)))
