"""Weigh the frozen model's answers on the original and the translation with the span tagger's own.

A logistic regression scores every span that any of the three proposes. Its weights are the same for
all corpora, and benchmarks/stacking.py fits them. The span tagger counts only in sentences where
the frozen model gives one of the source's types, so a model with other names for them keeps those.
"""

from collections.abc import Iterator
from math import log
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
from scipy.special import expit

from dat_spark.adaptation.methods.pooled.rewriter import PooledRewriter
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers.stacking.shapes import NO_LETTERS, WORD, shapes_of
from dat_spark.corpus.text.labels import Span, SpanScores


class Features(NamedTuple):
    """Of one span. Those that start with `new` are 0 unless it has a word that the source lacks."""

    bias: float
    in_translation: float
    in_original: float
    log_odds: float
    pooled_log_odds: float
    is_source_name: float
    log_length: float
    hyphens_beside: float
    same_left: float
    same_right: float
    code_like_names: float
    short_and_unmarked: float
    new_form_variety: float
    new_log_uses: float
    new_log_word_count: float
    new_log_source_ratio: float


WEIGHTS = Features(
    bias=-0.63,
    in_translation=0.5,
    in_original=0.51,
    log_odds=0.25,
    pooled_log_odds=0.22,
    is_source_name=1.12,
    log_length=-0.32,
    hyphens_beside=-0.53,
    same_left=-0.71,
    same_right=-0.84,
    code_like_names=0.33,
    short_and_unmarked=-1.02,
    new_form_variety=0.96,
    new_log_uses=0.42,
    new_log_word_count=-0.21,
    new_log_source_ratio=0.88,
)
THRESHOLD = 0.3
# How far a shape's excess in the target lowers a span that the frozen model did not find itself.
_NEW_KIND_POWER = 0.5
_SHORT_CHARACTERS = 2
_LEAST_PROBABILITY, _USUAL_CONFIDENCE = 0.02, 0.5


def stacking_table(min_confidence: float) -> pa.Table:
    """A higher `min_confidence` asks more of what the frozen model did not find itself."""
    others = {"threshold": THRESHOLD, "new_kind_power": _NEW_KIND_POWER}
    others["caution"] = (1 - min_confidence) / (1 - _USUAL_CONFIDENCE)
    return pa.Table.from_pylist(
        [{name: float(w) for name, w in WEIGHTS._asdict().items()} | others]
    )


class Candidate(NamedTuple):
    sentence: int
    span: Span
    features: Features
    of_known_kind: float


class Stacker:
    def __init__(self, model: Model) -> None:
        tables, self._rewriter = model.tables, cast(PooledRewriter, model.learned_rewriter)
        self._labels = self._rewriter.design.labels
        self._form_variety = self._rewriter.design.form_variety
        (self._stored,) = tables["stacking"].to_pylist()
        self.threshold: float = self._stored["threshold"]
        self._shapes = tables["shapes"].to_pylist()
        self._code_share = sum(shape["name_share"] for shape in self._shapes[WORD + 1 :])
        phrases, *columns = (column.to_pylist() for column in tables["phrases"].columns)
        self._phrases = dict(zip(phrases, zip(*columns, strict=True), strict=True))

    def __call__(self, evidence: Evidence, earlier: SpanScores) -> SpanScores:
        # Of a type that the source lacks, only the frozen model can speak.
        scores = evidence.documents.by_row(
            {s: p for s, p in evidence.views[-1].scores.items() if s.type not in self._labels}
        )
        candidates = list(self.candidates(evidence))
        weights = np.array([self._stored[name] for name in Features._fields])
        matrix = np.array([candidate.features for candidate in candidates]).reshape(
            -1, len(weights)
        )
        power, caution = self._stored["new_kind_power"], min(self._stored["caution"], 1)
        for (number, span, features, known), score in zip(
            candidates, expit(matrix @ weights).tolist(), strict=True
        ):
            if features.in_original < _USUAL_CONFIDENCE:
                score *= caution * known**power
            elif features.in_translation >= _USUAL_CONFIDENCE:
                # The frozen model may know far more than the source, so it is not simply overruled.
                score = max(score, self.threshold)
            scores[number][span] = score
        return evidence.documents.in_characters(scores, earlier)

    def candidates(self, evidence: Evidence) -> Iterator[Candidate]:
        documents, batch = evidence.documents, evidence.documents.encoded
        spans = self._rewriter.candidates(batch).spans
        source_counts, target_counts = self._rewriter.counts(batch)
        originals, translations = (documents.by_row(evidence.views[n].scores) for n in (0, -1))
        ours: list[SpanScores] = [{} for _ in originals]
        offsets, owners = batch.offsets.tolist(), batch.sentences_of(spans.starts).tolist()
        for owner, start, end, kind, p in zip(owners, *(c.tolist() for c in spans), strict=True):
            first = offsets[owner]
            ours[owner][Span(start - first, end - first, self._labels[kind])] = p
        shapes = shapes_of(batch.words)
        # A span is judged by its rarest word.
        by_word = [source_counts, shapes == NO_LETTERS, shapes, np.maximum(target_counts, 1)]
        by_token = np.column_stack(by_word)[batch.ids]
        rows_of_batch = zip(documents.tokens, originals, translations, strict=True)
        for number, (words, original, translation) in enumerate(rows_of_batch):
            given = {span for span in (*original, *translation) if span.type in self._labels}
            # A frozen model that names its types otherwise must not be given ours.
            if not given:
                continue
            for span in sorted({*ours[number], *given}):
                start, end, _ = span
                rows = by_token[offsets[number] + start : offsets[number] + end].tolist()
                source_count, _, shape, target_count = min(rows, key=lambda row: row[:2])
                phrase, is_new = " ".join(words[start:end]), source_count == 0
                is_name, uses, mass, left, right = self._phrases.get(phrase, (False, 0, 0, 0, 0))
                probability, usual = ours[number].get(span, 0), self._shapes[shape]
                unmarked = 1 - original.get(span, 0)
                features = Features(
                    1,
                    translation.get(span, 0),
                    original.get(span, 0),
                    _log_odds(probability),
                    _log_odds(mass / uses if uses else probability),
                    is_name,
                    log(end - start),
                    (words[start - 1 : start] + words[end : end + 1]).count("-"),
                    left,
                    right,
                    any(row[2] > WORD for row in rows) * (self._code_share - 0.5),
                    (sum(map(len, words[start:end])) <= _SHORT_CHARACTERS) * unmarked,
                    is_new * self._form_variety * unmarked,
                    is_new * log(max(uses, 1)),
                    is_new * log(target_count),
                    is_new * log(usual["source_ratio"]),
                )
                yield Candidate(number, span, features, usual["of_known_kind"] if is_new else 1)


def _log_odds(probability: float) -> float:
    bounded = min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    return log(bounded / (1 - bounded))
