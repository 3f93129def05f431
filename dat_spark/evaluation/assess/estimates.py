"""Scores of a whole corpus from a small labelled sample, drawn with unequal probabilities.

The draw is "Priority sampling for estimation of arbitrary subset sums" by Duffield, Lund and
Thorup: sentences are ranked once, and any start of that ranking is a sample with known weights.
Totals are regression estimates, which use what is known of every sentence without labels.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import stats

from dat_spark._util.arrays import Floats, Ints
from dat_spark.adaptation.phrases import sentence_keys
from dat_spark.adaptation.sampling import Result, name_likeness
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.text.labels import Span, SpanScores
from dat_spark.errors import warn
from dat_spark.evaluation.assess.draw import Corrected, Draw, label_hashes
from dat_spark.evaluation.scores import LabelMap, OperatingPoint, Scorer, operating_points

# A regression needs this many labelled sentences for each thing that it adjusts for.
_SENTENCES_A_COVARIATE = 20
# Rare heavy sentences make a sample's spread look smaller than it is, which a t with few degrees
# of freedom allows for.
_SENTENCES_A_DEGREE = 10
_LEVEL = 0.95

# How many entities are expected for each token and each sentence beyond those that a view shows.
_UNSEEN_A_TOKEN, _UNSEEN_A_SENTENCE = 0.006, 0.02
# Labelled sentences count as our draw if they hold this share of its first ones.
_RETURNED_SHARE = 0.8


@dataclass(frozen=True)
class Estimate:
    """From 0 to 100, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class EstimatedScore:
    precision: Estimate
    recall: Estimate
    f1: Estimate


class Estimator:
    """`covariates` has a row for each labelled unit, and `totals` are theirs over all units."""

    def __init__(self, probabilities: Floats, covariates: Floats, totals: Floats) -> None:
        usable = len(probabilities) // _SENTENCES_A_COVARIATE
        self._x, totals = covariates[:, :usable], totals[:usable]
        draw_weights = 1 / probabilities
        # A sentence that is always drawn adds no variance, so it has no weight in the regression.
        self._importance = draw_weights * (draw_weights - 1)
        self._inverse = np.linalg.pinv(self._x.T @ (self._x * self._importance[:, None]), 1e-10)
        # The weights are moved until the sample gives the covariates' known totals.
        missing = self._inverse @ (totals - draw_weights @ self._x)
        self._weights = draw_weights + self._importance * (self._x @ missing)
        # A regression fits its own sample too well, so each residual is widened by its leverage.
        leverages = self._importance * ((self._x @ self._inverse) * self._x).sum(axis=1)
        self._scales = self._weights * np.sqrt(1 - probabilities) / np.maximum(1 - leverages, 0.2)
        degrees = max(len(probabilities) / _SENTENCES_A_DEGREE, 2)
        self._quantile = float(stats.t.ppf((1 + _LEVEL) / 2, degrees))

    def score(self, statistics: Ints | Floats) -> EstimatedScore:
        """From each unit's counts of correct, predicted and gold spans."""
        correct, predicted, gold = statistics.T
        pairs = (correct, predicted), (correct, gold), (2 * correct, predicted + gold)
        return EstimatedScore(*(self._estimate(*self._ratio(*pair), 0) for pair in pairs))

    def gain(self, before: Ints | Floats, after: Ints | Floats) -> Estimate:
        """In F1. Both sides are scored on the same sentences, which narrows the interval."""
        (old, first), (new, second) = (
            self._ratio(2 * counts[:, 0], counts[:, 1] + counts[:, 2]) for counts in (before, after)
        )
        return self._estimate(new - old, second - first, -100)

    def _ratio(self, above: Ints | Floats, below: Ints | Floats) -> tuple[float, Floats]:
        """The ratio of two totals, and each unit's influence on it."""
        total = max(float(self._weights @ below), 1e-9)
        ratio = float(self._weights @ above) / total
        return ratio, (above - ratio * below) / total

    def _estimate(self, value: float, influence: Floats, lowest: float) -> Estimate:
        fitted = self._x @ (self._inverse @ (self._x.T @ (self._importance * influence)))
        margin = self._quantile * np.sqrt(((self._scales * (influence - fitted)) ** 2).sum())
        return Estimate(
            *np.clip(100 * (value + margin * np.array([0, -1, 1])), lowest, 100).tolist()
        )


class Outcome(NamedTuple):
    """Of one model on one sentence. `chosen` are the entities, among all the spans in `scores`."""

    labels: list[str]
    chosen: SpanScores
    scores: SpanScores

    @classmethod
    def of_each(cls, batch: Batch, found: Result) -> list[Self]:
        return list(map(cls, found.labels, batch.by_row(found.entities), batch.by_row(found.spans)))


Outcomes = Sequence[Sequence[Outcome]]


@dataclass(frozen=True)
class Estimates:
    """`after` and `gain` need a model. `is_our_draw` is false for a sample taken to be uniform."""

    labelled_sentences: int
    is_our_draw: bool
    before: EstimatedScore
    after: EstimatedScore | None
    gain: Estimate | None
    unscored: dict[str, int]
    # Every label is still the frozen model's own.
    is_untouched: bool = False
    # With the model if there is one, at each of several thresholds.
    operating_points: list[OperatingPoint] = field(default_factory=list)


class Population:
    """The distinct sentences of a sample, which is this `share` of the corpus.

    The draw depends on no adaptation model, so its labels serve for any that is learned later.
    """

    def __init__(self, batch: Batch, found: Sequence[Result], share: float) -> None:
        """`found`: with no model, on a repaired view, and then any with a model."""
        tokens, outcomes = batch.sentences, [Outcome.of_each(batch, own) for own in found]
        self._tokens, self.outcomes, self._share = tokens, outcomes, share
        keys = np.array(["".join(words) for words in tokens], object)
        _, self.rows, self._copies = np.unique(keys, return_index=True, return_counts=True)
        self._keys = sentence_keys(batch.rows)[self.rows]
        self._row_of = dict(zip(self._keys.tolist(), self.rows.tolist(), strict=True))
        likeness = name_likeness(batch, found[1])

        def expected_entities(row: int) -> float:
            scores = [each for side in outcomes[:2] for each in side[row].scores.items()]
            shown = sum(p * likeness.get(span.type, 0.5) for span, p in scores) / 2
            return shown + _UNSEEN_A_TOKEN * len(tokens[row]) + _UNSEEN_A_SENTENCE

        expected = np.array([expected_entities(row) for row in self.rows])
        # A sentence's share in the error of F1 grows a little faster than the root of its entities.
        self._sizes = self._copies * expected**0.6

    def drawn(self, seed: int) -> Draw:
        filled_in = label_hashes([self.outcomes[0][row].labels for row in self.rows.tolist()])
        units = {"keys": self._keys, "copies": self._copies, "filled_in": filled_in}
        return Draw.of(self._sizes, seed, share=self._share, **units)

    def to_label(self, draw: Draw, sentences: int, done: Collection[int] = ()) -> Ints:
        """Rows of the sample, the first to label first. The units that are `done` are left out."""
        keys = draw.keys[draw.order[~np.isin(draw.order, list(done))]].tolist()
        return np.array(
            [self._row_of[key] for key in keys if key in self._row_of][:sentences], np.int64
        )

    def estimates(
        self,
        labels: Corrected,
        draw: Draw,
        label_map: LabelMap,
        predict: Callable[[pa.Table], list[Result]],
    ) -> Estimates:
        """`predict` gives the outcomes for labelled sentences that the sample lacks."""
        used, probabilities = _design(labels.units, draw)
        gold, units = labels.rows.take(used), labels.units[used]
        found = self._outcomes_for(gold, [draw.keys[u] if u >= 0 else 0 for u in units], predict)
        scorer = Scorer(gold["labels"].to_pylist(), label_map)
        sides = [[outcome.labels for outcome in side] for side in (found[0], *found[2:])]
        scorer.check(*sides)
        if probabilities is None:
            chance = min(len(used) * self._share / len(self._tokens), 1)
            estimator = Estimator(np.full(len(used), chance), np.empty((len(used), 0)), np.empty(0))
            copies: Ints = np.ones(len(used), np.int64)
        else:
            types = {span.type.lower() for spans in scorer.gold for span in spans}
            copies = draw.copies[units]
            totals = _covariates(self.outcomes, types, label_map).sum(axis=0) / self._share
            covariates = _covariates(found, types, label_map) * copies[:, None]
            estimator = Estimator(probabilities * draw.share, covariates, totals)
        before, *after = (scorer.statistics(side) * copies[:, None] for side in sides)
        last = found[-1 if after else 0]

        def measured(counts: Ints) -> tuple[float, float]:
            score = estimator.score(counts * copies[:, None])
            return score.precision.value, score.recall.value

        return Estimates(
            len(used),
            probabilities is not None,
            estimator.score(before),
            estimator.score(after[0]) if after else None,
            estimator.gain(before, after[0]) if after else None,
            scorer.unscored(sides[-1]),
            labels.is_untouched,
            operating_points(
                [o.scores for o in last], [len(o.labels) for o in last], scorer, measured
            ),
        )

    def _outcomes_for(
        self, gold: pa.Table, keys: list[int], predict: Callable[[pa.Table], list[Result]]
    ) -> Outcomes:
        """A sentence whose words were edited is scored as it was, if its labels still fit."""
        rows = [self._row_of.get(key, -1) for key in keys]
        for place, words in enumerate(gold["tokens"].to_pylist()):
            own = self._tokens[rows[place]] if rows[place] >= 0 else []
            is_recut = own != words and "".join(own) == "".join(words)
            if is_recut or len(own) != len(words):
                rows[place] = -1
        unknown = Batch(gold.filter(np.array(rows) < 0))
        others = [iter(Outcome.of_each(unknown, own)) for own in predict(unknown.rows)]
        return [
            [side[row] if row >= 0 else next(new) for row in rows]
            for side, new in zip(self.outcomes, others, strict=True)
        ]


def _design(units: Ints, draw: Draw) -> tuple[Ints, Floats | None]:
    """The labelled sentences to use, and their probabilities if they begin our draw."""
    given = np.unique(units, return_index=True)[1]
    given = given[units[given] >= 0]
    ranks, known = draw.ranks[units[given]], len(given)
    drawn = int(len(given) / _RETURNED_SHARE)
    given, ranks = given[ranks < drawn], ranks[ranks < drawn]
    if len(given) < _RETURNED_SHARE * known or 2 * (units < 0).sum() > len(units):
        warn(
            "the labelled sentences are not those that assess wrote for this corpus, "
            "tagger and seed, so they are taken for a uniform sample; if they were picked in "
            "another way, the estimates are biased"
        )
        return np.arange(len(units)), None
    if others := int((units < 0).sum()):
        warn(f"{others:,} labelled sentences were not drawn as they now read, and are left out")
    # Sentences that were skipped are taken to be skipped at random.
    drawn = ranks.max() + 1
    return given, draw.probabilities(drawn)[units[given]] * len(given) / drawn


def _covariates(outcomes: Outcomes, types: Collection[str], label_map: LabelMap) -> Floats:
    """For each sentence, what foretells its counts, the most telling first."""

    def scored(scores: dict[Span, float]) -> dict[Span, float]:
        return {s: p for s, p in scores.items() if label_map.renamed(s.type).lower() in types}

    rows = []
    for before, repaired, *after in zip(*outcomes, strict=True):
        marked, others = scored(before.chosen), scored(repaired.scores)
        agreed = sum(p * others.get(span, 0) for span, p in marked.items())
        rows.append(
            [len(marked), agreed, sum(others.values()), len(before.labels)]
            + [len(scored(outcome.chosen)) for outcome in after]
        )
    return np.array(rows, float)
