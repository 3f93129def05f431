"""Train a student on the full system's answers, from nothing or on from what it knows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, Ints, matrix_column, places_of
from dat_spark._util.hash_table import Keys
from dat_spark.adaptation.parts.student.network import (
    Schedule,
    Weights,
    WordVectors,
    inputs_of,
    matrices_table,
    trained,
)
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.privacy import common_keys, holders_of, is_identifying
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.spans import Spans

# The student is taught a mix: this share of the full system's decision, and the rest its scores.
_DECISION_SHARE = 0.7


class Examples(NamedTuple):
    """Sentences, their translations, and the probability of each span that is to be taught."""

    batch: Batch
    translation: pa.ListArray
    spans: Spans
    is_learned: Bools

    @classmethod
    def of(
        cls,
        batch: Batch,
        translation: pa.ListArray,
        scored: Spans,
        entities: Spans,
        is_held_out: Bools | bool = False,
    ) -> Self:
        scores = scored.scored((1 - _DECISION_SHARE) * np.minimum(scored.scores, 1))
        decided = entities.scored(np.full(len(entities), _DECISION_SHARE))
        is_learned = np.logical_not(is_held_out) & (batch.tokens.lengths > 0)
        return cls(batch, translation, Spans.joined([scores, decided], np.add), is_learned)

    def targets(self, types: list[str]) -> Floats:
        """For each token, the probability of O, and of the B and the I of each of these types."""
        batch, spans = self.batch, self.spans[np.isin(self.spans.types, types)]
        firsts, stops = batch.token_ranges(spans)
        # The student reads one sentence at a time, so a span ends with the sentence it starts in.
        stops = np.minimum(stops, batch.tokens.offsets[batch.rows_of(spans) + 1])
        tokens, owners = places_of(firsts, stops)
        labels = 1 + 2 * np.searchsorted(types, spans.types[owners]) + (tokens > firsts[owners])
        targets = np.zeros((len(batch.starts), 1 + 2 * len(types)), np.float32)
        np.add.at(targets, (tokens, labels), spans.scores[owners])
        targets[:, 0] = np.maximum(1 - targets.sum(axis=1), 0)
        return np.asarray(targets / targets.sum(axis=1, keepdims=True))

    def common_features(self, vectors: WordVectors, fewest: int) -> list[Ints]:
        """The keys that `fewest` documents have, which are all that a model may keep."""
        written, holders = self.batch.tokens, holders_of(self.batch.rows)
        text = inputs_of(written, Encoded.of(self.translation), vectors)
        rows = np.arange(len(written)).repeat(written.lengths)
        uses = np.unique((text.ids << 32 | rows)[~is_identifying(written, fewest)])
        words, rows = uses >> 32, uses & 0xFFFF_FFFF
        return [common_keys(column[words], holders, rows, fewest) for column in text.keys.T]


def untaught(examples: Sequence[Examples], vectors: WordVectors) -> Student:
    types = sorted({kind for each in examples for kind in each.spans.types.tolist()})
    # A token is shown the vectors of its word and of that word in lower case.
    weights = Weights.untrained(2 * vectors.matrix.shape[1], 1 + 2 * len(types))
    tables = _tables(Keys(np.empty(0, np.int64)), weights)
    return Student(types, *tables, vectors.table, labelled=[], share=0, sums_errors=True)


def taught(
    student: Student, examples: Sequence[Examples], fewest: int, schedule: Schedule
) -> Student:
    """It keeps its features and its types, and gains the features that these examples have."""
    vectors, known = student.vectors, student.weights
    new = (keys for each in examples for keys in each.common_features(vectors, fewest))
    keys = Keys(np.unique(np.concatenate([student.keys.keys, *new])))
    # A new feature starts from the row of all unknown ones, as which it has counted so far.
    rows = np.append(student.keys.rows_of(keys.keys), len(student.keys))
    written, translated = (
        Encoded.of(pa.chunked_array([own.cast(WORDS) for own in side], WORDS))
        for side in (
            [each.batch.tokens.nested(each.batch.tokens.tokens) for each in examples],
            [each.translation for each in examples],
        )
    )
    weights = trained(
        replace(known, features=known.features[rows]),
        inputs_of(written, translated, vectors),
        keys,
        vectors.matrix,
        np.vstack([each.targets(student.taught_types) for each in examples]),
        np.flatnonzero(np.concatenate([each.is_learned for each in examples])),
        schedule,
    )
    features, layers = _tables(keys, weights)
    return replace(student, student_features=features, student_layers=layers)


def _tables(keys: Keys, weights: Weights) -> tuple[pa.Table, pa.Table]:
    """The last row of the features stands for all that it lacks, and is kept with the layers."""
    features = pa.table({"key": keys.keys, "vector": matrix_column(weights.features[:-1])})
    others = [weights.features[-1:], weights.projection, *weights.network.layers]
    return features, matrices_table(others)
