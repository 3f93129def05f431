"""Precision, recall and F1 of exact spans, or accuracy where the labels are plain tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.text.labels import OUTSIDE, Span, count_labels, entity_spans, marks_spans
from dat_spark.errors import InputError
from dat_spark.evaluation.metrics.label_map import LabelMap, check_types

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
    """Scores predictions against one set of gold labels.

    With a `label_map`, only the types that the gold annotates are scored. With none, all are.
    """

    def __init__(self, gold: Labels, label_map: LabelMap | None = None) -> None:
        self._map, self._lengths = label_map or LabelMap(), [len(labels) for labels in gold]
        self.has_spans = marks_spans(count_labels(self._map.labels(gold)))
        self._gold_types = set(self._type_counts(gold))
        self._scored = label_map.scored_types(self._gold_types) if label_map else {}
        self.gold = self.spans(gold)

    def spans(self, sentences: Labels) -> list[set[Span]]:
        """Those that are scored. With plain tags, each token is a span."""
        found = self._all_spans(sentences)
        if not self._scored or not (self.has_spans or self._map.types):
            return found
        return [
            {
                s._replace(type=self._scored[key])
                for s in spans
                if (key := s.type.lower()) in self._scored
            }
            for spans in found
        ]

    def check(self, *predicted: Labels) -> None:
        """Raise or warn if the tagger seems to name its types otherwise than the gold."""
        counts = sum(map(self._type_counts, predicted), Counter[str]())
        check_types(self._gold_types, counts, self._scored.values() if self.has_spans else ())

    def unscored(self, predicted: Labels) -> dict[str, int]:
        """How many spans were predicted of each type that is not scored."""
        counts = self._type_counts(predicted) if self._scored and self.has_spans else Counter()
        return {kind: n for kind, n in counts.most_common() if kind.lower() not in self._scored}

    def _type_counts(self, sentences: Labels) -> Counter[str]:
        return Counter(span.type for spans in self._all_spans(sentences) for span in spans)

    def _all_spans(self, sentences: Labels) -> list[set[Span]]:
        if [len(labels) for labels in sentences] != self._lengths:
            raise InputError("the predicted labels are not as many as the gold ones")
        sentences, renamed = self._map.labels(sentences), self._map.renamed
        if not self.has_spans:
            return [
                {Span(i, i + 1, renamed(tag)) for i, tag in enumerate(tags)} for tags in sentences
            ]
        return [
            {
                s._replace(type=kind)
                for s in entity_spans(labels)
                if (kind := renamed(s.type)) != OUTSIDE
            }
            for labels in sentences
        ]

    def statistics(self, predicted: Labels) -> Ints:
        """For each sentence: how many spans are correct, predicted and gold."""
        pairs = zip(self.spans(predicted), self.gold, strict=True)
        rows = [(len(found & gold), len(found), len(gold)) for found, gold in pairs]
        return np.array(rows, np.int64).reshape(-1, 3)

    def score(self, predicted: Labels) -> float:
        return float(f1_of(self.statistics(predicted).sum(axis=0)))

    def by_type(self, predicted: Labels) -> dict[str, Score]:
        correct, found, gold = Counter[str](), Counter[str](), Counter[str]()
        for given, right in zip(self.spans(predicted), self.gold, strict=True):
            for counter, spans in ((correct, given & right), (found, given), (gold, right)):
                counter.update(span.type for span in spans)
        return {
            kind: Score.of(correct[kind], found[kind], gold[kind]) for kind in sorted(found | gold)
        }


def f1_of(totals: Ints) -> Floats:
    """The F1 of summed `Scorer.statistics`, along the last axis."""
    return np.asarray(200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1))
