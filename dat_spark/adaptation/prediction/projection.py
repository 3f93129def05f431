"""Run the frozen model on views, and put its answers on the characters of the documents."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools
from dat_spark.adaptation.prediction.alignment import ViewText
from dat_spark.adaptation.prediction.windows import Window, windows
from dat_spark.corpus.text.labels import Span, SpanScores, entity_spans
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import answers_from, text_answers_from
from dat_spark.frozen.protocol import Answer, TextAnswer


@dataclass
class ViewAnswer:
    """What the frozen model made of one view. With no probabilities, it votes 1 for its spans."""

    text: ViewText
    scores: SpanScores = field(default_factory=dict)
    # Its own best entities, and those of them that a rule gave.
    chosen: set[Span] = field(default_factory=set)
    certain: set[Span] = field(default_factory=set)
    # Its own labels, for each row that it read as tokens.
    labels: dict[int, list[str]] = field(default_factory=dict)
    has_probabilities: bool = False

    def add(self, other: "ViewAnswer", rows: Bools) -> None:
        """Take over another view's answers in these rows."""

        def within(spans: Iterable[Span]) -> list[Span]:
            listed = list(spans)
            return list(compress(listed, rows[self.text.documents.rows_of(listed)].tolist()))

        self.scores |= {span: other.scores[span] for span in within(other.scores)}
        self.chosen.update(within(other.chosen))
        self.certain.update(within(other.certain))
        self.has_probabilities |= other.has_probabilities


class Request(NamedTuple):
    """The rows of a view that need an answer."""

    text: ViewText
    rows: Bools


class _Part(NamedTuple):
    """An answer whose token i has the characters from `offset + starts[i]` of a view's text."""

    found: TextAnswer
    offset: int = 0
    window: Window | None = None


def view_answers(requests: Sequence[Request], tagger: Adapter) -> list[ViewAnswer]:
    """Equal texts are run once, whichever views they are in."""
    if not requests:
        return []
    documents = requests[0].text.documents
    as_text = documents.is_raw & tagger.reads_text
    results, parts = [ViewAnswer(text) for text, _ in requests], [list[_Part]() for _ in requests]

    sentences = [
        (number, row, words)
        for number, (text, rows) in enumerate(requests)
        if len(wanted := np.flatnonzero(rows & ~as_text))
        for row, words in zip(
            wanted.tolist(), text.view.sentences.take(wanted).to_pylist(), strict=True
        )
    ]
    answers = answers_from(
        tagger, [s[2] for s in sentences], lambda n: documents.name(sentences[n][1])
    )
    for (number, row, _), answer in zip(sentences, answers, strict=True):
        text = requests[number].text
        tokens = slice(*text.offsets[row : row + 2])
        results[number].labels[row] = answer.labels
        parts[number].append(_Part(TextAnswer(text.starts[tokens], text.ends[tokens], answer)))

    stretches = [
        (number, window)
        for number, (text, rows) in enumerate(requests)
        for window in (windows(text, rows & as_text) if as_text.any() else ())
    ]
    texts = [requests[number].text.text[window.start : window.end] for number, window in stretches]
    found = text_answers_from(tagger, texts, lambda n: documents.name(stretches[n][1].row))
    for (number, window), text_answer in zip(stretches, found, strict=True):
        parts[number].append(_Part(text_answer, window.start, window))

    for result, own_parts, (_, rows) in zip(results, parts, requests, strict=True):
        _project(own_parts, rows, tagger.output == "spans", result)
    return results


def _project(parts: list[_Part], rows: Bools, marks_spans: bool, result: ViewAnswer) -> None:
    ranges, facts = [], []
    for (starts, ends, answer), offset, window in parts:
        chosen, scores = _spans_of(answer, marks_spans)
        result.has_probabilities |= answer.probabilities is not None
        for span in {**scores, **dict.fromkeys(sorted(chosen))}:
            start = offset + starts[span.start]
            if window is None or window.first <= start < window.stop:
                ranges.append((start, offset + ends[span.end - 1]))
                facts.append((span.type, scores.get(span), span in chosen, span in answer.certain))
    documents = result.text.documents
    firsts, stops = result.text.in_original(*np.array(ranges, np.int64).reshape(-1, 2).T)
    tokens = np.searchsorted(documents.ends, firsts, side="right")
    is_kept = (firsts < stops) & rows[documents.encoded.sentences_of(tokens)]
    located = zip(firsts.tolist(), stops.tolist(), facts, strict=True)
    for start, end, (kind, score, is_chosen, is_certain) in compress(located, is_kept.tolist()):
        span = Span(start, end, kind)
        if score is not None:
            result.scores[span] = max(score, result.scores.get(span, 0.0))
        if is_chosen:
            result.chosen.add(span)
        if is_certain:
            result.certain.add(span)


def _spans_of(answer: Answer, marks_spans: bool) -> tuple[set[Span], SpanScores]:
    """The model's best entities, and the score of every span."""
    chosen = entity_spans(answer.labels) if marks_spans else set()
    if answer.probabilities is not None:
        return chosen, answer.probabilities
    tags = (Span(place, place + 1, tag) for place, tag in enumerate(answer.labels))
    return chosen, dict.fromkeys(sorted(chosen) if marks_spans else tags, 1.0)
