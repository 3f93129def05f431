"""Weigh the views of a sentence into one score for each span, and choose a valid set of spans."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dat_spark.adaptation.sentences import Sentences
from dat_spark.adaptation.views import SentenceView
from dat_spark.corpus.labels import Span, disjoint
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
class Decision:
    """How a method gets from the views' average to entities. `inspect` shows each step's name."""

    threshold: float = 0.5
    steps: Mapping[str, Rescorer] = field(default_factory=dict)


def averaged(views: Sequence[ViewScores]) -> SpanScores:
    if len(views) == 1:
        return views[0].scores
    total = sum(own.view.weight for own in views)
    scores: SpanScores = {}
    for view, own, _ in views:
        for span, probability in own.items():
            scores[span] = scores.get(span, 0) + probability * view.weight / total
    return scores


def decoded(scores: SpanScores, threshold: float) -> list[Span]:
    """The spans that reach the threshold and overlap no better one. Of equals, the longer wins."""
    passing = [span for span, score in scores.items() if score >= threshold]
    return disjoint(sorted(passing, key=lambda s: (-scores[s], s.start - s.end, s)))
