"""A logistic regression over the features of a name.

It leaves alone the types that are not names, such as dates, a script with no capitals, and a
frozen model that only votes.
"""

from collections import Counter
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from dat_spark.adaptation.methods.repair.rewriter import RepairRewriter
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers.plausibility.features import features_of
from dat_spark.adaptation.rescorers.plausibility.weights import (
    LITTLE_TEXT,
    MUCH_TEXT,
    SUBWORDS,
    WEIGHTS,
)
from dat_spark.adaptation.rescorers.pooled.uses import UNIT, phrases_of
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.corpus.dataset import summed
from dat_spark.corpus.text.labels import OUTSIDE, SpanScores

_WEIGHTS = pa.schema([("feature", pa.string()), ("weight", pa.float64())])
# A type is one of names if this share of its uses has a capital.
_NAME_SHARE, _FEWEST_USES = 0.6, 3
_MUCH_TOKENS = 600_000


def learn_name_types(model: Model, inputs: LearningInputs) -> dict[str, pa.Table]:
    """Nothing is weighed where neither a source nor the frozen model shows the case of words."""
    if "pool" not in model.tables or not (
        inputs.sources or (inputs.tagger and inputs.tagger.word_counts)
    ):
        return {}
    uses, as_name = Counter[str](), Counter[str]()
    for _, has_capital, kind, count in zip(*model.tables["pool"].to_pydict().values(), strict=True):
        uses[kind] += count
        as_name[kind] += count * has_capital
    types = [
        k
        for k in sorted(uses.keys() - {OUTSIDE})
        if as_name[k] >= max(_NAME_SHARE * uses[k], _FEWEST_USES / UNIT)
    ]
    if inputs.tagger and inputs.tagger.reads_subwords:
        column = SUBWORDS
    elif pc.sum(model.tables["words"]["count"]).as_py() >= _MUCH_TOKENS:
        column = MUCH_TEXT
    else:
        column = LITTLE_TEXT
    weights = pa.table([list(WEIGHTS), [row[column] for row in WEIGHTS.values()]], schema=_WEIGHTS)
    return {"plausibility": weights, "name_types": pa.table({"type": pa.array(types, pa.string())})}


class Plausibility:
    def __init__(self, model: Model) -> None:
        self._weights = dict(zip(*model.tables["plausibility"].to_pydict().values(), strict=True))
        self._types = set(model.tables["name_types"]["type"].to_pylist())
        pool = model.tables["pool"]
        phrases, types, counts = (
            summed(pool.drop_columns("capital"), "phrase", "type").to_pydict().values()
        )
        self._uses = dict(zip(zip(phrases, types, strict=True), counts, strict=True))
        self._source = cast(RepairRewriter, model.learned_rewriter).repairer.source

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        names, features = self.candidates(evidence, scores)
        if not (names and self._weights):
            return scores
        odds = sum(weight * features[name] for name, weight in self._weights.items())
        return scores | dict(zip(names, expit(odds).tolist(), strict=True))

    def candidates(
        self, evidence: Evidence, scores: SpanScores
    ) -> tuple[SpanScores, dict[str, Any]]:
        names = {span: score for span, score in scores.items() if span.type in self._types}
        if not (names and any(answer.has_probabilities for answer in evidence.views)):
            return {}, {}
        phrases = phrases_of(evidence.documents, names).to_pylist()
        # A phrase that is not pooled has only the use at hand.
        uses = [
            UNIT * self._uses.get((phrase, span.type), score / UNIT)
            for phrase, (span, score) in zip(phrases, names.items(), strict=True)
        ]
        return names, features_of(evidence, names, self._source, np.array(uses))
