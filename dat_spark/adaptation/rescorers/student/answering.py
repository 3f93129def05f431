"""The student's answers on a batch, and which sentences it leaves to the frozen model."""

from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import (
    Bools,
    Floats,
    column_matrix,
    matrix_column,
    offsets_of,
    places_in,
)
from dat_spark._util.hash_table import Keys
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence, StudentAnswer
from dat_spark.adaptation.rescorers.labelled.stored import sentence_keys
from dat_spark.adaptation.rescorers.student.features import Text, WordVectors, text_of
from dat_spark.adaptation.rescorers.student.network import Network, matrices_in, matrices_table
from dat_spark.adaptation.rescorers.student.training import WIDTH, Weights
from dat_spark.adaptation.stored_constants import StoredConstants
from dat_spark.adaptation.views import Rewrites
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores
from dat_spark.frozen.marginals import LabelSet

# Probabilities are rounded to this, so that no answer depends on the size of its batch.
_UNIT = 2.0**-14
# So many tokens at a time keep the layers' values in the processor's cache.
_BLOCK_TOKENS = 1024


@dataclass(frozen=True)
class Budget(StoredConstants):
    types: list[str]
    # The frozen model reads the sentences with more doubt than this, to read about this share.
    most_doubt: float
    share: float


def student_tables(keys: Keys, weights: Weights, vectors: WordVectors) -> dict[str, pa.Table]:
    features = {"key": keys.keys, "vector": matrix_column(weights.features[:-1])}
    # The last row of the features stands for all that it lacks.
    matrices = [weights.features[-1:], weights.projection, *weights.network.layers]
    return {
        "student_features": pa.table(features),
        "student_layers": matrices_table(matrices),
        "student_words": vectors.table,
    }


class Student:
    """As a rescorer, it puts its own scores into the sentences that the frozen model skipped."""

    def __init__(self, model: Model) -> None:
        tables = self._tables = model.tables
        self.budget = Budget.from_table(tables["student"])
        self._vectors = WordVectors(tables["student_words"])
        self._keys = Keys(tables["student_features"]["key"])
        unknown, projection, *layers = matrices_in(tables["student_layers"])
        features = np.vstack([column_matrix(tables["student_features"]["vector"], WIDTH), unknown])
        self._weights = Weights(features, projection, Network(layers))
        self._labels = LabelSet(label_names(self.budget.types))

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        if (answer := evidence.student) is None:
            return scores
        is_kept = answer.is_doubted[evidence.documents.rows_of(scores)]
        return dict(compress(scores.items(), is_kept.tolist())) | answer.scores

    def answer(self, documents: Documents, translation: Rewrites) -> StudentAnswer:
        words, _ = translation.applied_to(documents.encoded)
        probabilities = self.probabilities(text_of(documents.encoded, words, self._vectors))
        doubts = doubts_of(documents, probabilities)
        is_doubted = doubts > self.budget.most_doubt
        if "held_out" in self._tables:
            # Through its teacher, the student has learned from the labels that are to be scored.
            labelled = self._tables["label_folds"]["sentence"].to_numpy()
            is_doubted |= places_in(labelled, sentence_keys(documents.rows)) >= 0
        return StudentAnswer(self.scores(documents, probabilities, ~is_doubted), is_doubted, doubts)

    def probabilities(self, text: Text) -> Floats:
        """Of each label, for each token."""
        weights, parts = self._weights, list[Floats]([np.empty((0, len(self._labels.names)))])
        words = weights.embedded(self._keys.rows_of(text.keys), self._vectors.matrix[text.vectors])
        cuts = np.flatnonzero(np.diff(text.offsets[:-1] // _BLOCK_TOKENS, prepend=-1))
        for first, stop in pairwise([*cuts, len(text.offsets) - 1]):
            offsets = text.offsets[first : stop + 1]
            hidden = words[text.ids[offsets[0] : offsets[-1]]]
            parts.append(weights.network.forward(hidden, offsets - offsets[0])[0])
        return np.asarray(np.rint(np.concatenate(parts) / _UNIT) * _UNIT)

    def scores(self, documents: Documents, probabilities: Floats, rows: Bools) -> SpanScores:
        lengths = documents.encoded.lengths
        tokens = np.flatnonzero(np.repeat(rows, lengths))
        spans, values = self._labels.span_marginals(
            probabilities[tokens], offsets_of(lengths[rows])
        )
        starts = documents.starts[tokens[spans[:, 0]]]
        ends = documents.ends[tokens[spans[:, 1] - 1]]
        types = [self._labels.types[number] for number in spans[:, 2].tolist()]
        found = map(Span, starts.tolist(), ends.tolist(), types)
        return dict(zip(found, np.minimum(values, 1).round(6).tolist(), strict=True))


def label_names(types: list[str]) -> list[str]:
    return [OUTSIDE, *(f"{position}-{kind}" for kind in types for position in "BI")]


def doubts_of(documents: Documents, probabilities: Floats) -> Floats:
    """For each row, its likeliest error, discounted by what the row would cost to read."""
    batch, errors = documents.encoded, np.zeros(len(documents))
    np.maximum.at(
        errors, np.repeat(np.arange(len(batch)), batch.lengths), 1 - probabilities.max(axis=1)
    )
    return np.asarray(errors / np.sqrt(np.maximum(batch.lengths, 1)))
