"""Put the hits of the frozen model's rules back, whatever became of them."""

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorer import CERTAIN
from dat_spark.corpus.text.labels import SpanScores


class RuleHits:
    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        hits = dict.fromkeys(map(self._model.as_labelled, evidence.certain), CERTAIN)
        return scores | hits if hits else scores
