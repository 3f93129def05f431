"""Put the hits of the frozen model's rules back, whatever became of them."""

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorer import CERTAIN
from dat_spark.corpus.text.labels import SpanScores


class RuleHits:
    def __init__(self, model: Model) -> None:
        """It has no tables."""

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        return scores | dict.fromkeys(evidence.certain, CERTAIN) if evidence.certain else scores
