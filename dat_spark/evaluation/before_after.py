"""A frozen model's scores on labelled text, before and after translation."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.tagging import labels_of
from dat_spark.adaptation.translating import translated
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.labels import Span
from dat_spark.corpus.schema import WORDS
from dat_spark.errors import InputError
from dat_spark.evaluation.bootstrap import Gain, paired_bootstrap
from dat_spark.evaluation.scores import Score, Scorer
from dat_spark.frozen.protocol import Tagger

_PREDICTIONS = pa.schema(
    [(name, WORDS) for name in ("tokens", "translation", "labels", "before", "after")]
)
_CONTEXT_WORDS = 4


@dataclass(frozen=True)
class Example:
    """A span that the frozen model gets right on one side only, in brackets in its context."""

    type: str
    original: str
    translation: str


@dataclass(frozen=True)
class Evaluation:
    """`metric` is "f1" or "accuracy". Scores run from 0 to 100."""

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

    @classmethod
    def of(cls, predictions: pa.Table, seed: int = 0, examples: int = 5) -> Self:
        tokens, translation, gold, before, after = predictions.to_pydict().values()
        scorer = Scorer(gold)
        old, new = scorer.statistics(before), scorer.statistics(after)
        found_before, found_after = scorer.spans(before), scorer.spans(after)

        def gained(first: list[set[Span]], second: list[set[Span]]) -> list[Example]:
            found = (
                Example(span.type, _marked(words, *span[:2]), _marked(rewritten, *span[:2]))
                for words, rewritten, right, had, has in zip(
                    tokens, translation, scorer.gold, first, second, strict=True
                )
                for span in sorted((right & has) - had)[:1]
            )
            return list(islice(found, examples))

        changes = Counter(
            a != b
            for pair in zip(tokens, translation, strict=True)
            for a, b in zip(*pair, strict=True)
        )
        return cls(
            "f1" if scorer.has_spans else "accuracy",
            Score.of(*old.sum(axis=0).tolist()),
            Score.of(*new.sum(axis=0).tolist()),
            paired_bootstrap(old, new, seed=seed),
            scorer.by_type(before),
            scorer.by_type(after),
            len(tokens),
            changes[True] / max(changes.total(), 1),
            gained(found_before, found_after),
            gained(found_after, found_before),
        )


def predictions(model: Model, gold: Dataset, tagger: Tagger) -> pa.Table:
    """The words and gold labels, the translation, and the frozen model's labels for each."""
    if "labels" not in gold.schema.names:
        raise InputError("the corpus to score on has no labels; name them with --label-column")
    step = partial(_predict, gold.share(tagger))
    table = translated(gold, model).map(step, _PREDICTIONS).collect()
    if not table.num_rows:
        raise InputError("the corpus to score on is empty")
    return table


def _predict(tagger: Shared[Tagger], batch: pa.Table) -> pa.Table:
    if batch["labels"].null_count:
        row = batch.filter(batch["labels"].is_null())
        place = f"{row['document_id'][0]}, sentence {row['sentence_index'][0]}"
        raise InputError(f"{place}: it has no labels to score against")
    before, after = (labels_of(tagger(), batch, column) for column in ("tokens", "translation"))
    return batch.append_column("before", before).append_column("after", after)


def _marked(words: list[str], start: int, end: int) -> str:
    left, right = words[max(start - _CONTEXT_WORDS, 0) : start], words[end : end + _CONTEXT_WORDS]
    return " ".join([*left, f"[{' '.join(words[start:end])}]", *right])
