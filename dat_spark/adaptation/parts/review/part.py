"""A reviewer's answers at work: on the scores of spans, and on the names that are rewritten.

The answers also speak of phrases that nobody was asked about. A logistic regression learns how far
they differ from the suggestions, by a phrase's type, words and spelling. Its output is added to the
log odds of every other span.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from math import log10
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from dat_spark._util.regression import fitted_with_offsets
from dat_spark.adaptation.chain import AnyChain, Chain
from dat_spark.adaptation.part import CERTAIN, CONFIRMED, Evidence, Rewriter, Scorer
from dat_spark.adaptation.parts.review.sheet import ANSWERS
from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.view import Rewrites, Rewriting, View
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.corpus.text.words import shape_of

Phrase = tuple[str, ...]

_FREQUENT_PROBABILITY = 5e-4
# If no more than this share of at least so many rewrites are confirmed, no other is made.
_CONFIRMED_SHARE, _FEWEST_ANSWERS = 0.25, 8
# The source's commonest words, which are mostly function words, modify no head.
_COMMON_WORDS = 100

# Stored models hold these features, so they never change.
_WEIGHTS = pa.schema([("feature", pa.string()), ("weight", pa.float64())])

# How often a suggested type, and a suggested O, are taken to turn out a name before any answer.
_MARKED_SHARE, _UNMARKED_SHARE = 0.7, 0.25
_PENALTY = 1.0
# Questions are about the most doubtful phrases, so what all answers share says little of the rest.
_SHARED_SCALE = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Review(Rewriter, Scorer):
    name = "review"
    is_stated = True

    answers: pa.Table
    # What the answers add to the log odds of other phrases, by feature.
    answer_weights: pa.Table
    # The rows of `answers` that may be slips. One holds only where its use has `supporting_score`.
    doubted: list[int]
    # Whether so many rewrites were refused that only confirmed ones are made.
    abstains: bool
    common_log_probability: float
    supporting_score: float = 0.2
    # Scores are capped at this, since the odds of a score of 1 could not be moved.
    surest: float = 0.95
    # A longer name that scores this keeps an answered phrase inside it.
    longer_score: float = 0.5
    # The share of a head's score that it has with the word before it.
    extended_share: float = 0.6
    # A rewrite is dropped where the answers take this much from its phrase's log odds.
    doubtful_shift: float = -1.0

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        # A repair of spelling or case is right or wrong whatever the phrase turns out to be.
        if rewriting.is_repair:
            return rewriting
        cautious = self._without_refused(rewriting.last, self.abstains)
        if len(rewriting.views) == 1:
            return replace(rewriting, views=[cautious])
        # With two views each rewrite is weighed with the answers, which beats making none.
        weighed = rewriting.changed(partial(self._without_refused, abstains=False))
        return replace(weighed, cautious=cautious)

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        batch, spans = evidence.batch, Spans.joined([spans, self._extended(evidence, spans)])
        words, (firsts, stops) = batch.tokens.strings[batch.tokens.ids], batch.token_ranges(spans)
        phrases = (tuple(words[first:stop]) for first, stop in zip(firsts, stops, strict=True))
        shifts = np.array(list(map(self._shift, phrases, spans.types.tolist())))
        moved = expit(logit(np.minimum(spans.scores, self.surest)) + shifts)
        scores = np.where(spans.scores >= CERTAIN, spans.scores, moved)

        uses, kinds = self._phrases.find(batch.tokens), list(self._by_phrase.values())
        starts, ends = batch.starts[uses.firsts], batch.ends[uses.stops - 1]
        pairs = Spans(starts, ends, np.full(len(starts), ""), 0.0 * starts).overlaps(spans)
        bounds = np.searchsorted(pairs.mine, np.arange(len(starts) + 1))
        confirmed, reaches, is_kept = [], defaultdict[int, int](int), np.ones(len(spans), bool)
        # The longest first, so that a refused one no longer hides what is inside it.
        for use in np.argsort(uses.firsts - uses.stops).tolist():
            first, stop, row = (int(column[use]) for column in uses)
            near = pairs.theirs[bounds[use] : bounds[use + 1]]
            near = near[is_kept[near] & (firsts[near] <= first) & (stop <= stops[near])]
            is_same = stops[near] - firsts[near] == stop - first
            is_kept[near[is_same]] = False
            in_longer = (scores[near[~is_same]] >= self.longer_score).any()
            is_inside = in_longer or reaches[first] >= stop
            is_slip = row in self.doubted and scores[near[is_same]].sum() < self.supporting_score
            if kinds[row] != OUTSIDE and not (is_inside or is_slip):
                kind = evidence.type_names.get(kinds[row], kinds[row])
                confirmed.append((starts[use], ends[use], kind, CONFIRMED))
                reaches |= {token: max(stop, reaches[token]) for token in range(first, stop)}
        return Spans.joined([spans.scored(scores)[is_kept], Spans.listed(confirmed)])

    def types(self, given: set[str]) -> set[str]:
        return given | {*self._by_phrase.values()}

    def _extended(self, evidence: Evidence, spans: Spans) -> Spans:
        """If `cells` is refused and `stem cells` confirmed, then `tumour cells` is likely a name.

        So where such a head is marked alone, it is offered with the word before it too.
        """
        batch, text = evidence.batch, evidence.batch.tokens
        words, (firsts, stops) = text.strings[text.ids], batch.token_ranges(spans)
        pairs = zip(words[firsts], spans.types.tolist(), strict=True)
        is_head = np.array([pair in self._heads for pair in pairs], bool)
        heads = np.flatnonzero(is_head & (stops - firsts == 1) & ~text.is_first[firsts])
        before = words[firsts[heads] - 1]
        is_rare = evidence.frequencies(list(map(str.lower, before))) < self.common_log_probability
        heads = heads[is_rare & np.array([word.isalnum() for word in before], bool)]
        scores = self.extended_share * spans.scores[heads]
        return batch.spans_on(firsts[heads] - 1, stops[heads], spans.types[heads], scores)

    def _without_refused(self, view: View, abstains: bool) -> View:
        """A run of rewritten tokens is judged as one phrase."""
        written, places = view.batch.tokens, view.rewrites.places
        is_first = (np.diff(places, prepend=-2) > 1) | written.is_first[places]
        words, is_refused = written.strings[written.ids[places]], np.zeros(len(places), bool)
        for start, end in pairwise([*np.flatnonzero(is_first).tolist(), len(places)]):
            if (phrase := tuple(words[start:end])) in self._by_phrase:
                is_refused[start:end] = self._by_phrase[phrase] == OUTSIDE
            else:
                shift = max((self._shift(phrase, kind) for kind in self._suggested), default=0)
                is_refused[start:end] = abstains or shift <= self.doubtful_shift
        refused = places[is_refused]
        return view.overridden(Rewrites(refused, written.tokens.take(refused)))

    def _shift(self, phrase: Phrase, kind: str) -> float:
        """What the answers add to the log odds that this phrase is of this type."""
        features = _phrase_features(phrase, kind).items()
        return sum(self._weights.get(name, 0.0) * value for name, value in features)

    @cached_property
    def _by_phrase(self) -> dict[Phrase, str]:
        return {tuple(row["phrase"]): row["answer"] for row in self.answers.to_pylist()}

    @cached_property
    def _phrases(self) -> Phrases:
        return Phrases.exactly(list(self._by_phrase))

    @cached_property
    def _heads(self) -> set[tuple[str, str]]:
        names = ((phrase, kind) for phrase, kind in self._by_phrase.items() if kind != OUTSIDE)
        return {(p[-1], kind) for p, kind in names if self._by_phrase.get(p[-1:]) == OUTSIDE}

    @cached_property
    def _suggested(self) -> set[str]:
        return {*self.answers["suggested"].drop_null().to_pylist()} - {OUTSIDE}

    @cached_property
    def _weights(self) -> dict[str, float]:
        return dict(zip(*self.answer_weights.to_pydict().values(), strict=True))


def answers_of(chain: Chain) -> pa.Table:
    return part.answers if (part := chain.part(Review)) else ANSWERS.empty_table()


def with_answers(chain: AnyChain, rows: Sequence[dict[str, Any]]) -> AnyChain:
    """With these rows of `ANSWERS` in place of its own."""
    chain = chain.with_parts(without=[Review])
    if not rows:
        return chain
    doubted = [number for number, row in enumerate(rows) if is_doubted(row, chain)]
    weights = _fitted_weights([row for number, row in enumerate(rows) if number not in doubted])

    # A phrase has no context here, so the word pairs say what would be rewritten in one.
    asked = Batch.of_sentences([row["phrase"] for row in rows])
    pairs = (pair for part in chain.rewriters for pair in part.word_pairs.to_pylist())
    targets = {pair["target"] for pair in pairs if pair["source"] != pair["target"]}
    is_rewritten = asked.tokens.by_token(targets.__contains__) > 0
    is_rewritten[chain.rewriting(asked).translation.places] = True
    is_affected = asked.tokens.sums(is_rewritten) > 0
    is_name = np.array([row["answer"] != OUTSIDE for row in rows])[is_affected]
    abstains = bool(len(is_name) >= _FEWEST_ANSWERS and is_name.mean() <= _CONFIRMED_SHARE)
    answers, common = pa.Table.from_pylist(rows, ANSWERS), chain.frequencies.of_rank(_COMMON_WORDS)
    return chain.with_parts(Review(answers, weights, doubted, abstains, common))


def is_doubted(answer: dict[str, Any], chain: Chain) -> bool:
    """A slip that makes a name of a frequent word would outweigh all the other answers."""
    words = [word.lower() for word in answer["phrase"]]
    is_frequent = (chain.frequencies(words) > log10(_FREQUENT_PROBABILITY)).all()
    is_changed = answer["suggested"] == OUTSIDE != answer["answer"]
    return bool(is_changed and is_frequent and all(map(str.isalpha, words)))


@lru_cache(maxsize=100_000)
def _phrase_features(phrase: tuple[str, ...], kind: str) -> dict[str, float]:
    shape, lower = shape_of(text := " ".join(phrase)), text.lower()
    words = lower.split() or [""]
    names = [f"shape={shape}", f"phrase={lower}", f"first={words[0]}", f"last={words[-1]}"]
    names += [f"prefix={lower[:3]}", f"suffix={lower[-3:]}", f"suffix={lower[-5:]}"]
    names += [f"word={word}" for word in words if word.isalpha()]
    shared = {kind: _SHARED_SCALE, f"{kind}/length={min(len(phrase), 4)}": _SHARED_SCALE}
    return shared | {f"{kind}/{name}": 1.0 for name in names}


def _fitted_weights(answers: Sequence[dict[str, Any]]) -> pa.Table:
    """From rows of `ANSWERS`. Each is a case for the type suggested and for the type answered."""
    from sklearn.feature_extraction import DictVectorizer

    given = {row[name] for row in answers for name in ("suggested", "answer") if row[name]}
    types, cases = sorted(given - {OUTSIDE}), []
    for row in answers:
        named = [kind for kind in types if kind in (row["suggested"], row["answer"])]
        for kind in named or types:
            features = _phrase_features(tuple(row["phrase"]), kind)
            share = _MARKED_SHARE if kind == row["suggested"] else _UNMARKED_SHARE / len(types)
            cases.append((features, share, kind == row["answer"]))
    if not cases:
        return _WEIGHTS.empty_table()
    shown, shares, is_right = zip(*cases, strict=True)
    matrix = (columns := DictVectorizer()).fit_transform(shown)
    weights = fitted_with_offsets(matrix, logit(shares), np.array(is_right), _PENALTY)
    return pa.table([columns.feature_names_, weights.round(3)], schema=_WEIGHTS)
