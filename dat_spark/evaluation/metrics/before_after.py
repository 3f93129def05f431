"""A frozen model's scores on labelled text, before and after adaptation."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.parts.review.sheet import marked
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.text.labels import Span
from dat_spark.errors import InputError
from dat_spark.evaluation.metrics.bootstrap import Gain, paired_bootstrap
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.evaluation.metrics.operating_points import OperatingPoint, operating_points
from dat_spark.evaluation.metrics.predictions import UNADAPTED, Predictions
from dat_spark.evaluation.metrics.scores import Score, Scorer
from dat_spark.frozen.adapter import Adapter

_CONTEXT_WORDS = 4


@dataclass(frozen=True)
class Example:
    """A span that the frozen model gets right on one side only, in brackets in its context."""

    type: str
    original: str
    translation: str


@dataclass(frozen=True)
class Evaluation:
    """`metric` is "f1" or "accuracy". Scores run from 0 to 100. With no model, both sides agree.

    `unscored` counts the predicted spans of the types that are not scored, after adaptation.
    """

    metric: str
    before: Score
    after: Score
    gain: Gain
    before_by_type: dict[str, Score]
    after_by_type: dict[str, Score]
    sentences: int
    rewritten_share: float
    fixed: list[Example]
    broken: list[Example]
    unscored: dict[str, int]
    # After adaptation, at each of several thresholds.
    operating_points: list[OperatingPoint] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        model: Model | None,
        gold: Dataset,
        tagger: Adapter,
        label_map: LabelMap,
        seed: int = 0,
        examples: int = 5,
    ) -> Self:
        if "labels" not in gold.schema.names:
            raise InputError("the corpus to score on has no labels; name them with --label-column")
        found = Predictions.of({"model": model} if model else {}, gold, tagger)
        name = "model" if model else UNADAPTED
        tokens, translation = found.tokens, found.words[name]
        before, after = found.labels[UNADAPTED], found.labels[name]
        scorer = Scorer(found.gold or [], label_map)
        scorer.check(before, after)
        old, new = scorer.statistics(before), scorer.statistics(after)
        found_before, found_after = scorer.spans(before), scorer.spans(after)

        def gained(first: list[set[Span]], second: list[set[Span]]) -> list[Example]:
            each = (
                Example(
                    span.type,
                    *(marked(side, *span[:2], _CONTEXT_WORDS) for side in (words, rewritten)),
                )
                for words, rewritten, right, had, has in zip(
                    tokens, translation, scorer.gold, first, second, strict=True
                )
                for span in sorted((right & has) - had)[:1]
            )
            return list(islice(each, examples))

        return cls(
            "f1" if scorer.has_spans else "accuracy",
            Score.of(*old.sum(axis=0).tolist()),
            Score.of(*new.sum(axis=0).tolist()),
            paired_bootstrap(old, new, seed=seed),
            scorer.by_type(before),
            scorer.by_type(after),
            len(tokens),
            found.rewritten_share(name),
            gained(found_before, found_after),
            gained(found_after, found_before),
            scorer.unscored(after),
            operating_points(found.scores, list(map(len, tokens)), scorer),
        )
