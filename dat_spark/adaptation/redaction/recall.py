"""Choose the threshold at which a recall holds, from labelled documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import betaincinv

from dat_spark._util.arrays import Floats, Ints
from dat_spark.adaptation.chain import predict
from dat_spark.adaptation.lessons import unlabelled
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.privacy import document_keys
from dat_spark.adaptation.redaction.scoring import word_scores
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.text.labels import meant_by
from dat_spark.corpus.text.words import Word
from dat_spark.errors import ConfigError, InputError
from dat_spark.frozen.adapter import Adapter

CONFIDENCE = 0.95
# Below the lowest of these, most of a text would be hidden.
_THRESHOLDS = np.geomspace(0.9, 0.0005, 80).round(5)


@dataclass(frozen=True)
class LabelledNames:
    """For each name, the lowest score among its words, and its document."""

    scores: Floats
    documents: Ints
    # Of each word outside those names.
    other_scores: Floats

    @classmethod
    def of(cls, labelled: pa.Table, model: Model, tagger: Adapter, types: Sequence[str]) -> Self:
        if "labels" not in labelled.column_names or labelled["labels"].null_count:
            raise InputError("--labelled has sentences with no labels")
        batch, names = unlabelled(labelled, model.tokenisation), Batch(labelled).marked()
        prediction = predict(model.held_out().for_redaction, batch, tagger)
        scores, _ = word_scores(model, tagger, prediction, types)
        if not len(names := names[names.is_of(k for k in names.types if meant_by(k, types))]):
            raise InputError(f"the labelled sentences mark no {' or '.join(types)}")
        is_word = batch.tokens.has(Word.LETTER, Word.DIGIT)
        is_other, lowest = is_word.copy(), []
        for first, stop in zip(*batch.token_ranges(names), strict=True):
            lowest.append(scores[first:stop][is_word[first:stop]].min(initial=1))
            is_other[first:stop] = False
        numbers = document_keys(labelled)[batch.rows_of(names)]
        return cls(np.array(lowest), numbers, scores[is_other])

    def threshold_for(self, recall: float) -> float:
        """The highest threshold that gives this recall, or an error that says what can be had."""
        if not 0 < recall < 1:
            raise ConfigError(f"--recall is {recall}; it must lie between 0 and 1, as 0.95 does")
        bounds = np.array(list(map(self.least_recall, _THRESHOLDS)))
        if bounds[-1] >= recall:
            return float(_THRESHOLDS[np.argmax(bounds >= recall)])
        found = np.mean(self.scores >= _THRESHOLDS[-1])
        remedy = "label more documents" if found > recall else "learn from labels, or add a tagger"
        raise InputError(
            f"a recall of {recall:g} can't be promised from {len(self.scores):,} names in "
            f"{len(set(self.documents.tolist())):,} documents: the most is "
            f"{np.floor(100 * bounds[-1]) / 100:g}; ask for that, or {remedy}"
        )

    def least_recall(self, threshold: float) -> float:
        """Clopper and Pearson's lower bound, as if the names of a document all fared alike."""
        sizes = np.unique(self.documents, return_counts=True)[1]
        count = sizes.sum() ** 2 / (sizes**2).sum()
        hidden = count * np.mean(self.scores >= threshold)
        return float(betaincinv(hidden, count - hidden + 1, 1 - CONFIDENCE)) if hidden else 0.0
