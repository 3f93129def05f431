"""Take punctuation, links and emoji off the edges of spans, on tokenised input."""

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.views import covered
from dat_spark.corpus.text.labels import Span, SpanScores


class EdgeTrimmer:
    """Its table has the tokens that `may_start` or `may_end` a span, as in `$5` and `Acme Inc.`"""

    def __init__(self, model: Model) -> None:
        (row,) = model.tables["edges"].to_pylist()
        self._may_start, self._may_end = frozenset(row["may_start"]), frozenset(row["may_end"])

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        documents, view = evidence.documents, evidence.views[-1].text.view
        words = documents.encoded.tokens.to_pylist()
        is_shown = covered(view.starts, view.stops, len(words))
        starts, stops = (places.tolist() for places in documents.token_ranges(scores))
        is_raw = documents.is_raw[documents.rows_of(scores)].tolist()
        result: SpanScores = {}
        for (span, score), start, end, is_kept in zip(
            scores.items(), starts, stops, is_raw, strict=True
        ):
            if not is_kept:
                inside = [
                    p for p in range(start, end) if is_shown[p] and any(map(str.isalnum, words[p]))
                ]
                if not inside:
                    continue
                first, stop = inside[0], inside[-1] + 1
                first -= first > start and words[first - 1] in self._may_start
                stop += stop < end and words[stop] in self._may_end
                span = Span(int(documents.starts[first]), int(documents.ends[stop - 1]), span.type)
            result[span] = result.get(span, 0.0) + score
        return result
