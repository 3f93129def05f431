"""The frozen model's answers on all the views of a batch, as rescorers are given them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools, Floats, offsets_of
from dat_spark.adaptation.prediction.alignment import ViewText
from dat_spark.adaptation.prediction.projection import Request, ViewAnswer, view_answers
from dat_spark.adaptation.views import View
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span, SpanScores, renamed
from dat_spark.frozen.adapter import Adapter


class StudentAnswer(NamedTuple):
    """The frozen model read only the rows that are doubted. `scores` are of the other rows."""

    scores: SpanScores
    is_doubted: Bools
    doubts: Floats


@dataclass(frozen=True)
class Evidence:
    """`views` go from the least rewritten to the most."""

    documents: Documents
    views: list[ViewAnswer]
    # What the rules of the user's own pipeline found in the text as it is written.
    certain: set[Span]
    # Where there are several frozen models, by name: their answers, and their types' names here.
    members: Mapping[str, "Evidence"] = field(default_factory=dict)
    type_names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    student: StudentAnswer | None = None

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
            weights = answer.text.view.weights[rows].tolist()
            totals = self.total_weights[rows].tolist()
            for (span, score), weight, total in zip(
                answer.scores.items(), weights, totals, strict=True
            ):
                if weight:
                    scores[span] = scores.get(span, 0.0) + score * weight / total
        return scores

    @cached_property
    def member_averages(self) -> dict[str, SpanScores]:
        return {n: renamed(m.average, self.type_names[n]) for n, m in self.members.items()}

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
    """One for each list of views. A row that a view shares with the last one is read once."""
    requests = [_requests(documents, views, tagger.has_rules) for views in systems]
    found, evidence = iter(view_answers(list(chain(*requests)), tagger)), []
    for views, asked in zip(systems, requests, strict=True):
        answers = list(islice(found, len(asked)))
        for answer, (text, rows) in zip(answers[:-1], asked, strict=False):
            answer.add(answers[-1], (text.view.weights > 0) & ~rows)
        certain = answers[0].certain if tagger.has_rules else set()
        evidence.append(Evidence(documents, answers[-len(views) :], certain))
    return evidence


def _requests(documents: Documents, views: Sequence[View], has_rules: bool) -> list[Request]:
    *others, last = (ViewText(view, documents) for view in views)
    is_read = last.view.weights > 0
    requests = []
    for text in others:
        has_say = text.view.weights > 0
        is_new = text.differs_from(last) | ~is_read if has_say.any() else has_say
        requests.append(Request(text, has_say & is_new))
    if has_rules:
        # A rule must see each whole document as it is written, even where that has no other say.
        written = ViewText(last.view.as_written, documents)
        differing = np.diff(offsets_of(written.differs_from(last) | ~is_read)[documents.openings])
        requests.insert(0, Request(written, np.repeat(differing > 0, np.diff(documents.openings))))
    return [*requests, Request(last, is_read)]
