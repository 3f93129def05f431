"""Read the spans that a library or a service gives for a text, however it spells them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from numbers import Number
from typing import Any, Literal, NamedTuple

import numpy as np
import regex

from dat_spark._util.arrays import Ints, offsets_of
from dat_spark.corpus.text.labels import is_outside, meant_by
from dat_spark.corpus.text.tokeniser import UNSPACED
from dat_spark.frozen.protocol import SUPPORTED, WrongAnswerError

# What a model counts. Python counts characters; Java, JavaScript and C# count UTF-16.
Offsets = Literal["characters", "utf-16", "bytes"]
# Its start and end in characters, its label, and its score if it has one.
Found = tuple[int, int, str, float | None]

# The code points from which a character takes one more unit.
_WIDER_FROM = {"characters": [], "utf-16": [0x10000], "bytes": [0x80, 0x800, 0x10000]}
# In lower case and without underscores. The first that a span has counts, so `start_char` wins
# over spaCy's `start`, which counts tokens.
_SPELLINGS = {
    "start": ("startchar", "startoffset", "beginoffset", "start", "begin", "offset"),
    "end": ("endchar", "endoffset", "end"),
    "length": ("length",),
    "label": ("label", "entitygroup", "entitytype", "type", "category", "tag", "entity"),
    "text": ("text", "name", "mention", "word", "value", "entity"),
    "score": ("score", "confidence", "confidencescore", "probability"),
}
_KNOWN = {spelling for spellings in _SPELLINGS.values() for spelling in spellings}
# A letter or digit of a script that puts spaces between its words.
_SPACED = rf"(?!{UNSPACED.pattern})[\pL\pN\pM]"
_INSIDE_A_WORD = regex.compile(rf"(?<={_SPACED}){_SPACED}")


class Mention(NamedTuple):
    """A span as the model gave it. It has offsets, its text, or both."""

    label: Any = None
    start: Any = None
    end: Any = None
    text: Any = None
    score: Any = None


def unit_offsets(text: str, offsets: Offsets) -> Ints:
    """Where each character starts, and where the text ends, as the model counts."""
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    return offsets_of(1 + np.searchsorted(_WIDER_FROM[offsets], points, "right"))


def spans_in(
    text: str, given: Any, offsets: Offsets, labels: Collection[str] = ()
) -> tuple[list[Found], int]:
    """The model's spans on the text's characters, and how many of them had to be dropped.

    One is dropped if it is not in the text, or if there are `labels` and it has none of them.
    """
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise WrongAnswerError(f"a {type(given).__name__} in place of a list of spans")
    mentions = _joined(
        each for each in (_mention(s, text) for s in given) if not is_outside(each.label)
    )
    names, found, kept = defaultdict[str, list[Mention]](list), list[Found](), 0
    characters = {unit: place for place, unit in enumerate(unit_offsets(text, offsets).tolist())}
    for mention in mentions:
        if not (label := meant_by(mention.label, labels) if labels else mention.label):
            continue
        if mention.start is None:
            names[mention.text].append(mention._replace(label=label))
            continue
        start, end = characters.get(mention.start), characters.get(mention.end)
        if start is not None and end is not None and _has(text[start:end], mention.text):
            found.append((start, end, label, mention.score))
            kept += 1
    for name, uses in names.items():
        places = _places_of(name, text)
        # The uses of a name go to its places in order, so "Washington" can have two labels.
        for number, (start, end) in enumerate(places):
            use = uses[min(number, len(uses) - 1)]
            found.append((start, end, use.label, use.score))
        kept += len(uses) * bool(places)
    return found, len(mentions) - kept


def _mention(span: Any, text: str) -> Mention:
    is_plain_tuple = isinstance(span, list | tuple) and not hasattr(span, "_fields")
    mention = _of_tuple(span, text) if is_plain_tuple else _of_fields(span)
    has_place = isinstance(mention.start, Number) and isinstance(mention.end, Number)
    has_name = isinstance(mention.text, str) and mention.start is None
    if not (isinstance(mention.label, str) and (has_place or has_name)):
        raise WrongAnswerError(
            f"a span that lacks a label, or has neither a start and an end nor a text ({SUPPORTED})"
        )
    score = None if mention.score is None else round(float(mention.score), 6)
    if not (score is None or 0 <= score <= 1):
        raise WrongAnswerError(f"the score {score}, which is not from 0 to 1,")
    return mention._replace(score=score)


def _of_tuple(span: Collection[Any], text: str) -> Mention:
    """Its numbers are a start and an end, and then a score. Its text comes before its label."""
    words = [value for value in span if isinstance(value, str)]
    numbers = [value for value in span if isinstance(value, Number)]
    places: list[Any] = [None, None] if len(numbers) < 2 else []
    start, end, score = [*places, *numbers, None][:3]
    if start is not None:  # With offsets, its text may as well come last.
        words.sort(key=lambda word: word not in text)
    label, name, *_ = [*reversed(words), None, None]
    return Mention(label, start, end, name, score)


def _of_fields(span: Any) -> Mention:
    """From a mapping, or from an object such as spaCy's or Presidio's."""

    def plain(name: Any) -> str:
        return str(name).lower().replace("_", "")

    if not isinstance(span, Mapping):
        span = {name: getattr(span, name) for name in dir(span) if plain(name) in _KNOWN}
    given = {plain(name): value for name, value in span.items() if value is not None}
    # The pipeline of transformers gives `word` as its tokeniser spells it, not as the text does.
    if "start" in given:
        given.pop("word", None)
    fields = {
        field: next((given.pop(name) for name in spellings if name in given), None)
        for field, spellings in _SPELLINGS.items()
    }
    if isinstance(length := fields.pop("length"), int) and isinstance(fields["start"], int):
        fields["end"] = fields["start"] + length
    return Mention(**fields)


def _joined(mentions: Iterable[Mention]) -> list[Mention]:
    """Tokens with the labels `B-PER` and `I-PER`, one space apart at most, are one `PER`."""
    spans: list[Mention] = []
    for mention in mentions:
        kind = regex.sub("^[BI]-", "", mention.label)
        last = spans[-1] if spans and spans[-1].label == kind else Mention()
        is_next = None not in (last.end, mention.start) and 0 <= mention.start - last.end <= 1
        if mention.label.startswith("I-") and is_next:
            spans[-1] = last._replace(end=mention.end, text=None)
        else:
            spans.append(mention._replace(label=kind))
    return spans


def _has(written: str, stated: str | None) -> bool:
    """Whether offsets lead to the span's own text. They don't if they count in another unit."""
    letters = "".join(written.split()).casefold()
    return bool(letters) and (stated is None or letters == "".join(str(stated).split()).casefold())


def _places_of(name: str, text: str) -> list[tuple[int, int]]:
    """Wherever the name is whole words: as it is spelled, or if nowhere then in any letter case."""
    words = r"\s+".join(map(regex.escape, name.split()))
    for flags in (0, regex.IGNORECASE) if words else ():
        spans = (match.span() for match in regex.finditer(words, text, flags))
        if whole := [s for s in spans if not any(_INSIDE_A_WORD.match(text, edge) for edge in s)]:
            return whole
    return []
