"""The one way in which a frozen model is run.

documents -> views -> frozen model -> scores of spans -> rescorers -> entities
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, pairwise
from typing import cast

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.decoding import Decoding, best_of
from dat_spark.adaptation.prediction.evidence import Evidence, StudentAnswer, gathered
from dat_spark.adaptation.prediction.members import gathered_from_members
from dat_spark.adaptation.prediction.thresholds import Thresholds
from dat_spark.adaptation.rescorer import CERTAIN
from dat_spark.adaptation.rescorers.student.answering import Student
from dat_spark.adaptation.views import Rewritings, View, covered
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span, SpanIndex, SpanScores
from dat_spark.frozen.adapter import Adapter

# The weight of a view that only fills the gaps of the others.
_LAST_RESORT = 1e-6
# Rescorers have spoken against a span, or for it, once they have moved its score by this factor.
_MOVED = 1.1


@dataclass(frozen=True)
class Prediction:
    """For a batch. `steps` has the spans' scores after each rescorer, the views' average first."""

    evidence: Evidence
    rewritings: Rewritings
    steps: dict[str, SpanScores]
    # In order of place. A model that gives plain tags has none.
    entities: list[Span]
    # The rows whose labels are not the BIO labels of the entities.
    given_labels: dict[int, list[str]]

    @property
    def scores(self) -> SpanScores:
        return next(reversed(self.steps.values()))

    @cached_property
    def labels(self) -> list[list[str]]:
        """For each row."""
        labels = self.evidence.documents.labels(self.entities)
        return [self.given_labels.get(row, bio) for row, bio in enumerate(labels)]

    @property
    def confidences(self) -> list[float | None]:
        """Of each entity. A model that only votes gives none, unless labels were learned."""
        if not {"labelled", "student"} & {*self.steps} and not any(
            answer.has_probabilities for answer in self.evidence.views
        ):
            return [None] * len(self.entities)
        scores = self.scores
        return [_confidence(scores.get(span, 0.0)) for span in self.entities]

    @property
    def givers(self) -> list[str]:
        """Of each entity: the user, the student, or the frozen model that was surest of it."""
        evidence, entities = self.evidence, self.entities
        rows = evidence.documents.rows_of(entities)
        student = evidence.student
        members = evidence.member_averages
        # After a review, only the phrases that were confirmed score exactly 1.
        reviewed = self.steps.get("review", {})

        def giver(span: Span, row: int) -> str:
            if self.scores.get(span, 0.0) >= CERTAIN or reviewed.get(span) == 1:
                return "user"
            if student is not None and not student.is_doubted[row]:
                return "student"
            return max(members, key=lambda n: members[n].get(span, 0), default="frozen model")

        return list(map(giver, entities, rows.tolist()))


def predict(model: Model | None, documents: Documents, tagger: Adapter) -> Prediction:
    """With no model, the frozen model's answers as its owner would get them."""
    return predict_each([model], documents, tagger)[0]


def predict_each(
    models: Sequence[Model | None], documents: Documents, tagger: Adapter
) -> list[Prediction]:
    """`predict` for several models. The frozen model sees what they have in common once."""
    temperatures = {model.prediction.temperature for model in models if model}
    if len(temperatures) > 1:
        return [predict(model, documents, tagger) for model in models]
    written = View.of(documents.encoded, documents.spaces)
    rewritings = [
        _rewritings(model, written, documents) if model else Rewritings([written], written.rewrites)
        for model in models
    ]
    drafts = list(map(partial(_student_answer, documents), models, rewritings))
    systems = [
        (model, views if draft is None else [view.only(draft.is_doubted) for view in views])
        for model, (views, _), draft in zip(models, rewritings, drafts, strict=True)
    ]
    found = gathered_from_members(documents, systems, tagger, next(iter(temperatures), None))
    evidence = [replace(each, student=draft) for each, draft in zip(found, drafts, strict=True)]
    return [_predicted(*parts, tagger) for parts in zip(models, rewritings, evidence, strict=True)]


def _confidence(score: float) -> float:
    """Rounded, since the last digits of a score depend on the rest of its batch."""
    return min(round(score, 9), 1.0)


def _rewritings(model: Model, written: View, documents: Documents) -> Rewritings:
    rewritings = model.rewriter.rewritings(written)
    if model.hiding is None or not (is_hidden := model.hiding.hidden_tokens(documents)).any():
        return rewritings
    return rewritings._replace(views=[view.hiding(is_hidden) for view in rewritings.views])


def _student_answer(
    documents: Documents, model: Model | None, rewritings: Rewritings
) -> StudentAnswer | None:
    if model is None or "student" not in model.tables:
        return None
    return cast(Student, model.rescorers["student"]).answer(documents, rewritings.translation)


def _predicted(
    model: Model | None, rewritings: Rewritings, evidence: Evidence, tagger: Adapter
) -> Prediction:
    decoding = None if model is None else model.decision
    view, *others = rewritings.views
    steps = {"views": evidence.average}
    is_aligned = len(view.tokens) == len(view.original.ids) and view.is_one_for_one.all()
    if decoding is None and not others and is_aligned:
        # With nothing to weigh, the frozen model's own answer stands.
        (answer,) = evidence.views
        chosen = best_of(
            answer.chosen | evidence.certain, answer.scores, evidence.documents, evidence.certain
        )
        return Prediction(evidence, rewritings, steps, chosen, answer.labels)
    assert model is not None
    if tagger.output == "tags":
        tags = _tags(evidence, tagger.at_temperature(model.prediction.temperature))
        return Prediction(evidence, rewritings, steps, [], dict(enumerate(tags)))
    scores = evidence.average
    for name, rescore in model.rescorers.items():
        if (rescored := rescore(evidence, scores)) is not scores:
            steps[name] = scores = rescored
    passing = set((decoding or Decoding()).passing(scores))
    unopposed = _unopposed(evidence, scores, passing, model.prediction.keeps_answers_on_tokens)
    entities = best_of(passing | unopposed, scores, evidence.documents, unopposed)
    if model.thresholds is not None:
        entities = _at_thresholds(model.thresholds, entities, unopposed, scores, evidence.documents)
    return Prediction(evidence, rewritings, steps, entities, {})


def _at_thresholds(
    thresholds: Thresholds,
    entities: list[Span],
    unopposed: set[Span],
    scores: SpanScores,
    documents: Documents,
) -> list[Span]:
    """Choose the types that have a threshold again, and keep the entities of the other types."""
    least = {kind: thresholds.of_type(kind) for kind in {span.type for span in scores}}
    # A span that has lost to one which the user's threshold refuses does not take its place.
    kept = {span for span in entities if not least.get(span.type)}
    passing = {s for s, p in scores.items() if _confidence(p) >= (least[s.type] or math.inf)}
    return best_of(passing | kept, scores, documents, kept & unopposed)


def _unopposed(
    evidence: Evidence, scores: SpanScores, passing: set[Span], on_tokens: bool
) -> set[Span]:
    """The frozen model's entities against which neither a view nor a rescorer has spoken."""
    average, documents, spans = evidence.average, evidence.documents, evidence.unanimous
    if not on_tokens:
        spans = list(compress(spans, documents.is_raw[documents.rows_of(spans)].tolist()))
    raised = SpanIndex(s for s in passing if scores[s] > _MOVED * average.get(s, 0.0))
    return {
        span
        for span in spans
        if _MOVED * scores.get(span, 0.0) >= average.get(span, 0.0)
        and set(raised.overlapping(span.start, span.end)) <= {span}
    }


def _tags(evidence: Evidence, tagger: Adapter) -> list[list[str]]:
    """Every token needs a tag, so the original is read too where all views dropped one."""
    documents, views = evidence.documents, evidence.views
    is_tagged = covered(*documents.token_ranges(evidence.average), len(documents.starts))
    if not is_tagged.all():
        weights = _LAST_RESORT * (documents.encoded.sums(~is_tagged) > 0)
        original = views[0].text.view.as_written.named("original", weights)
        views = views + gathered(documents, [[original]], tagger)[0].views
    scores = replace(evidence, views=views).average
    # Where a view has joined tokens, each of them gets the tag of the whole.
    by_token: list[dict[str, float]] = [{} for _ in documents.starts]
    firsts, stops = (places.tolist() for places in documents.token_ranges(scores))
    for first, stop, (span, score) in zip(firsts, stops, scores.items(), strict=True):
        for tags in by_token[first:stop]:
            tags[span.type] = tags.get(span.type, 0.0) + score
    flat = [min(tags, key=lambda tag: (-tags[tag], tag)) for tags in by_token]
    offsets = documents.encoded.offsets
    return [flat[start:end] for start, end in pairwise(offsets.tolist())]
