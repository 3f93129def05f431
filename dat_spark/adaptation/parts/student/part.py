"""The student's answers on a batch, and which sentences it leaves to the frozen model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, blocks_of, column_matrix, offsets_of
from dat_spark._util.hash_table import Keys
from dat_spark.adaptation.part import Draft, Evidence, Scorer
from dat_spark.adaptation.parts.student.network import (
    Inputs,
    Network,
    Weights,
    WordVectors,
    inputs_of,
    matrices_in,
)
from dat_spark.adaptation.phrases import sentence_keys
from dat_spark.adaptation.privacy import document_keys
from dat_spark.adaptation.view import Rewriting
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.frozen.marginals import LabelSet

# Probabilities are rounded to this, so that no answer depends on the size of its batch.
_STEP = 2.0**-14
# So many tokens at a time keep the layers' values in the processor's cache.
_BLOCK_TOKENS = 1024
# Beside its own tokens, a sentence costs the frozen model as much as so many more.
_OVERHEAD_TOKENS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Student(Scorer):
    name = "student"
    is_calibrated = answers_first = True

    taught_types: list[str]
    # A vector for each feature; the vector of all others, the projection and the network's layers;
    # and the frozen model's word vectors.
    student_features: pa.Table
    student_layers: pa.Table
    student_words: pa.Table
    # The keys of the labelled sentences, which it has learned from through its teacher.
    labelled: list[int]
    # The frozen model reads the sentences with more doubt than this, to read about this share.
    share: float
    most_doubt: float = 1.0
    is_held_out: bool = False
    # How its doubt is measured, which `most_doubt` relies on. See `_doubts`.
    sums_errors: bool = False
    # The F1 against the full system that the user asked for, in place of a share.
    agreement: float | None = None
    # In a stream, the frozen model also reads this share of all documents, to judge the student by.
    audited_share: float = 0.0

    def draft(self, rewriting: Rewriting) -> Draft:
        batch, written = rewriting.last.batch, rewriting.last.batch.tokens
        # Encoded anew, so that each distinct word is looked up once.
        words = rewriting.translation.applied_to(written)
        translated = Encoded.of(words.nested(words.tokens))
        probabilities = self._probabilities(inputs_of(written, translated, self.vectors))
        doubts, lengths = self._doubts(1 - probabilities.max(axis=1), rewriting), written.lengths
        is_doubted = doubts > self.most_doubt
        if self.audited_share:
            is_doubted |= self.is_audited(batch.rows)
        if self.is_held_out:
            is_doubted |= np.isin(sentence_keys(batch.rows), self.labelled)
        tokens = np.flatnonzero(np.repeat(~is_doubted, lengths))
        offsets = offsets_of(lengths[~is_doubted])
        found, scores = self._labels.span_marginals(probabilities[tokens], offsets)
        firsts, lasts, types = tokens[found[:, 0]], tokens[found[:, 1] - 1], found[:, 2]
        names, scores = np.array(self._labels.types, str)[types], np.minimum(scores, 1).round(6)
        spans = batch.spans_on(firsts, lasts + 1, names, scores)
        return Draft(self.name, spans, is_doubted, doubts)

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        draft = evidence.draft
        assert draft is not None
        return Spans.joined([spans[draft.is_doubted[evidence.batch.rows_of(spans)]], draft.spans])

    def is_audited(self, rows: pa.Table) -> Bools:
        """Whole documents are, since a student that had learned a part would know their names."""
        return np.asarray(document_keys(rows, has_ids=False) % 1_000 < 1_000 * self.audited_share)

    def held_out(self) -> Self:
        return replace(self, is_held_out=True)

    def for_another_tagger(self) -> None:
        return None

    def for_redaction(self) -> None:
        """A student misses far more names than its teacher, so the frozen model reads all."""

    def _doubts(self, errors: Floats, rewriting: Rewriting) -> Floats:
        """A row's expected errors, or its likeliest one, against the cost of reading the row."""
        lengths = rewriting.last.batch.tokens.lengths
        rows, doubts = np.arange(len(lengths)).repeat(lengths), np.zeros(len(lengths))
        if self.sums_errors:
            reads = np.maximum(sum(view.weights > 0 for view in rewriting.views), 1)
            return np.bincount(rows, errors, len(doubts)) / (reads * (lengths + _OVERHEAD_TOKENS))
        np.maximum.at(doubts, rows, errors)
        return doubts / np.sqrt(np.maximum(lengths, 1))

    def _probabilities(self, text: Inputs) -> Floats:
        """Of each label, for each token."""
        weights, parts = self.weights, list[Floats]([np.empty((0, len(self._labels.names)))])
        words = weights.embedded(self.keys.rows_of(text.keys), self.vectors.matrix[text.vectors])
        words = words.astype(np.float32)
        for tokens, offsets in blocks_of(text.offsets, _BLOCK_TOKENS):
            parts.append(weights.network.forward(words[text.ids[tokens]], offsets)[0])
        return np.asarray(np.rint(np.concatenate(parts) / _STEP) * _STEP)

    @cached_property
    def weights(self) -> Weights:
        unknown, projection, *inner, output = matrices_in(self.student_layers)
        # The inner layers are most of the work, and their tiles make single precision safe.
        layers = [*(layer.astype(np.float32) for layer in inner), output]
        known = column_matrix(self.student_features["vector"], unknown.shape[1])
        return Weights(np.vstack([known, unknown]), projection, Network(layers))

    @cached_property
    def _labels(self) -> LabelSet:
        labels = [f"{edge}-{kind}" for kind in self.taught_types for edge in "BI"]
        return LabelSet([OUTSIDE, *labels])

    keys = cached_property(lambda self: Keys(self.student_features["key"]))
    vectors = cached_property(lambda self: WordVectors(self.student_words))
