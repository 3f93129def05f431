"""Precision, recall and F1 of exact spans, or accuracy where the labels are plain tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.labels import Span, count_labels, entity_spans, marks_spans
from dat_spark.errors import InputError

Labels = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Score:
    """From 0 to 100. Over plain tags of all types, all three are the accuracy."""

    precision: float
    recall: float
    f1: float
    support: int

    @classmethod
    def of(cls, correct: int, predicted: int, gold: int) -> "Score":
        return cls(
            100 * correct / max(predicted, 1),
            100 * correct / max(gold, 1),
            200 * correct / max(predicted + gold, 1),
            gold,
        )


class Scorer:
    """Scores predictions against one set of gold labels."""

    def __init__(self, gold: Labels) -> None:
        self.has_spans = marks_spans(count_labels(gold))
        self._lengths = [len(labels) for labels in gold]
        self.gold = self.spans(gold)

    def spans(self, sentences: Labels) -> list[set[Span]]:
        """With plain tags, each token is a span."""
        if [len(labels) for labels in sentences] != self._lengths:
            raise InputError("the predicted labels are not as many as the gold ones")
        if self.has_spans:
            return [entity_spans(labels) for labels in sentences]
        return [{Span(i, i + 1, tag) for i, tag in enumerate(labels)} for labels in sentences]

    def statistics(self, predicted: Labels) -> Ints:
        """For each sentence: how many spans are correct, predicted and gold."""
        pairs = zip(self.spans(predicted), self.gold, strict=True)
        rows = [(len(found & gold), len(found), len(gold)) for found, gold in pairs]
        return np.array(rows, np.int64).reshape(-1, 3)

    def score(self, predicted: Labels) -> float:
        return float(f1_of(self.statistics(predicted).sum(axis=0)))

    def by_type(self, predicted: Labels) -> dict[str, Score]:
        correct, found, gold = Counter[str](), Counter[str](), Counter[str]()
        for own, right in zip(self.spans(predicted), self.gold, strict=True):
            for counter, spans in ((correct, own & right), (found, own), (gold, right)):
                counter.update(span.type for span in spans)
        return {
            kind: Score.of(correct[kind], found[kind], gold[kind]) for kind in sorted(found | gold)
        }


def f1_of(totals: Ints) -> Floats:
    """The F1 of summed `Scorer.statistics`, along the last axis."""
    return np.asarray(200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1))
