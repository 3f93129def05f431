"""What annotation tools export: spans of characters, and tokens as objects.

These are the layouts of doccano, Prodigy, Label Studio and spaCy.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from dat_spark.corpus.reading.records import BadRecordError
from dat_spark.corpus.text.labels import Span, bio_labels

_START_KEYS = ("start", "start_offset", "start_char", "begin")
_END_KEYS = ("end", "end_offset", "end_char")
_TYPE_KEYS = ("label", "labels", "type", "entity_group", "entity", "tag")
_WORD_KEYS = ("text", "form", "word", "token", "orth")
_TOKEN_LABEL_KEYS = ("label", "ner", "tag")
# Tools in a browser count an emoji as two characters, and some count CRLF as one.
_COUNTED_OTHERWISE = re.compile("[\U00010000-\U0010ffff]|\r\n")
_WITHOUT_LABELS = "--label-column none reads the text alone"


def flattened(value: Any) -> Any:
    """A tool's record as one flat object, with its spans in a field of their own."""
    match value:
        case [str(text), {"entities": _} as annotations]:  # spaCy's training examples
            return {"text": text, **annotations}
        case {"data": dict(data), "annotations": list(annotations)}:  # Label Studio
            rest = {name: entry for name, entry in value.items() if name != "data"}
            return rest | data | {"spans": _first_result(annotations)}
        case {"_task_hash": _, "answer": answer, "text": _}:  # Prodigy
            if answer == "accept":  # It leaves out an empty list.
                return {"spans": []} | value
            return {f"{answer}_{n}" if n == "spans" else n: entry for n, entry in value.items()}
    return value


def _first_result(annotations: list[Any]) -> list[Any] | None:
    for annotation in annotations:
        match annotation:
            case {"result": list(results)} if not annotation.get("was_cancelled"):
                values = (result.get("value") for result in results if isinstance(result, dict))
                return [value for value in values if _span(value) is not None]
    return None


def are_spans(value: object) -> bool:
    """Going by the first item. An empty list counts, as a text with nothing marked."""
    return isinstance(value, list | tuple) and (not value or _span(value[0]) is not None)


def spans_of(items: Sequence[Any], text: str) -> list[Span]:
    """In order, and without white space at their edges."""
    spans, counted_otherwise = set(), _COUNTED_OTHERWISE.search(text)
    for item in items:
        if (span := _span(item)) is None:
            raise BadRecordError(f"{str(item)[:60]} is not a span with a start, an end and a label")
        marked = text[span.start : span.end]
        if not 0 <= span.start < span.end <= len(text) or marked.isspace():
            raise _bad_span(span, f"marks no word of the text's {len(text)} characters")
        stated = item.get("text") if isinstance(item, dict) else None
        if isinstance(stated, str) and stated.replace("\\n", "\n").split() != marked.split():
            raise _bad_span(span, f"marks {marked[:40]!r} and not its own text {stated[:40]!r}")
        if counted_otherwise and counted_otherwise.start() < span.end and _cuts_a_word(span, text):
            raise _bad_span(
                span, "cuts a word, so its offsets may count an emoji or CRLF otherwise"
            )
        start = span.end - len(marked.lstrip())
        spans.add(Span(start, start + len(marked.strip()), span.type))
    for before, span in pairwise(sorted(spans)):
        if span.start < before.end:
            raise _bad_span(span, "overlaps another, but a token has only one label")
    return sorted(spans)


def _cuts_a_word(span: Span, text: str) -> bool:
    around = (text[edge - 1 : edge + 1] for edge in (span.start, span.end))
    return any(len(pair) == 2 and pair.isalpha() and pair[1].islower() for pair in around)


def token_columns(items: Sequence[Any], text: object, spans: Any) -> dict[str, Any]:
    """`tokens`, and `labels` if there are any, from objects or from pairs of word and label."""
    if all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        return {"tokens": [item[0] for item in items], "labels": [item[1] for item in items]}
    if not all(isinstance(item, dict) for item in items):
        raise BadRecordError("its words are not a list of strings")
    words = [_first(item, _WORD_KEYS) for item in items]
    starts, ends = ([_first(item, keys) for item in items] for keys in (_START_KEYS, _END_KEYS))
    if isinstance(text, str) and all(type(place) is int for place in starts + ends):
        sliced = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        words = sliced if None in words else words
        if spans is not None:
            labels = _token_labels(spans_of(spans, text), starts, ends)
            offsets = {"text_start": 0, "starts": starts, "ends": ends} if sliced == words else {}
            return {"tokens": words, "labels": labels, **offsets}
    elif spans:
        raise BadRecordError(f"its spans need a text, and tokens with offsets; {_WITHOUT_LABELS}")
    labels = [_first(item, _TOKEN_LABEL_KEYS) for item in items]
    return {"tokens": words} | ({} if None in labels else {"labels": labels})


def _token_labels(spans: list[Span], starts: list[int], ends: list[int]) -> list[str]:
    firsts = {start: index for index, start in enumerate(starts)}
    stops = {end: index for index, end in enumerate(ends, 1)}
    for span in spans:
        if span.start not in firsts or span.end not in stops:
            raise _bad_span(span, "starts or ends inside a token")
    placed = [Span(firsts[start], stops[end], kind) for start, end, kind in spans]
    return bio_labels(placed, len(starts))


def _span(item: object) -> Span | None:
    if isinstance(item, dict):
        item = [_first(item, keys) for keys in (_START_KEYS, _END_KEYS, _TYPE_KEYS)]
    match item:
        case [int(start), int(end), str(kind) | int(kind) | [str(kind)]]:
            return Span(start, end, str(kind).strip())
    return None


def _first(item: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _bad_span(span: Span, fault: str) -> BadRecordError:
    return BadRecordError(f"the span from {span.start} to {span.end} {fault}; {_WITHOUT_LABELS}")
