"""A reviewer's answers at work: on the scores of spans, and on what is rewritten."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import exp

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous
from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.prediction.decoding import ViewScores
from dat_spark.adaptation.rescorers.review.generalising import features_of
from dat_spark.adaptation.rescorers.review.heads import Heads
from dat_spark.adaptation.rewriter import Rewriter
from dat_spark.adaptation.sentences import Sentences
from dat_spark.adaptation.views import Rewrites, View
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import OUTSIDE, Span
from dat_spark.frozen.protocol import SpanScores

# Stored models rely on these, so changing one needs a new format version.
# A vote of 1 leaves this much room for doubt.
_SUREST = 0.95
# A longer name that scores this keeps an answered phrase inside it.
_LONGER_SCORE = 0.5
# A rewrite is dropped where the answers take this much from its phrase's log odds.
_DOUBTFUL = -1.0
# If no more than this share of at least so many rewrites are confirmed, no other is made.
_CONFIRMED_SHARE, _FEWEST_ANSWERS = 0.25, 8


class Answers:
    """A `Rescorer`."""

    def __init__(self, tables: Mapping[str, pa.Table]) -> None:
        phrases = list(map(tuple, tables["answers"]["phrase"].to_pylist()))
        self._types = tables["answers"]["answer"].to_pylist()
        self.by_phrase = dict(zip(phrases, self._types, strict=True))
        joined = pa.array(["\0".join(phrase) for phrase in phrases], pa.string())
        self._phrases = Phrases(joined, max(map(len, phrases)), "\0")
        self._heads = Heads(self.by_phrase, tables["lm_unigrams"])
        self._weights = dict(zip(*tables["answer_weights"].to_pydict().values(), strict=True))

    def __call__(
        self, sentences: Sentences, _: Sequence[Sequence[ViewScores]], scores: list[SpanScores]
    ) -> list[SpanScores]:
        result = list(
            map(self._moved, sentences.tokens, map(self._heads.extended, sentences.tokens, scores))
        )
        matches = self._phrases.find(sentences.encoded, sentences.encoded.words)
        # The longest first, so that a refused one no longer hides what is inside it.
        for number, start, end, row in reversed(np.column_stack(matches).tolist()):
            own = result[number] = {
                s: p for s, p in result[number].items() if s[:2] != (start, end)
            }
            is_inside = any(
                a <= start and end <= b and p >= _LONGER_SCORE for (a, b, _), p in own.items()
            )
            if self._types[row] != OUTSIDE and not is_inside:
                own[Span(start, end, self._types[row])] = 1.0
        return result

    def shift(self, phrase: tuple[str, ...], kind: str) -> float:
        """What the answers add to the log odds that this phrase is of this type."""
        features = features_of(phrase, kind).items()
        return sum(self._weights.get(name, 0.0) * value for name, value in features)

    def _moved(self, words: list[str], scores: SpanScores) -> SpanScores:
        moved = {}
        for span, score in scores.items():
            odds = exp(self.shift(tuple(words[span.start : span.end]), span.type))
            score = min(score, _SUREST)
            moved[span] = score * odds / (score * odds + 1 - score)
        return moved


class Reviewed(Rewriter):
    """A rewriter of words that drops the rewrites which the answers speak against."""

    def __init__(self, learned: Rewriter, answers: Answers, tables: Mapping[str, pa.Table]) -> None:
        self._learned, self._answers, self.decision = learned, answers, learned.decision
        self._types = sorted({*tables["answers"]["suggested"].drop_null().to_pylist()} - {OUTSIDE})
        asked = Encoded.of(tables["answers"]["phrase"])
        # A phrase has no context here, so the table says what would be rewritten in one.
        pairs = tables["table"].filter(pc.field("source") != pc.field("target"))
        in_table = np.array(pc.is_in(asked.tokens, contiguous(pairs["target"])), bool)
        in_table[learned.rewrite(asked).places] = True
        is_rewritten = asked.sums(in_table) > 0
        is_confirmed = np.array(tables["answers"]["answer"].to_pylist())[is_rewritten] != OUTSIDE
        self._abstains = bool(
            len(is_confirmed) >= _FEWEST_ANSWERS and is_confirmed.mean() <= _CONFIRMED_SHARE
        )

    def rewrite(self, batch: Encoded) -> Rewrites:
        places, words = self._learned.rewrite(batch)
        is_kept = self._is_kept(batch, places, self._abstains)
        return Rewrites(places[is_kept], words.filter(is_kept))

    def views(self, batch: Encoded) -> list[View]:
        # A `Decoding` weighs each rewrite with the answers, which beats making none.
        views, abstains = [], self._abstains and self.decision is None
        for view in self._learned.views(batch):
            places = view.rewrites.places
            undone = places[~self._is_kept(batch, places, abstains)]
            views.append(view.overridden(Rewrites(undone, batch.tokens.take(undone))))
        return views

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        return self._learned.explain(sentence, top)

    def _is_kept(self, batch: Encoded, places: Ints, abstains: bool) -> Bools:
        """A run of rewritten tokens is judged as one phrase."""
        order = np.argsort(places)
        ordered, is_kept = places[order], np.zeros(len(places), bool)
        is_first = (np.diff(ordered, prepend=-2) > 1) | np.isin(ordered, batch.offsets)
        bounds, words = (
            [*np.flatnonzero(is_first).tolist(), len(places)],
            batch.tokens.take(ordered).to_pylist(),
        )
        for start, end in pairwise(bounds):
            is_kept[order[start:end]] = self._may_rewrite(tuple(words[start:end]), abstains)
        return is_kept

    def _may_rewrite(self, phrase: tuple[str, ...], abstains: bool) -> bool:
        if phrase in self._answers.by_phrase:
            return bool(self._answers.by_phrase[phrase] != OUTSIDE)
        shifts = [self._answers.shift(phrase, kind) for kind in self._types]
        return not abstains and max(shifts, default=0) > _DOUBTFUL
