"""The frozen model's answers on all the views of a batch, as rescorers are given them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from dat_spark._util.arrays import Floats
from dat_spark.adaptation.prediction.alignment import ViewText
from dat_spark.adaptation.prediction.projection import Request, ViewAnswer, view_answers
from dat_spark.adaptation.views import View
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span, SpanScores
from dat_spark.frozen.adapter import Adapter


@dataclass(frozen=True)
class Evidence:
    """`views` go from the least rewritten to the most."""

    documents: Documents
    views: list[ViewAnswer]
    # What the rules of the user's own pipeline found in the text as it is written.
    certain: set[Span]

    @cached_property
    def total_weights(self) -> Floats:
        return np.asarray(np.sum([answer.text.view.weights for answer in self.views], axis=0))

    @cached_property
    def average(self) -> SpanScores:
        """A span is weighed as the sentence in which it starts."""
        if len(self.views) == 1:
            return self.views[0].scores
        scores: SpanScores = {}
        for answer in self.views:
            rows = self.documents.rows_of(answer.scores)
            weights, totals = (
                answer.text.view.weights[rows].tolist(),
                self.total_weights[rows].tolist(),
            )
            for (span, score), weight, total in zip(
                answer.scores.items(), weights, totals, strict=True
            ):
                if weight:
                    scores[span] = scores.get(span, 0.0) + score * weight / total
        return scores

    @cached_property
    def unanimous(self) -> list[Span]:
        """The entities that the frozen model gave in every view that has a say."""
        spans = sorted(set().union(*(answer.chosen for answer in self.views)))
        rows, is_agreed = self.documents.rows_of(spans), np.ones(len(spans), bool)
        for answer in self.views:
            is_chosen = np.array([span in answer.chosen for span in spans], bool)
            is_agreed &= is_chosen | (answer.text.view.weights[rows] == 0)
        return list(compress(spans, is_agreed.tolist()))


def gathered(
    documents: Documents, systems: Sequence[Sequence[View]], tagger: Adapter
) -> list[Evidence]:
    """For each list of views. A row that a view shares with the last one is not read again."""
    requests, shared_rows = list[Request](), []
    for views in systems:
        # A rule must be given the text as written, even where that has no other say.
        texts = [
            ViewText(view, documents)
            for view in [*[views[0].as_written] * tagger.has_rules, *views]
        ]
        is_read = texts[-1].view.weights > 0
        for text in texts:
            is_shared = (
                is_read & ~text.differs_from(texts[-1])
                if text is not texts[-1]
                else ~np.ones_like(is_read)
            )
            requests.append(Request(text, (text.view.weights > 0) & ~is_shared))
            shared_rows.append(is_shared)
    found, evidence = iter(zip(view_answers(requests, tagger), shared_rows, strict=True)), []
    for views in systems:
        answers, shared = zip(
            *(next(found) for _ in range(len(views) + tagger.has_rules)), strict=True
        )
        for answer, rows in zip(answers[:-1], shared, strict=False):
            answer.add(answers[-1], rows & (answer.text.view.weights > 0))
        certain = answers[0].certain if tagger.has_rules else set()
        evidence.append(Evidence(documents, list(answers[tagger.has_rules :]), certain))
    return evidence
