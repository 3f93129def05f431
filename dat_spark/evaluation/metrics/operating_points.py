"""Precision against recall as the threshold moves, and the share of names that would leak."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Ints
from dat_spark.corpus.text.labels import SpanScores, bio_labels, disjoint
from dat_spark.evaluation.metrics.scores import Scorer

THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class OperatingPoint:
    """From 0 to 100. A gold name has `leaked` if a token of it is in no entity of a scored type."""

    threshold: float
    precision: float
    recall: float
    leaked: float


def _precision_and_recall(counts: Ints) -> tuple[float, float]:
    correct, predicted, gold = counts.sum(axis=0).tolist()
    return 100 * correct / max(predicted, 1), 100 * correct / max(gold, 1)


def operating_points(
    scores: Sequence[SpanScores],
    lengths: Sequence[int],
    scorer: Scorer,
    measured: Callable[[Ints], tuple[float, float]] = _precision_and_recall,
) -> list[OperatingPoint]:
    """`scores` are of each sentence's spans of tokens.

    `measured` gives precision and recall from each sentence's correct, predicted and gold spans.
    """
    # Of equals the longer is better, as when entities are chosen.
    best = [disjoint(sorted(row, key=lambda s: (-row[s], s.start - s.end, s))) for row in scores]
    points = []
    for threshold in THRESHOLDS if scorer.has_spans else ():
        labels = [
            bio_labels([span for span in spans if row[span] >= threshold], length)
            for spans, row, length in zip(best, scores, lengths, strict=True)
        ]
        counts, covered = scorer.statistics(labels), []
        for found, gold in zip(scorer.spans(labels), scorer.gold, strict=True):
            hidden = {token for span in found for token in range(span.start, span.end)}
            covered.append(sum(hidden.issuperset(range(s.start, s.end)) for s in gold))
        _, hidden_share = measured(np.column_stack([covered, counts[:, 1:]]))
        points.append(OperatingPoint(threshold, *measured(counts), 100 - hidden_share))
    return points
