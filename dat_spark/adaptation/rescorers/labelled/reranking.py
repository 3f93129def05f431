"""Score the candidates of a batch by what the labelled sentences taught."""

from functools import cache

import numpy as np
import pyarrow.compute as pc
from scipy.special import expit, logit

from dat_spark._util.arrays import Bools, Floats, places_in
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers.labelled.candidates import Ranges, phrase_uses
from dat_spark.adaptation.rescorers.labelled.design import Design
from dat_spark.adaptation.rescorers.labelled.features import Words, features_of
from dat_spark.adaptation.rescorers.labelled.regression import Regression
from dat_spark.adaptation.rescorers.labelled.stored import sentence_keys
from dat_spark.corpus.text.labels import Span, SpanScores
from dat_spark.frozen.protocol import MIN_PROBABILITY

# The `fold` of the weights that were fitted on all the labels. Any other's left that fold out.
ALL_FOLDS = -1


class LabelledRescorer:
    """With the table `held_out`, a sentence that it was fitted on is scored as if it were new."""

    def __init__(self, model: Model) -> None:
        self._model, self._design = model, Design.from_table(model.tables["label_design"])
        self._regression = cache(self._regression_of)

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        documents, design, tables = evidence.documents, self._design, self._model.tables
        words, folds = Words.of(evidence, self._model), np.full(len(documents), ALL_FOLDS)
        if "held_out" in tables:
            known = tables["label_folds"]
            rows = places_in(known["sentence"].to_numpy(), sentence_keys(documents.rows))
            folds = np.append(known["fold"].to_numpy(), ALL_FOLDS)[rows]
        result = {
            s: p
            for s, p in scores.items()
            if s.type not in design.names and s.type not in design.columns
        }
        for fold in np.unique(folds).tolist():
            phrases = tables["label_phrases"].filter(pc.field("fold") != fold)["phrase"].unique()
            features = features_of(
                evidence, scores, words, design, phrase_uses(documents, phrases)[:2]
            )
            is_wanted = folds[documents.encoded.sentences_of(features.ranges.firsts)] == fold
            probabilities = self._regression(fold).probabilities(features)
            result |= as_scores(features.ranges, probabilities, is_wanted, design)
        return result

    def _regression_of(self, fold: int) -> Regression:
        table = self._model.tables["label_weights"].filter(pc.field("fold") == fold)
        return Regression.from_table(table, len(self._design.types))


def as_scores(
    ranges: Ranges, probabilities: Floats, is_wanted: Bools, design: Design
) -> SpanScores:
    rows, columns = np.nonzero((probabilities >= MIN_PROBABILITY) & is_wanted[:, None])
    values = expit(
        design.slope * logit(np.minimum(probabilities[rows, columns], 1 - 1e-9)) + design.intercept
    )
    types = [design.types[column] for column in columns.tolist()]
    spans = map(Span, ranges.starts[rows].tolist(), ranges.ends[rows].tolist(), types)
    return dict(zip(spans, values.tolist(), strict=True))
