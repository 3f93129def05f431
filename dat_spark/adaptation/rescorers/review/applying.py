"""A reviewer's answers at work on the scores of spans."""

from collections import defaultdict
from math import exp

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorer import CERTAIN
from dat_spark.adaptation.rescorers.review.generalising import features_of
from dat_spark.adaptation.rescorers.review.heads import Heads
from dat_spark.adaptation.rescorers.review.sheet import ANSWERS
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanIndex, SpanScores

# Stored models rely on these, so changing one needs a new format version.
# Scores are capped at this, since the odds of a score of 1 could not be moved.
_SUREST = 0.95
# A longer name that scores this keeps an answered phrase inside it.
_LONGER_SCORE = 0.5
# A doubted answer holds only for the uses that score this.
_SUPPORTING_SCORE = 0.2


class ReviewRescorer:
    def __init__(self, model: Model) -> None:
        tables = model.tables
        phrases = list(map(tuple, tables["answers"]["phrase"].to_pylist()))
        answers = tables["answers"]["answer"].to_pylist()
        self._types = [model.as_labelled(Span(0, 0, kind)).type for kind in answers]
        doubted = tables.get("doubted_answers", ANSWERS.empty_table())["phrase"].to_pylist()
        self._doubted = {phrases.index(tuple(phrase)) for phrase in doubted}
        self.by_phrase = dict(zip(phrases, self._types, strict=True))
        joined = pa.array(["\0".join(phrase) for phrase in phrases], pa.string())
        self._phrases = Phrases(joined, max(map(len, phrases)), "\0")
        self._heads = Heads(self.by_phrase, tables["lm_unigrams"])
        self._weights = dict(zip(*tables["answer_weights"].to_pydict().values(), strict=True))

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        documents = evidence.documents
        extended = map(self._heads.extended, documents.tokens, documents.by_row(scores))
        rows = list(map(self._moved, documents.tokens, extended))
        matches = self._phrases.find(documents.encoded, documents.encoded.words)
        indexes = {row: SpanIndex(rows[row]) for row in set(matches.sentences.tolist())}
        # The tokens of the phrases that have been confirmed in each row.
        confirmed = defaultdict[int, dict[int, int]](dict)
        # The longest first, so that a refused one no longer hides what is inside it.
        for row, start, end, phrase in reversed(np.column_stack(matches).tolist()):
            is_inside, score = confirmed[row].get(start, 0) >= end, 0.0
            for span in indexes[row].overlapping(start, end):
                if span[:2] == (start, end):
                    score += rows[row].pop(span, 0.0)
                elif span.start <= start and end <= span.end:
                    is_inside |= rows[row].get(span, 0) >= _LONGER_SCORE
            is_unsupported = phrase in self._doubted and score < _SUPPORTING_SCORE
            if self._types[phrase] != OUTSIDE and not (is_inside or is_unsupported):
                rows[row][Span(start, end, self._types[phrase])] = 1.0
                confirmed[row] |= {p: max(end, confirmed[row].get(p, 0)) for p in range(start, end)}
        return documents.in_characters(rows, scores)

    def shift(self, phrase: tuple[str, ...], kind: str) -> float:
        """What the answers add to the log odds that this phrase is of this type."""
        features = features_of(phrase, kind).items()
        return sum(self._weights.get(name, 0.0) * value for name, value in features)

    def _moved(self, words: list[str], scores: SpanScores) -> SpanScores:
        moved = {}
        for span, score in scores.items():
            odds = exp(self.shift(tuple(words[span.start : span.end]), span.type))
            capped = min(score, _SUREST)
            moved[span] = (
                score if score >= CERTAIN else capped * odds / (capped * odds + 1 - capped)
            )
        return moved
