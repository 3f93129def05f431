"""Which sentences of a corpus to label, and what their labels say of all of it."""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints
from dat_spark.adaptation.prediction.sampled import Outcome, name_likeness
from dat_spark.corpus.text.labels import Span
from dat_spark.errors import DatSparkWarning, InputError
from dat_spark.evaluation.assess.estimates import Draw, Estimate, EstimatedScore, Estimator
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.evaluation.metrics.scores import Scorer

# The entities that a token is expected to bring, which neither view shows.
_UNSEEN_A_TOKEN, _UNSEEN_A_SENTENCE = 0.006, 0.02
# Labelled sentences count as our draw if they hold this share of its first ones.
_RETURNED_SHARE = 0.8


@dataclass(frozen=True)
class Estimates:
    """`after` and `gain` need a model. `is_our_draw` is false for a sample taken to be uniform."""

    labelled_sentences: int
    is_our_draw: bool
    before: EstimatedScore
    after: EstimatedScore | None
    gain: Estimate | None
    unscored: dict[str, int]


class Population:
    """The distinct sentences of a sample, which is this `share` of the corpus.

    The draw depends on no adaptation model, so its labels serve for any that is learned later.
    """

    def __init__(
        self, tokens: list[list[str]], outcomes: Sequence[Sequence[Outcome]], share: float
    ) -> None:
        """`outcomes`: with no model, on a repaired view, and then any with a model."""
        self._tokens, self._outcomes, self._share = tokens, outcomes, share
        keys = np.array(["".join(words) for words in tokens], object)
        distinct, self.rows, self._copies = np.unique(keys, return_index=True, return_counts=True)
        self._units = {key: unit for unit, key in enumerate(distinct.tolist())}
        likeness = name_likeness(tokens, outcomes[1])
        expected = np.array(
            [
                sum(
                    p * likeness.get(s.type, 0.5)
                    for side in outcomes[:2]
                    for s, p in side[row].scores.items()
                )
                / 2
                + _UNSEEN_A_TOKEN * len(tokens[row])
                + _UNSEEN_A_SENTENCE
                for row in self.rows
            ]
        )
        # A sentence's share in the error of F1 grows a little faster than the root of its entities.
        self._sizes = self._copies * expected**0.6

    def to_label(self, sentences: int, seed: int) -> Ints:
        """Rows of the sample, the first to label first."""
        return np.asarray(self.rows[Draw.of(self._sizes, seed).order[:sentences]])

    def estimates(
        self,
        gold: pa.Table,
        label_map: LabelMap,
        seed: int,
        predict: Callable[[pa.Table], Sequence[Sequence[Outcome]]],
    ) -> Estimates:
        """`predict` gives the outcomes for labelled sentences that the sample lacks."""
        if "labels" not in gold.column_names or gold["labels"].null_count:
            raise InputError("every sentence of --gold needs labels")
        words = gold["tokens"].to_pylist()
        units = np.array([self._units.get("".join(tokens), -1) for tokens in words], np.int64)
        used, probabilities = self._design(units, seed)
        is_our_draw = probabilities is not None
        gold, units = gold.take(used), units[used]
        found = self._outcomes_for(gold, units, predict)
        scorer = Scorer(gold["labels"].to_pylist(), label_map)
        sides = [[outcome.labels for outcome in side] for side in (found[0], *found[2:])]
        scorer.check(*sides)
        if probabilities is None:
            chance = min(len(used) * self._share / len(self._tokens), 1)
            estimator = Estimator(np.full(len(used), chance), np.empty((len(used), 0)), np.empty(0))
            copies: Ints = np.ones(len(used), np.int64)
        else:
            types = {span.type.lower() for spans in scorer.gold for span in spans}
            covariates = self._covariates(types, label_map) * self._copies[:, None]
            totals = covariates.sum(axis=0) / self._share
            estimator = Estimator(probabilities * self._share, covariates[units], totals)
            copies = self._copies[units]
        before, *after = (scorer.statistics(side) * copies[:, None] for side in sides)
        return Estimates(
            len(used),
            is_our_draw,
            estimator.score(before),
            estimator.score(after[0]) if after else None,
            estimator.gain(before, after[0]) if after else None,
            scorer.unscored(sides[-1]),
        )

    def _design(self, units: Ints, seed: int) -> tuple[Ints, Floats | None]:
        """The labelled sentences to use, and their probabilities if they begin our draw."""
        draw, given = Draw.of(self._sizes, seed), np.unique(units, return_index=True)[1]
        given = given[units[given] >= 0]
        ranks = np.argsort(draw.order)[units[given]]
        drawn = int(len(given) / _RETURNED_SHARE)
        given, ranks = given[ranks < drawn], ranks[ranks < drawn]
        is_scattered = len(given) < _RETURNED_SHARE * len(np.unique(units[units >= 0]))
        if is_scattered or 2 * (units < 0).sum() > len(units):
            message = (
                "the labelled sentences are not those that assess wrote for this corpus, "
                "tagger and seed, so they are taken for a uniform sample; if they were picked in "
                "another way, the estimates are biased"
            )
            warnings.warn(message, DatSparkWarning, stacklevel=2)
            return np.arange(len(units)), None
        # Sentences that were skipped are taken to be skipped at random.
        drawn = ranks.max() + 1
        return given, draw.probabilities(drawn)[units[given]] * len(given) / drawn

    def _outcomes_for(
        self,
        gold: pa.Table,
        units: Ints,
        predict: Callable[[pa.Table], Sequence[Sequence[Outcome]]],
    ) -> list[list[Outcome]]:
        rows = self.rows[units].tolist()
        is_known = [
            unit >= 0 and self._tokens[row] == words
            for unit, row, words in zip(units, rows, gold["tokens"].to_pylist(), strict=True)
        ]
        others = [] if all(is_known) else predict(gold.filter(~np.array(is_known)))
        found = []
        for number, side in enumerate(self._outcomes):
            new = iter(others[number] if others else ())
            found.append(
                [
                    side[row] if known else next(new)
                    for row, known in zip(rows, is_known, strict=True)
                ]
            )
        return found

    def _covariates(self, types: Collection[str], label_map: LabelMap) -> Floats:
        """For each unit, what foretells its counts, the most telling first."""

        def scored(scores: dict[Span, float]) -> dict[Span, float]:
            return {s: p for s, p in scores.items() if label_map.renamed(s.type).lower() in types}

        rows = []
        for row in self.rows.tolist():
            before, repaired, *after = (side[row] for side in self._outcomes)
            marked, others = scored(before.chosen), scored(repaired.scores)
            agreed = sum(p * others.get(span, 0) for span, p in marked.items())
            rows.append(
                [len(marked), agreed, sum(others.values()), len(self._tokens[row])]
                + [len(scored(outcome.chosen)) for outcome in after]
            )
        return np.array(rows, float)
