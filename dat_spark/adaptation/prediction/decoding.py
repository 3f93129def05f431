"""From the scores of spans to entities that do not overlap."""

from collections.abc import Collection
from dataclasses import dataclass
from math import fsum

import numpy as np

from dat_spark.adaptation.stored_constants import StoredConstants
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span, SpanIndex, SpanScores, disjoint


@dataclass(frozen=True)
class Decoding(StoredConstants):
    """The score that a span needs.

    A model that is sure of a name may doubt its type or its edges. So `rival_share` of the scores
    of a span's rivals, which differ from it in only one of these, counts towards the threshold.
    """

    threshold: float = 0.5
    rival_share: float = 0.0

    def passing(self, scores: SpanScores) -> list[Span]:
        passing = [span for span, score in scores.items() if score >= self.threshold]
        doubtful = [s for s, p in scores.items() if self.threshold / 2 <= p < self.threshold]
        if self.rival_share and doubtful:
            index = SpanIndex(scores)
            for span in doubtful:
                others = (
                    other for other in index.overlapping(span.start, span.end) if other != span
                )
                rivals = [scores[o] for o in others if o[:2] == span[:2] or o.type == span.type]
                if scores[span] + self.rival_share * fsum(rivals) >= self.threshold:
                    passing.append(span)
        return passing


def best_of(
    spans: Collection[Span], scores: SpanScores, documents: Documents, first: Collection[Span] = ()
) -> list[Span]:
    """The spans that overlap no better one. Of equals, the one with more tokens is better.

    Those in `first` are better than all others.
    """
    ordered = sorted(spans)
    starts, stops = documents.token_ranges(ordered)
    values = np.array([scores.get(span, 0.0) for span in ordered])
    ranks = np.lexsort((starts - stops, -values, np.array([span not in first for span in ordered])))
    return disjoint([ordered[place] for place in ranks.tolist()])
