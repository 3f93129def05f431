"""Scores of a whole corpus from a small labelled sample, drawn with unequal probabilities.

The draw is "Priority sampling for estimation of arbitrary subset sums" by Duffield, Lund and
Thorup: sentences are ranked once, and any start of that ranking is a sample with known weights.
Later rounds are ranked by what earlier labels taught, and are joined to them as in "Some estimators
in sampling with varying probabilities without replacement" by Des Raj.
Totals are regression estimates, which use what is known of every sentence without labels.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import stats

from dat_spark._util.arrays import Floats, Ints
from dat_spark.adaptation.phrases import Names, name_keys, sentence_keys
from dat_spark.adaptation.sampling import Result, name_likeness
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.text.labels import Span, SpanScores, usual_type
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
# Labelled sentences are not our draw if fewer than this share of them lie at its start.
_DRAWN_SHARE = 0.25
# These shares of a draw's sizes follow nothing but a sentence's length, since the user may want a
# type that no model marks: of the first round, and of one that follows a model's doubts.
_BLIND_SHARE, _LATER_BLIND_SHARE = 0.5, 0.15
# The sentences that have an example phrase get this much more size, as a share of all.
_EXAMPLE_SHARE = 0.5
# A type needs more labels while it has fewer names than this, or a lower F1 than that.
_ENOUGH_NAMES, _ENOUGH_F1 = 30, 70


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


@dataclass(frozen=True)
class TypeEstimate:
    """`names` are those of this type in the labels. `is_new` if the frozen model never gives it."""

    f1: Estimate
    names: int
    is_new: bool
    needs_labels: bool


class Estimator:
    """`covariates` has a row for each labelled unit, and `totals` are theirs over all units."""

    def __init__(self, probabilities: Floats, covariates: Floats, totals: Floats) -> None:
        usable = len(probabilities) // _SENTENCES_A_COVARIATE
        self._x, totals = covariates[:, :usable], totals[:usable]
        # Where several rounds share the estimate, a unit can have a weight of less than 1.
        draw_weights, probabilities = 1 / probabilities, np.minimum(probabilities, 1)
        # A sentence that is always drawn adds no variance, so it has no weight in the regression.
        self._importance = draw_weights**2 * (1 - probabilities)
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

    def of_type(self, statistics: Ints, copies: Ints, is_new: bool) -> TypeEstimate:
        """A few names may all be right or all wrong, so the interval is at least Wilson's."""
        f1, names = self.score(statistics * copies[:, None]).f1, int(statistics[:, 2].sum())
        low, high = stats.binomtest(round(f1.value * names / 100), names).proportion_ci(
            _LEVEL, "wilson"
        )
        f1 = Estimate(f1.value, min(f1.low, 100 * float(low)), max(f1.high, 100 * float(high)))
        return TypeEstimate(f1, names, is_new, names < _ENOUGH_NAMES or f1.value < _ENOUGH_F1)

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
    # These are with the model if there is one.
    operating_points: list[OperatingPoint] = field(default_factory=list)
    by_type: dict[str, TypeEstimate] = field(default_factory=dict)


class Population:
    """The distinct sentences of a sample, which is this `share` of the corpus.

    Each unit's chance to be drawn is known, so its labels serve for any model, even a later one.
    """

    def __init__(self, batch: Batch, found: Sequence[Result], share: float) -> None:
        """`found`: with no model, on a repaired view, and then any with a model."""
        tokens, outcomes = batch.sentences, [Outcome.of_each(batch, own) for own in found]
        self._tokens, self.outcomes, self._share = tokens, outcomes, share
        keys = np.array(["".join(words) for words in tokens], object)
        _, self.rows, self._copies = np.unique(keys, return_index=True, return_counts=True)
        self._keys = sentence_keys(batch.rows)[self.rows]
        self._row_of = dict(zip(self._keys.tolist(), self.rows.tolist(), strict=True))
        self._batch, self._likeness = batch, name_likeness(batch, found[1])

    def drawn(self, seed: int, examples: Sequence[str] = ()) -> Draw:
        """The first round, which depends on no adaptation model."""

        def expected_entities(row: int) -> float:
            scores = [each for side in self.outcomes[:2] for each in side[row].scores.items()]
            shown = sum(p * self._likeness.get(span.type, 0.5) for span, p in scores) / 2
            return shown + _UNSEEN_A_TOKEN * len(self._tokens[row]) + _UNSEEN_A_SENTENCE

        # A sentence's share in the error of F1 grows a little faster than the root of its entities.
        expected = np.array([expected_entities(row) for row in self.rows]) ** 0.6
        sizes = self._copies * self._shares(expected, _BLIND_SHARE, examples)
        units = {"keys": self._keys, "copies": self._copies, "filled_in": self._hashes(0)}
        return Draw.of(sizes, seed, share=self._share, **units)

    def drawn_by_doubt(self, draw: Draw, done: Ints, seed: int, examples: Sequence[str]) -> Draw:
        """A further round, which favours the sentences in which the model expects most errors."""
        scores = (np.minimum(list(self.outcomes[-1][row].scores.values()), 1) for row in self.rows)
        doubts = np.array([own @ (1 - own) for own in scores])
        units = draw.units_of(self._keys)
        # A unit that the sample no longer has can't be handed out, and keeps what it had.
        sizes, filled_in = draw.rounds[0].sizes / draw.rounds[0].sizes.sum(), draw.filled_in.copy()
        shares = self._shares(doubts, _LATER_BLIND_SHARE, examples)
        sizes[units[units >= 0]] = (self._copies * shares)[units >= 0]
        filled_in[units[units >= 0]] = self._hashes(-1)[units >= 0]
        return draw.followed(sizes, filled_in, done, seed)

    def _shares(self, merits: Floats, blind_share: float, examples: Sequence[str]) -> Floats:
        def of_all(values: Floats) -> Floats:
            return np.asarray(values / (values.sum() or 1))

        lengths = np.sqrt(1 + self._batch.tokens.lengths[self.rows])
        shares = (1 - blind_share) * of_all(merits) + blind_share * of_all(lengths)
        shares += _EXAMPLE_SHARE * of_all(_example_merits(self._batch, examples)[self.rows])
        return np.asarray(shares)

    def _hashes(self, side: int) -> Ints:
        return label_hashes([self.outcomes[side][row].labels for row in self.rows.tolist()])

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
        new_types = self._new_types(scorer, label_map)
        if new_types != {span.type for spans in scorer.gold for span in spans} or not new_types:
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
            {
                kind: estimator.of_type(counts, copies, kind in new_types)
                for kind, counts in _statistics_by_type(scorer, sides[-1]).items()
            },
        )

    def _new_types(self, scorer: Scorer, label_map: LabelMap) -> set[str]:
        """The labelled types that the frozen model gives nowhere in the sample."""
        given = {span.type for outcome in self.outcomes[0] for span in outcome.chosen}
        known = {usual_type(label_map.renamed(kind)) for kind in given}
        labelled = {span.type for spans in scorer.gold for span in spans if scorer.has_spans}
        return {kind for kind in labelled if usual_type(kind) not in known}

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


def _example_merits(batch: Batch, examples: Sequence[str]) -> Floats:
    """For each row. Each phrase has 1 to share among its uses, so a common one does not prevail."""
    phrases = Batch.of_sentences([[phrase] for phrase in examples])
    whole = np.arange(len(examples))
    keys = name_keys(phrases, phrases.spans_on(whole, whole + 1, [""] * len(whole), whole))
    distinct, numbers = np.unique(keys, return_inverse=True)
    firsts, _, found = Names(distinct).uses(batch.tokens)
    uses = np.bincount(found, minlength=len(distinct))
    if unused := [phrase for phrase, n in zip(examples, numbers, strict=True) if not uses[n]]:
        warn(
            f"no sampled sentence has {', '.join(map(repr, unused))}; name phrases that your text "
            "has, or raise --sentences if the text is larger than the sample"
        )
    merits = np.bincount(batch.tokens.sentences_of(firsts), 1 / uses[found], len(batch))
    return np.asarray(merits, float)


def _statistics_by_type(scorer: Scorer, predicted: Sequence[Sequence[str]]) -> dict[str, Ints]:
    """`Scorer.statistics` of each labelled type of entity."""
    kinds = sorted({span.type for spans in scorer.gold for span in spans if scorer.has_spans})
    counts = {kind: np.zeros((len(predicted), 3), np.int64) for kind in kinds}
    for row, (found, gold) in enumerate(zip(scorer.spans(predicted), scorer.gold, strict=True)):
        for column, spans in enumerate((found & gold, found, gold)):
            for kind in (span.type for span in spans if span.type in counts):
                counts[kind][row, column] += 1
    return counts


def _design(units: Ints, draw: Draw) -> tuple[Ints, Floats | None]:
    """The labelled sentences to use, and if they begin our draw, the inverses of their weights.

    Each round gives an estimate, in which the units of earlier rounds stand only for themselves.
    These estimates count as the sizes of their rounds.
    """
    given = np.unique(units, return_index=True)[1]
    given = given[units[given] >= 0]
    rounds = draw.rounds_of(units[given])
    starts = [_start_of(own, units, given[rounds == n]) for n, own in enumerate(draw.rounds)]
    used = np.concatenate([rows for rows, _ in starts])
    if len(used) < max(_DRAWN_SHARE * len(given), 1) or 2 * (units < 0).sum() > len(units):
        warn(
            "the labelled sentences are not those that assess wrote for this corpus, "
            "tagger and seed, so they are taken for a uniform sample; if they were picked in "
            "another way, the estimates are biased"
        )
        return np.arange(len(units)), None
    if others := int((units < 0).sum()) + len(given) - len(used):
        warn(f"{others:,} labelled sentences were not drawn as they now read, and are left out")
    shares = np.array([len(rows) for rows, _ in starts]) / len(used)
    weights = [shares[n] / own + shares[n + 1 :].sum() for n, (_, own) in enumerate(starts)]
    return used, 1 / np.concatenate(weights)


def _start_of(draw: Draw, units: Ints, rows: Ints) -> tuple[Ints, Floats]:
    """Those rows that make up the longest start of one round, and their probabilities."""
    ranks = draw.ranks[units[rows]]
    lengths = np.sort(ranks) + 1
    drawn = lengths[np.arange(1, len(ranks) + 1) >= _RETURNED_SHARE * lengths].max(initial=0)
    rows = rows[ranks < drawn]
    # Sentences that were skipped are taken to be skipped at random.
    return rows, draw.probabilities(drawn)[units[rows]] * len(rows) / max(drawn, 1)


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
