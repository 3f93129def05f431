"""Rescore each use of a phrase by the frozen model's answers on all its other uses."""

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.methods.repair.constants import Constants
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers.pooled.uses import UNIT, PhraseFinder, capitals_of
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores


class PhraseVotes:
    def __init__(self, model: Model) -> None:
        table, self._constants = (
            model.tables["pool"],
            Constants.from_table(model.tables["constants"]),
        )
        phrases = contiguous(table["phrase"]).dictionary_encode()
        self._finder = PhraseFinder(phrases.dictionary)
        self._counts: dict[tuple[int, bool], dict[str, float]] = {}
        columns = (column.to_pylist() for column in (phrases.indices, *table.columns[1:]))
        for phrase, capital, kind, count in zip(*columns, strict=True):
            self._counts.setdefault((phrase, capital), {})[kind] = count * UNIT

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        constants, pooled = self._constants, dict(scores)
        capitals = capitals_of(evidence.views[-1].text.view)
        for start, end, phrase, has_capital, alone in self._finder.uses(
            evidence.documents, capitals, scores
        ):
            if counts := self._counts.get((phrase, has_capital)):
                uses = sum(counts.values())
                weight = min(uses / (uses + constants.own_count), 1 - constants.own_share)
                share = weight * alone / uses
                for kind, count in counts.items():
                    if kind != OUTSIDE:
                        span = Span(start, end, kind)
                        pooled[span] = (1 - weight) * scores.get(span, 0) + share * count
        return pooled
