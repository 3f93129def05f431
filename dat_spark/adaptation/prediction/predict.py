"""The one way in which a frozen model is run.

sentences -> views -> frozen model -> project back -> combine -> labels with confidence
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.decoding import Decoding, ViewScores, averaged, decoded
from dat_spark.adaptation.prediction.projection import ViewAnswer, view_answers
from dat_spark.adaptation.sentences import Sentences
from dat_spark.adaptation.views import View
from dat_spark.corpus.text.labels import Span, bio_labels, count_labels, entity_spans, marks_spans
from dat_spark.frozen.protocol import SpanScores, Tagger
from dat_spark.frozen.transformer import Transformer

# The weight of a view that only fills the gaps of the others.
_LAST_RESORT = 1e-6


class Entity(NamedTuple):
    """`characters` are of the sentence's text, where the frozen model marked them itself."""

    span: Span
    confidence: float | None
    characters: tuple[int, int] | None = None


class Prediction(NamedTuple):
    """For one sentence. `steps` has the spans' scores after each step, the views' average first."""

    labels: list[str]
    entities: list[Entity]
    views: list[ViewScores]
    steps: dict[str, SpanScores]

    @property
    def scores(self) -> SpanScores:
        return next(reversed(self.steps.values()))


def predict(model: Model | None, sentences: Sentences, tagger: Tagger) -> list[Prediction]:
    """With no model, the frozen model's answers as its owner would get them."""
    return predict_each([model], sentences, tagger)[0]


def predict_each(
    models: Sequence[Model | None], sentences: Sentences, tagger: Tagger
) -> list[list[Prediction]]:
    """`predict` for several models. The frozen model sees what they have in common once."""
    batch = sentences.encoded
    systems = [model.rewriter.views(batch) if model else [View.of(batch)] for model in models]
    answers = view_answers(sentences, systems, tagger)
    has_spans = _marks_spans(tagger, answers)
    predictions = []
    for model, views, own in zip(models, systems, answers, strict=True):
        decision = model and model.decision
        if decision is None and len(views) == 1 and all(a and a[0].view.is_aligned for a in own):
            predictions.append([_unchanged(answer, has_spans) for (answer,) in own])
        elif has_spans:
            predictions.append(list(_entities(decision or Decoding(), sentences, own)))
        else:
            predictions.append(list(_tags(sentences, own, tagger)))
    return predictions


def share_that_differs(*sides: Sequence[tuple[list[str], Iterable[Span]]]) -> float:
    """Of the entities that either of two sides gives, or of plain tags, those on which they differ.

    A side has the labels and the entities of each sentence.
    """
    old, new = (
        {(n, span) for n, (_, spans) in enumerate(side) for span in spans} for side in sides
    )
    if old or new:
        return len(old ^ new) / len(old | new)
    tags = (chain.from_iterable(labels for labels, _ in side) for side in sides)
    return fmean([first != second for first, second in zip(*tags, strict=True)] or [0])


def _marks_spans(tagger: Tagger, answers: list[list[list[ViewAnswer]]]) -> bool:
    if isinstance(tagger, Transformer):
        return bool(tagger.model.labels.marks_spans)
    each = (own.answer.labels for system in answers for views in system for own in views)
    return marks_spans(count_labels(each))


def _unchanged(own: ViewAnswer, has_spans: bool) -> Prediction:
    labels, scores = own.answer.labels, own.scores(has_spans)
    spans = (entity_spans(labels) if own.extents is None else own.extents) if has_spans else ()
    entities = _located(sorted(spans), scores, [own])
    return Prediction(labels, entities, [ViewScores(own.view, scores, spans)], {"views": scores})


def _entities(
    decision: Decoding, sentences: Sentences, answers: list[list[ViewAnswer]]
) -> Iterator[Prediction]:
    views = [
        [ViewScores(own.view, own.scores(True), own.spans) for own in each] for each in answers
    ]
    steps = {"views": (scores := list(map(averaged, views)))}
    for name, rescore in decision.steps.items():
        steps[name] = scores = rescore(sentences, views, scores)
    for number, words in enumerate(sentences.tokens):
        spans = decoded(scores[number], decision.threshold, decision.rival_share)
        yield Prediction(
            bio_labels(spans, len(words)),
            _located(spans, scores[number], answers[number]),
            views[number],
            {name: own[number] for name, own in steps.items()},
        )


def _tags(
    sentences: Sentences, answers: list[list[ViewAnswer]], tagger: Tagger
) -> Iterator[Prediction]:
    """Every token needs a tag, so the original is read too where all views dropped one."""
    has_gap = [
        len({span.start for own in each for span in own.scores(False)}) < len(words)
        for each, words in zip(answers, sentences.tokens, strict=True)
    ]
    original = View.of(sentences.encoded).named("original", _LAST_RESORT * np.array(has_gap))
    for each, more in zip(answers, view_answers(sentences, [[original]], tagger)[0], strict=True):
        views = [ViewScores(own.view, own.scores(False)) for own in each + more]
        scores = averaged(views)
        yield Prediction([span.type for span in decoded(scores, 0)], [], views, {"views": scores})


def _located(spans: list[Span], scores: SpanScores, answers: list[ViewAnswer]) -> list[Entity]:
    has_probabilities = any(own.answer.probabilities is not None for own in answers)
    entities = []
    for span in spans:
        confidence = min(scores.get(span, 0.0), 1.0) if has_probabilities else None
        known = (own.extents[span] for own in answers if own.extents and span in own.extents)
        extents: Sequence[tuple[int, int] | None] = next(known, [None])
        entities += [Entity(span, confidence, characters) for characters in extents]
    return entities
