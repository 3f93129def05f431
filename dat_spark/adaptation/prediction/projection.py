"""Run the frozen model on views, and put its answers on the characters of the documents."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools, offsets_of
from dat_spark.adaptation.prediction.alignment import ViewText
from dat_spark.adaptation.prediction.windows import Window, windows
from dat_spark.corpus.text.documents import edges_of
from dat_spark.corpus.text.labels import Span, SpanScores, entity_spans, spans_of
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import answers_from, text_answers_from
from dat_spark.frozen.protocol import Answer, TextAnswer

_NO_END = 2**62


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
        self.has_probabilities |= other.has_probabilities
        if not rows.any():
            return

        def within(spans: Iterable[Span]) -> list[Span]:
            listed = list(spans)
            return list(compress(listed, rows[self.text.documents.rows_of(listed)].tolist()))

        self.scores |= {span: other.scores[span] for span in within(other.scores)}
        self.chosen.update(within(other.chosen))
        self.certain.update(within(other.certain))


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
        tokens = slice(text.offsets[row], text.offsets[row + 1])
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
    """Put the parts' spans into `result`. They are placed all at once, since each part has few."""
    if not parts:
        return
    answers = [part.found.answer for part in parts]
    result.has_probabilities = any(answer.probabilities is not None for answer in answers)
    chosen = [entity_spans(a.labels) if marks_spans else set() for a in answers]
    scored = list(map(_scores_of, answers, chosen, repeat(marks_spans)))
    starts = np.concatenate([part.found.starts for part in parts]).astype(np.int64)
    ends = np.concatenate([part.found.ends for part in parts]).astype(np.int64)
    origins = offsets_of(np.array([len(part.found.starts) for part in parts]))
    shifts = np.array([part.offset for part in parts])
    firsts, stops = np.array(
        [(part.window.first, part.window.stop) if part.window else (0, _NO_END) for part in parts]
    ).T
    documents = result.text.documents

    def placed(groups: Sequence[Collection[Span]]) -> tuple[list[Span], Bools]:
        """The spans in their part's window and in `rows`, as characters, and a mask of them."""
        spans = list(chain.from_iterable(groups))
        owners = np.repeat(np.arange(len(parts)), list(map(len, groups)))
        first_tokens, stop_tokens = (edges + origins[owners] for edges in edges_of(spans))
        begun, ended = starts[first_tokens] + shifts[owners], ends[stop_tokens - 1] + shifts[owners]
        is_kept = (firsts[owners] <= begun) & (begun < stops[owners])
        begun, ended = result.text.in_original(begun, ended)
        tokens = np.searchsorted(documents.ends, begun, side="right")
        is_kept &= (begun < ended) & rows[documents.encoded.sentences_of(tokens)]
        types = map(itemgetter(2), compress(spans, is_kept.tolist()))
        return spans_of(begun[is_kept], ended[is_kept], types), is_kept

    spans, is_kept = placed(scored)
    values = compress(chain.from_iterable(scores.values() for scores in scored), is_kept.tolist())
    for span, score in zip(spans, values, strict=True):
        result.scores[span] = max(score, result.scores.get(span, 0.0))
    only_votes = marks_spans and not result.has_probabilities
    result.chosen.update(spans if only_votes else placed(chosen)[0])
    if any(answer.certain for answer in answers):
        result.certain.update(placed([answer.certain for answer in answers])[0])


def _scores_of(answer: Answer, chosen: set[Span], marks_spans: bool) -> SpanScores:
    if answer.probabilities is not None:
        return answer.probabilities
    tags = (Span(place, place + 1, tag) for place, tag in enumerate(answer.labels))
    return dict.fromkeys(sorted(chosen) if marks_spans else tags, 1.0)
