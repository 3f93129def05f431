"""Rank models against each other and against no adaptation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import process_time
from timeit import repeat
from typing import Any, Literal, Self

from dat_spark._util.arrays import Ints
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.storage import taken_apart
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import words_array
from dat_spark.errors import ConfigError
from dat_spark.evaluation.compare.label_free import SAMPLE_SENTENCES, label_free_scores
from dat_spark.evaluation.metrics.bootstrap import Gain, paired_bootstrap
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.evaluation.metrics.predictions import UNADAPTED, ByToken, Predictions
from dat_spark.evaluation.metrics.scores import Scorer, f1_of
from dat_spark.frozen.adapter import Adapter

Basis = Literal["f1", "accuracy", "label-free"]

# Enough that a p-value can stay small when it is multiplied by the number of models.
_BOOTSTRAP_SAMPLES = 5_000
_TIMED_SENTENCES = 2_000


@dataclass(frozen=True)
class Standing:
    """`gain` is over no adaptation, and `gap` is to the leader. Both need gold labels."""

    name: str
    score: float
    gain: Gain | None
    gap: Gain | None
    rewritten_share: float
    model_id: str | None = None
    tokens_per_second: float | None = None
    megabytes: float | None = None
    # With several frozen models, what each contributes and costs.
    taggers: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Ranking:
    """`standings` are best first. On a tie, no adaptation and then the earlier model lead."""

    basis: Basis
    standings: list[Standing]
    predictions: Predictions

    @classmethod
    def of(
        cls,
        models: Mapping[str, Model],
        rows: Dataset,
        tagger: Adapter,
        sources: Sequence[Dataset] = (),
        seed: int = 0,
        label_map: LabelMap | None = None,
    ) -> Self:
        """By the gold labels of `rows`, or if they have none by evidence that needs sources."""
        basis: Basis = "label-free"
        statistics = {}
        if "labels" in rows.schema.names:
            label_map = label_map or LabelMap()
            predictions = replace(Predictions.of(models, rows, tagger), label_map=label_map)
            scorer = Scorer(predictions.gold or [], label_map)
            scorer.check(*predictions.labels.values())
            statistics = {
                name: scorer.statistics(found) for name, found in predictions.labels.items()
            }
            scores = {name: float(f1_of(counts.sum(axis=0))) for name, counts in statistics.items()}
            basis = "f1" if scorer.has_spans else "accuracy"
        elif sources:
            predictions = Predictions.of(
                models, rows.distribute(rows.sample(SAMPLE_SENTENCES)), tagger
            )
            scores = label_free_scores(predictions, sources, tagger)
        else:
            raise ConfigError("the corpus has no labels, and ranking without them needs the source")

        order = sorted(scores, key=lambda name: -scores[name])
        standings = []
        for name in order:
            gain, gap = (_gain(statistics, name, other, seed) for other in (UNADAPTED, order[0]))
            standing = Standing(name, scores[name], gain, gap, predictions.rewritten_share(name))
            if name in models:
                standing = _with_costs(
                    standing, models[name], predictions.tokens[:_TIMED_SENTENCES]
                )
            standings.append(standing)
        return cls(basis, standings, predictions)

    def __getitem__(self, name: str) -> Standing:
        return {standing.name: standing for standing in self.standings}[name]

    @property
    def leader(self) -> Standing:
        return self.standings[0]

    def why_not_promote(self, incumbent: str | None = None, level: float = 0.05) -> str | None:
        """None if the leader is significantly better than both no adaptation and the incumbent."""
        leader = self.leader.name
        if self.basis == "label-free":
            return "without gold labels, no model can be shown to be better"
        if leader in (UNADAPTED, incumbent):
            return f"no model beats {leader}"
        for rival in filter(None, [incumbent, UNADAPTED]):
            gap = self[rival].gap
            assert gap is not None
            if gap.p_value >= level:
                return f"{leader} is not significantly better than {rival} (p = {gap.p_value:.2g})"
        return None


def _gain(statistics: Mapping[str, Ints], name: str, other: str, seed: int) -> Gain | None:
    if name == other or not statistics:
        return None
    gain = paired_bootstrap(statistics[other], statistics[name], _BOOTSTRAP_SAMPLES, seed)
    # Bonferroni's correction: the best of many models is likelier than one to lead by chance.
    return replace(gain, p_value=min(1.0, gain.p_value * (len(statistics) - 1)))


def _with_costs(standing: Standing, model: Model, sentences: ByToken) -> Standing:
    """On one core of this machine. The first of the timed runs may have to compile."""
    batch = words_array(sentences)
    seconds = min(repeat(lambda: model.translate(batch), timer=process_time, number=1, repeat=3))
    return replace(
        standing,
        model_id=model.id,
        tokens_per_second=len(batch.values) / seconds,
        megabytes=sum(table.nbytes for table in taken_apart(model)[1].values()) / 1e6,
        taggers=model.facts.get("taggers"),
    )
