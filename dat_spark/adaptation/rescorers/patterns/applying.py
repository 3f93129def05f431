"""The user's patterns at work on the scores of spans."""

from collections.abc import Iterator

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorer import CERTAIN
from dat_spark.adaptation.rescorers.patterns.matching import HIDE, Matcher
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanIndex, SpanScores

# The share of its score that the rest of a name keeps, once a part is known to be none.
_REST_SHARE = 0.6


class PatternRescorer:
    def __init__(self, model: Model) -> None:
        self._matcher, self._model = Matcher(model.tables["patterns"]), model

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        if not (matches := self._matcher.matches(evidence.documents)):
            return scores
        index, result = SpanIndex(matches), SpanScores()
        for span, score in scores.items():
            if not (inside := sorted(index.overlapping(span.start, span.end))):
                result[span] = max(score, result.get(span, 0.0))
            elif all(match.type in (OUTSIDE, HIDE) for match in inside):
                for rest in _without(span, inside, evidence.documents):
                    result[rest] = max(_REST_SHARE * min(score, 1), result.get(rest, 0.0))
        named = (match for match in matches if match.type not in (OUTSIDE, HIDE))
        return result | dict.fromkeys(map(self._model.as_labelled, named), CERTAIN)


def _without(span: Span, matches: list[Span], documents: Documents) -> Iterator[Span]:
    """The runs of a span's words that lie between the matches."""
    starts = [span.start, *(match.end for match in matches)]
    ends = [*(match.start for match in matches), span.end]
    for start, end in zip(starts, ends, strict=True):
        (first,), (stop,) = documents.token_ranges([Span(start, end, span.type)])
        tokens = zip(
            documents.starts[first:stop].tolist(), documents.ends[first:stop].tolist(), strict=True
        )
        words = [
            (a, b) for a, b in tokens if start <= a and b <= end and documents.text[a].isalnum()
        ]
        if words:
            yield Span(words[0][0], words[-1][1], span.type)
