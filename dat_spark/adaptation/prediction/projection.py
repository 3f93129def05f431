"""Run the frozen model on views, and put its answers on the original tokens."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dat_spark.adaptation.prediction.raw_text import (
    Extents,
    in_original,
    on_tokens,
    passages,
    rendered,
)
from dat_spark.adaptation.sentences import Sentences
from dat_spark.adaptation.views import SentenceView, View
from dat_spark.corpus.text.labels import Span, entity_spans
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import answers_from, text_answers_from
from dat_spark.frozen.protocol import Answer, SpanScores, Tagger


class ViewAnswer(NamedTuple):
    """`answer` is on the view's tokens. `extents` are in the original, if text was read."""

    view: SentenceView
    answer: Answer
    extents: Extents | None = None

    @property
    def spans(self) -> list[Span]:
        """The model's own entities, on the original tokens."""
        return list(map(self.view.projected, entity_spans(self.answer.labels)))

    def scores(self, marks_spans: bool) -> SpanScores:
        """On the original tokens. A model with no probabilities votes 1 for each of its spans."""
        labels, own = self.answer
        if own is None and marks_spans:
            own = dict.fromkeys(entity_spans(labels), 1.0)
        elif own is None:
            own = {Span(place, place + 1, tag): 1.0 for place, tag in enumerate(labels)}
        if self.view.is_aligned:
            return own
        scores: SpanScores = {}
        for span, probability in own.items():
            whole = self.view.projected(span)
            # Each of two joined tokens gets the plain tag of the two.
            tags = (Span(place, place + 1, whole.type) for place in range(whole.start, whole.end))
            for projected in [whole] if marks_spans else tags:
                scores[projected] = max(probability, scores.get(projected, 0))
        return scores


class _Question(NamedTuple):
    system: int
    sentence: int
    # Among the distinct views of its sentence.
    rank: int
    view: SentenceView


def view_answers(
    sentences: Sentences, systems: Sequence[Sequence[View]], tagger: Tagger
) -> list[list[list[ViewAnswer]]]:
    """For each system and sentence, an answer for each distinct view. Equal views are run once."""
    questions = [
        _Question(system, sentence, rank, view)
        for system, views in enumerate(systems)
        for sentence, own in enumerate(
            zip(*(view.by_sentence(sentences.tokens) for view in views), strict=True)
        )
        for rank, view in enumerate(_distinct(own))
    ]
    reads_text = isinstance(tagger, Adapter) and tagger.reads_text
    as_text, as_tokens = list[_Question](), list[_Question]()
    for question in questions:
        is_text = reads_text and sentences.layouts[question.sentence] is not None
        (as_text if is_text else as_tokens).append(question)

    results: list[list[list[ViewAnswer]]] = [[[] for _ in sentences.tokens] for _ in systems]
    answers = answers_from(
        tagger, [q.view.tokens for q in as_tokens], lambda n: sentences.name(as_tokens[n].sentence)
    )
    for question, answer in zip(as_tokens, answers, strict=True):
        results[question.system][question.sentence].append(ViewAnswer(question.view, answer))
    if as_text:
        assert isinstance(tagger, Adapter)
        as_text.sort(key=lambda question: (question.rank, question.system))
        for question, own in zip(as_text, _read(sentences, as_text, tagger), strict=True):
            results[question.system][question.sentence].append(own)
    return results


def _distinct(views: Sequence[SentenceView | None]) -> list[SentenceView]:
    """Equal views become the first of them, with all their weight."""
    distinct: list[SentenceView] = []
    for view in filter(None, views):
        for number, other in enumerate(distinct):
            if other.tokens == view.tokens and list(other.starts) == list(view.starts):
                distinct[number] = other._replace(weight=other.weight + view.weight)
                break
        else:
            distinct.append(view)
    return distinct


def _read(
    sentences: Sentences, questions: list[_Question], tagger: Adapter
) -> Iterator[ViewAnswer]:
    """First views are read in passages. Most sentences have no second, so those are read alone."""
    layouts = [layout for q in questions if (layout := sentences.layouts[q.sentence])]
    shown = [rendered(q.view, layout) for q, layout in zip(questions, layouts, strict=True)]
    joinable = [None if q.rank else own for q, own in zip(questions, layouts, strict=True)]
    joined = list(passages(joinable, [layout.text for layout in shown]))
    answers = text_answers_from(
        tagger,
        [passage.text for passage in joined],
        lambda number: sentences.name(questions[joined[number].members[0]].sentence),
    )
    for passage, found in zip(joined, answers, strict=True):
        for number, offset in zip(passage.members, passage.offsets, strict=True):
            view = questions[number].view
            answer, extents = on_tokens(found, shown[number], offset)
            if not view.is_original:
                extents = in_original(extents, view, shown[number], layouts[number])
            yield ViewAnswer(view, answer, extents)
