"""What annotation tools export: spans of characters, and tokens as objects.

These are the layouts of doccano, Prodigy, Label Studio and spaCy.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dat_spark._util.arrays import offsets_of
from dat_spark.corpus.reading.records import ContentError
from dat_spark.corpus.text.labels import Span, bio_labels

_START_KEYS = ("start", "start_offset", "start_char", "begin")
_END_KEYS = ("end", "end_offset", "end_char")
_TYPE_KEYS = ("label", "labels", "type", "entity_group", "entity", "tag")
_WORD_KEYS = ("text", "form", "word", "token", "orth")
_TOKEN_LABEL_KEYS = ("label", "ner", "tag")
# Tools in a browser count an emoji as two characters, and some count CRLF as one.
_COUNTED_OTHERWISE = re.compile("[\U00010000-\U0010ffff]|\r\n")
# How many characters an emoji and a CRLF may count as.
_WIDTHS = ((1, 2), (2, 2), (1, 1), (2, 1))
_TASK_KEYS = {"annotations", "completions", "predictions"}
_WHOLE_NUMBER = re.compile(r"(\d+)(?:\.0)?")
# A span with several labels has them joined by this, for the message that refuses it.
_BETWEEN_LABELS = " and also "
_WITHOUT_LABELS = "--label-column none reads the text alone"

# A span, and the text that its record says it marks.
_Stated = tuple[Span, str | None]


def flattened(value: Any) -> Any:
    """A tool's record as one flat object, with its spans in a field of their own."""
    match value:
        case [str(text), {"entities": _} as annotations]:  # spaCy's training examples
            return {"text": text, **annotations}
        case {"data": dict(data)} if value.keys() & _TASK_KEYS:  # Label Studio
            spans = _best_result(value.get("annotations") or value.get("completions"))
            # An empty list would be taken for a text with nothing marked.
            rest = {n: entry for n, entry in value.items() if n != "data" and entry != []}
            if spans is None:
                rest.pop("annotations", None)
            return rest | data | {"spans": spans}
        case {"annotation_id": int(), "annotator": _}:  # Its JSON-MIN leaves out an empty list.
            return value if any(map(are_spans, value.values())) else value | {"label": []}
        case {"_task_hash": _, "answer": answer, "text": _}:  # Prodigy
            if answer == "accept":  # It leaves out an empty list.
                return {"spans": []} | value
            return {f"{answer}_{n}" if n == "spans" else n: entry for n, entry in value.items()}
    return value


def _best_result(annotations: Any) -> list[Any] | None:
    """The spans of the annotation marked as ground truth, or else of the first not skipped."""
    given = annotations if isinstance(annotations, list) else []
    listed = [annotation for annotation in given if isinstance(annotation, dict)]
    for annotation in sorted(listed, key=lambda annotation: not annotation.get("ground_truth")):
        match annotation:
            case {"result": list(results)} if not annotation.get("was_cancelled"):
                values = (result.get("value") for result in results if isinstance(result, dict))
                return [region for value in values if (region := _region(value))]
    return None


def _region(value: Any) -> dict[str, Any] | None:
    """None for a result of another kind, such as a choice, or a place in HTML."""
    if not isinstance(value, dict) or "startOffset" in value or not {"start", "labels"} <= {*value}:
        return value if _span(value) else None
    edges = {name: _WHOLE_NUMBER.fullmatch(str(value.get(name))) for name in ("start", "end")}
    if not all(edges.values()):
        raise ContentError("a region has no whole start and end")
    region = value | {name: int(found[1]) for name, found in edges.items() if found}
    return region if _span(region) else None


def are_spans(value: object) -> bool:
    """Going by the first item. An empty list counts, as a text with nothing marked."""
    return isinstance(value, list | tuple) and (not value or _span(value[0]) is not None)


def checked_spans(items: Sequence[Any], text: str) -> list[Span]:
    """In order, and without white space at their edges."""
    given: list[_Stated] = []
    for item in items:
        if (span := _span(item)) is None:
            raise ContentError("one of its labels is not a span with a start, an end and a label")
        if _BETWEEN_LABELS in span.type:
            raise _bad_span(span, f"has several labels, {span.type}, and may have only one")
        given.append((span, _stated_text(item)))
    spans, counted_otherwise = set(), _COUNTED_OTHERWISE.search(text)
    for span, stated in _recounted(given, text) if counted_otherwise else given:
        marked = text[span.start : span.end]
        if not 0 <= span.start < span.end <= len(text) or marked.isspace():
            raise _bad_span(span, f"marks no word of the text's {len(text)} characters")
        if stated is not None and stated.split() != marked.split():
            raise _bad_span(span, "marks other characters than its own text")
        if counted_otherwise and counted_otherwise.start() < span.end and _cuts_a_word(span, text):
            fault = "cuts a word, so its offsets may count an emoji or CRLF otherwise"
            raise _bad_span(span, fault)
        start = span.end - len(marked.lstrip())
        spans.add(Span(start, start + len(marked.strip()), span.type))
    for before, span in pairwise(sorted(spans)):
        if span.start < before.end:
            raise _bad_span(span, "overlaps another, but a token has only one label")
    return sorted(spans)


def _stated_text(item: Any) -> str | None:
    stated = item.get("text") if isinstance(item, dict) else None
    return stated.replace("\\n", "\n") if isinstance(stated, str) else None


def _recounted(given: list[_Stated], text: str) -> list[_Stated]:
    """By the first way of counting under which each span is its stated text, or whole words."""
    for emoji, line_end in _WIDTHS:
        widths = np.ones(len(text), np.int64)
        for found in _COUNTED_OTHERWISE.finditer(text):
            widths[found.start()] = line_end - 1 if found[0] == "\r\n" else emoji
        counted = offsets_of(widths)
        places = np.searchsorted(counted, [span[:2] for span, _ in given]).tolist()
        moved = [
            (Span(a, b, s.type), stated) for (a, b), (s, stated) in zip(places, given, strict=True)
        ]
        if all(_fits(span, stated, text) for span, stated in moved):
            return moved
    return given


def _fits(span: Span, stated: str | None, text: str) -> bool:
    marked = text[span.start : span.end]
    if stated is not None:
        return stated.replace("\r", "") == marked.replace("\r", "")
    around = (text[max(edge - 1, 0) : edge + 1] for edge in (span.start, span.end))
    is_cut = any(len(pair) == 2 and pair.isalnum() for pair in around)
    is_trimmed = marked != "" and marked == marked.strip()
    return span.end <= len(text) and is_trimmed and not is_cut


def _cuts_a_word(span: Span, text: str) -> bool:
    around = (text[edge - 1 : edge + 1] for edge in (span.start, span.end))
    return any(len(pair) == 2 and pair.isalpha() and pair[1].islower() for pair in around)


def token_columns(items: Sequence[Any], text: object, spans: Any) -> dict[str, Any]:
    """`tokens`, and `labels` if there are any, from objects or from pairs of word and label."""
    if all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        return {"tokens": [item[0] for item in items], "labels": [item[1] for item in items]}
    if not all(isinstance(item, dict) for item in items):
        raise ContentError("its words are not a list of strings")
    words = [_first(item, _WORD_KEYS) for item in items]
    starts, ends = ([_first(item, keys) for item in items] for keys in (_START_KEYS, _END_KEYS))
    if isinstance(text, str) and all(type(place) is int for place in starts + ends):
        sliced = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        words = sliced if None in words else words
        if spans is not None:
            labels = _token_labels(checked_spans(spans, text), starts, ends)
            offsets = {"text_start": 0, "starts": starts, "ends": ends} if sliced == words else {}
            return {"tokens": words, "labels": labels, **offsets}
    elif spans:
        raise ContentError(f"its spans need a text, and tokens with offsets; {_WITHOUT_LABELS}")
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
        case [int(start), int(end), [str(), str(), *_] as kinds]:
            return Span(start, end, _BETWEEN_LABELS.join(map(str, kinds)))
    return None


def _first(item: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _bad_span(span: Span, fault: str) -> ContentError:
    return ContentError(f"the span from {span.start} to {span.end} {fault}; {_WITHOUT_LABELS}")
