"""Run a frozen model on the views of a batch, and put its answers on the batch's characters."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints, places_of
from dat_spark._util.jit import jit
from dat_spark.adaptation.alignment import ViewText, Window
from dat_spark.adaptation.view import View
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.corpus.text.labels import Span, entity_spans
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import answers_from, text_answers_from
from dat_spark.frozen.protocol import Answer, Projection, TextAnswer

# The share of a span's score that `with_votes` gives to the frozen model's choice of it.
VOTE_SHARE = 0.8
# The answers so far by frozen model and input, so that several models can share them.
Remembered = dict[Hashable, dict[Any, Any]]


@dataclass(frozen=True)
class ViewAnswer:
    """What the frozen model made of one view. With no probabilities, it votes 1 for its spans."""

    view: View
    spans: Spans = NO_SPANS
    # Its own best entities, and those of them that a rule of the user's pipeline gave.
    chosen: Spans = NO_SPANS
    certain: Spans = NO_SPANS
    # Its own labels, for each row that it read as tokens.
    labels: dict[int, list[str]] = field(default_factory=dict)
    has_probabilities: bool = False
    # For each token of the batch, if the frozen model was asked for them.
    vectors: Floats | None = None
    # For a row of each text on which the frozen model always fails, the cause.
    failures: dict[int, str] = field(default_factory=dict)

    def with_votes(self) -> "ViewAnswer":
        """Most of each score is then the model's choice, since its own figure may mean little."""
        votes = self.chosen.holds(self.spans)
        scores = VOTE_SHARE * votes + (1 - VOTE_SHARE) * self.spans.scores
        return replace(self, spans=self.spans.scored(scores))

    def completed(self, other: "ViewAnswer", rows: Bools) -> "ViewAnswer":
        """With another view's answers in these rows, in which the two have the same text."""
        if not rows.any():
            return self
        spans, chosen, certain = (
            Spans.joined([mine, theirs[rows[self.view.batch.rows_of(theirs)]]])
            for mine, theirs in (
                (self.spans, other.spans),
                (self.chosen, other.chosen),
                (self.certain, other.certain),
            )
        )
        has_probabilities = self.has_probabilities or other.has_probabilities
        return replace(
            self, spans=spans, chosen=chosen, certain=certain, has_probabilities=has_probabilities
        )


class _Request(NamedTuple):
    """The rows of a view that need an answer, as sentences of tokens and as windows of text."""

    text: ViewText
    rows: Bools
    sentences: dict[int, tuple[str, ...]]
    windows: list[Window]

    @classmethod
    def of(cls, text: ViewText, rows: Bools, tagger: Adapter) -> "_Request":
        as_text, offsets = text.view.batch.is_raw & tagger.reads_text, text.view.tokens.offsets
        as_tokens = (rows & ~as_text).nonzero()[0].tolist()
        words = text.view.words.tolist() if as_tokens else []
        sentences = {row: tuple(words[offsets[row] : offsets[row + 1]]) for row in as_tokens}
        # A service may charge for each text, and a pipeline's rule may match across lines.
        by_paragraph = text.view.by_paragraph and not (tagger.makes_own_calls or tagger.has_rules)
        return cls(text, rows, sentences, list(text.windows(rows & as_text, by_paragraph)))


def read_views(
    views: Sequence[View], tagger: Adapter, remembered: Remembered
) -> tuple[list[ViewAnswer], Spans]:
    """An answer for each view, and what the rules of the user's own pipeline find as written.

    A row that a view shares with the last one is read once.
    """
    if not (tagger.has_rules or any(view.weights.any() for view in views)):
        return list(map(ViewAnswer, views)), NO_SPANS
    *others, last = views
    texts = {view: ViewText(view) for view in views if view.weights.any() or view is last}
    is_read = last.weights > 0

    def differing(view: View) -> Bools:
        return np.asarray((texts[view].rows != texts[last].rows) | ~is_read)

    wanted = {view: (view.weights > 0) & differing(view) for view in others if view in texts}
    if has_rules := tagger.has_rules:
        # A rule must see each whole document as it is written, even where that has no other say.
        written, numbers = last.as_written, last.batch.document_numbers
        texts[written] = ViewText(written)
        wanted[written] = (np.bincount(numbers, differing(written)) > 0)[numbers]
    wanted[last] = is_read
    requests = [_Request.of(texts[view], rows, tagger) for view, rows in wanted.items()]
    found = dict(zip(wanted, _answers(requests, tagger, remembered), strict=True))
    for view, rows in wanted.items():
        found[view] = found[view].completed(found[last], (view.weights > 0) & ~rows)
    answers = [found.get(view) or ViewAnswer(view) for view in views]
    return answers, found[written].certain if has_rules else NO_SPANS


def read_vectors(
    view: View, tagger: Adapter, projection: Projection, remembered: Remembered
) -> Floats | None:
    """A row for each token of the batch, or None if nothing is read.

    The answers of the same pass are remembered, so `read_views` does not ask for them again.
    """
    request, own = _Request.of(ViewText(view), view.weights > 0, tagger), Remembered()
    (answer,) = _answers([request], replace(tagger, projection=projection), own)
    for key, answers in own.items():
        remembered.setdefault(key, {}).update(
            {given: _without_vectors(answer) for given, answer in answers.items()}
        )
    return answer.vectors


def _without_vectors(answer: Answer | TextAnswer) -> Answer | TextAnswer:
    if isinstance(answer, TextAnswer):
        return answer._replace(answer=answer.answer._replace(vectors=None))
    return answer._replace(vectors=None)


def _answers(
    requests: list[_Request], tagger: Adapter, remembered: Remembered
) -> Iterator[ViewAnswer]:
    """The frozen model gets all the requests at once, and each distinct input once."""
    known = remembered.setdefault((tagger, tagger.temperature), {})

    def ask(call: Callable[..., list[Any]], rows: dict[Any, int]) -> None:
        if new := [given for given in rows if given not in known]:
            name = requests[0].text.view.batch.name
            known.update(zip(new, call(tagger, new, lambda n: name(rows[new[n]])), strict=True))

    ask(
        answers_from,
        _firsts([(words, row) for r in requests for row, words in r.sentences.items()]),
    )
    ask(
        text_answers_from,
        _firsts([(r.text.text[w.start : w.end], w.row) for r in requests for w in r.windows]),
    )
    for text, rows, sentences, windows in requests:
        offsets = text.view.tokens.offsets
        parts = [(known[text.text[window.start : window.end]], window) for window in windows]
        for row, words in sentences.items():
            tokens, end = slice(offsets[row], offsets[row + 1]), len(text.text)
            answer = TextAnswer(text.starts[tokens], text.ends[tokens], known[words])
            parts.append((answer, Window(0, end, 0, end, row)))
        labels = {row: known[words].labels for row, words in sentences.items()}
        has_probabilities = any(part.answer.probabilities is not None for part, _ in parts)
        spans, chosen, certain = _placed(parts, text, rows, tagger.output == "spans")
        vectors = _placed_vectors(parts, text) if tagger.projection else None
        failures = {at.row: part.answer.failure for part, at in parts if part.answer.failure}
        yield ViewAnswer(
            text.view, spans, chosen, certain, labels, has_probabilities, vectors, failures
        )


def _firsts(inputs: list[tuple[Any, int]]) -> dict[Any, int]:
    """Each distinct input, with the first row that has it, which an error will name."""
    return dict(inputs) | dict(reversed(inputs))


def _placed_vectors(parts: list[tuple[TextAnswer, Window]], text: ViewText) -> Floats | None:
    """A token has the mean of the words that stand for it, and zeros if the view dropped it."""
    read = [(*part[:2], own, w) for part, w in parts if (own := part.answer.vectors) is not None]
    if not read:
        return None
    view, width = text.view, read[0][2].shape[1]
    sums = np.zeros((len(view.batch.starts), width), np.float32)
    counts = np.zeros(len(sums), np.float32)
    for starts, ends, vectors, window in read:
        starts, ends = (window.start + np.asarray(edges, np.int64) for edges in (starts, ends))
        words = np.flatnonzero((window.first <= starts) & (starts < window.stop))
        firsts, stops = (
            text.ends.searchsorted(starts[words], "right"),
            text.starts.searchsorted(ends[words]),
        )
        in_view, owners = places_of(firsts, stops)
        tokens, origins = places_of(view.starts[in_view], view.stops[in_view])
        _add_rows(sums, counts, tokens, vectors, words[owners[origins]])
    sums /= np.maximum(counts, 1)[:, None]
    return sums


@jit
def _add_rows(sums: Floats, counts: Floats, places: Ints, values: Any, rows: Ints) -> None:
    for number, place in enumerate(places):
        sums[place] += values[rows[number]]
        counts[place] += 1


def _placed(
    parts: list[tuple[TextAnswer, Window]], text: ViewText, rows: Bools, marks_spans: bool
) -> list[Spans]:
    """The scored, the chosen and the certain spans of these answers, as characters of the batch."""
    found = []
    for (starts, ends, (labels, probabilities, certain, *_)), window in parts:
        if marks_spans:
            votes = chosen = dict.fromkeys(entity_spans(labels), 1.0)
        else:
            votes, chosen = {Span(n, n + 1, tag): 1.0 for n, tag in enumerate(labels)}, {}
        scored = votes if probabilities is None else probabilities
        groups = [scored, chosen, dict.fromkeys(certain, 1.0)]
        found += [
            (start, window.start + ends[stop - 1], kind, score, group)
            for group, scores in enumerate(groups)
            for (first, stop, kind), score in scores.items()
            if window.first <= (start := window.start + starts[first]) < window.stop
        ]
    if not found:
        return [NO_SPANS] * 3
    begun, ended, types, scores, numbers = map(np.array, zip(*found, strict=True))
    spans = Spans(*text.in_batch(begun, ended), types, scores)
    is_kept = (spans.starts < spans.ends) & rows[text.view.batch.rows_of(spans)]
    kept = (spans[is_kept & (numbers == group)] for group in range(3))
    return [Spans.of(each.starts, each.ends, each.types, each.scores) for each in kept]
