"""Give a model with its own tokeniser the text as it would read it, and map its answers back."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dat_spark.adaptation.sentences import TokenOffsets
from dat_spark.adaptation.views import SentenceView
from dat_spark.corpus.text.labels import Span, bio_labels, disjoint, entity_spans
from dat_spark.frozen.protocol import Answer, SpanScores, TextAnswer

# A model reads a short text better whole than by sentence.
_PASSAGE_CHARACTERS = 1000
# More space than this between two sentences is taken for a paragraph's end.
_LONGEST_GAP = 2

# The characters of the entities within each span of tokens. One token may hold two.
Extents = dict[Span, list[tuple[int, int]]]


class Passage(NamedTuple):
    """Consecutive sentences: their numbers, and where each begins in `text`."""

    text: str
    members: list[int]
    offsets: list[int]


def rendered(view: SentenceView, layout: TokenOffsets) -> TokenOffsets:
    """The view as text, with the original's spacing wherever two tokens were neighbours there."""
    if view.is_original:
        return layout
    text, starts, ends, before = "", [], [], None
    for token, start, stop in zip(view.tokens, view.starts, view.stops, strict=True):
        if before is not None:
            text += layout.text[layout.ends[start - 1] : layout.starts[start]] * (start == before)
            text += " " * (start != before)
        starts.append(len(text))
        text += token
        ends.append(len(text))
        before = stop
    return layout._replace(text=text, starts=starts, ends=ends)


def passages(originals: Sequence[TokenOffsets | None], texts: Sequence[str]) -> Iterator[Passage]:
    """Join the `texts` of sentences that run on in one document. One with no original stays alone.

    A line with no closing punctuation, such as a menu's, ends a passage, so its repeats stay equal.
    """
    passage = Passage("", [], [])
    for number, (layout, text) in enumerate(zip(originals, texts, strict=True)):
        gap = _gap(originals[number - 1], layout) if number else None
        if gap is not None and len(passage.text) + len(text) <= _PASSAGE_CHARACTERS:
            passage.members.append(number)
            passage.offsets.append(len(passage.text) + gap)
            passage = passage._replace(text=passage.text + " " * gap + text)
            continue
        if passage.members:
            yield passage
        passage = Passage(text, [number], [0])
    if passage.members:
        yield passage


def _gap(before: TokenOffsets | None, layout: TokenOffsets | None) -> int | None:
    if before is None or layout is None or before.text_start is None or layout.text_start is None:
        return None
    gap = layout.text_start - before.text_start - len(before.text)
    runs_on = before.document_id == layout.document_id and not before.text[-1:].isalnum()
    return gap if runs_on and 0 <= gap <= _LONGEST_GAP else None


def on_tokens(found: TextAnswer, layout: TokenOffsets, offset: int) -> tuple[Answer, Extents]:
    """The part of a passage's answer that is about the sentence at `offset`, on its tokens."""
    low = bisect_right(found.ends, offset)
    high = bisect_left(found.starts, offset + len(layout.text))

    def located(own: Span) -> tuple[Span, int, int] | None:
        if max(own.start, low) >= min(own.end, high):
            return None
        start = max(found.starts[max(own.start, low)] - offset, 0)
        end = min(found.ends[min(own.end, high) - 1] - offset, len(layout.text))
        first, stop = bisect_right(layout.ends, start), bisect_left(layout.starts, end)
        return (Span(first, stop, own.type), start, end) if first < stop else None

    extents: Extents = {}
    for start, end, kind in sorted(entity_spans(found.answer.labels[low:high])):
        if place := located(Span(low + start, low + end, kind)):
            span, start, end = place
            parts = extents.setdefault(span, [])
            # A model may open an entity anew at each piece of a word, as in "U.S.".
            parts.append((parts.pop()[0] if parts and parts[-1][1] == start else start, end))
    probabilities: SpanScores | None = None
    if found.answer.probabilities is not None:
        probabilities = {}
        for own, probability in found.answer.probabilities.items():
            if place := located(own):
                probabilities[place[0]] = max(probability, probabilities.get(place[0], 0))
    return Answer(bio_labels(disjoint(extents), len(layout.starts)), probabilities), extents


def in_original(
    extents: Extents, view: SentenceView, shown: TokenOffsets, layout: TokenOffsets
) -> Extents:
    """A boundary inside a token keeps its place only if the token kept its length."""

    def moved(character: int, token: int, bound: int) -> int:
        start, end = layout.starts[view.starts[token]], layout.ends[view.stops[token] - 1]
        is_as_long = end - start == shown.ends[token] - shown.starts[token]
        within = start + character - shown.starts[token]
        return min(max(within, start), end) if is_as_long else (start, end)[bound]

    return {
        view.projected(span): list(
            dict.fromkeys((moved(a, span.start, 0), moved(b, span.end - 1, 1)) for a, b in parts)
        )
        for span, parts in extents.items()
    }
