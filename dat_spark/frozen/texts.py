"""A function from texts to their spans, such as a zero-shot tagger or a call to a service."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, Self, cast, get_args

import numpy as np

from dat_spark._util.arrays import Ints
from dat_spark.corpus.text.labels import OUTSIDE, Span, bio_labels, disjoint
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.cache import AnswerCache
from dat_spark.frozen.calling import failure
from dat_spark.frozen.function import Function
from dat_spark.frozen.mentions import Found, Offsets, spans_in, unit_offsets
from dat_spark.frozen.meter import Meter, Pace
from dat_spark.frozen.protocol import Answer, Output, TextAnswer, WrongAnswerError
from dat_spark.frozen.retrying import CallError, retried
from dat_spark.io.location import Location, PathLike

_BATCH_TEXTS, _ATTEMPTS, _SHORTEST = 16, 8, 10
# A batch that fails so often is halved, since one of its texts may be the cause.
_BATCH_ATTEMPTS = 3
# With a rate alone, a process has the threads to keep it up if a call takes so many seconds.
_SLOW_CALL_SECONDS, _MOST_THREADS = 8, 64
# If the model fails on this too, the fault is not the text's.
_PLAIN_TEXT = "Maria Lopez flew from Paris to Berlin."
# The pieces of a long text share a fifth of their length, and at most so many characters.
_OVERLAP_SHARE, _MOST_OVERLAP = 0.2, 200
_BREAKS = re.compile(r"(?:[.!?]\s|\n|。)\s*(?=\S)"), re.compile(r"\s(?=\S)")

# A text's spans, or why the model always fails on it.
Outcome = list[Found] | str


class _Piece(NamedTuple):
    """A part of a text that starts at `start`. It answers for the spans that start in `own`."""

    text: str
    start: int
    own: range


@dataclass(frozen=True, kw_only=True)
class Texts(Adapter):
    """Its payload is the `Function` that finds the user's code. `from_texts` explains the rest."""

    types: tuple[str, ...]
    offsets: Offsets
    max_length: int | None
    batch_size: int
    threads: int
    attempts: int
    # The function's state when it was given. A later change to its variables is no new model.
    code_fingerprint: str
    stated_identity: str | None

    prefix = "texts"
    is_pretrained = gives_only_chosen = makes_own_calls = True

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        """The name is that of a function, or of what `from_texts` has made of one."""
        return cls._named(Function.open(name, layer))

    @classmethod
    def open_copy(cls, copy: Path, details: Mapping[str, Any], layer: str | None) -> Self:
        return cls._named(Function.open_copy(copy, details, layer))

    @classmethod
    def _named(cls, code: Function) -> Self:
        made: Any = code.model if isinstance(code.model, cls) else from_texts(code.model)
        return cast(Self, replace(made, name=code.name, payload=code))

    def save_copy(self, copy: Path) -> dict[str, Any]:
        return dict(self.payload.save_copy(copy))

    def load(self) -> Function:
        """The user's function itself, which a SPEC may name by way of `from_texts`."""
        named = self.payload.model
        return cast(Function, named.payload if isinstance(named, Texts) else self.payload)

    @property
    def requirements(self) -> list[str]:
        return list(self.payload.requirements)

    @property
    def identity(self) -> str:
        return self.stated_identity or self.load().identity

    @property
    def fingerprint(self) -> str:
        return ascii([self.stated_identity or self.code_fingerprint, self.types, self.offsets])

    @property
    def labels(self) -> Sequence[str] | None:
        named = [f"{position}-{kind}" for kind in self.types for position in "BI"]
        return [OUTSIDE, *named] if named else None

    @property
    def output(self) -> Output:
        return "spans"

    @property
    def reads_text(self) -> bool:
        return True

    def calls_for(self, texts: float, characters: float) -> float:
        """A text is cut at a sentence's end, and its pieces overlap, so each is about half full."""
        pieces = 2 * characters / self.max_length if self.max_length else 0
        return max(texts, pieces) / self.batch_size

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [answer.labels for answer in self.answers(sentences)]

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        """The model reads the words with a space between them. A span gets each that it touches."""
        answers = []
        for words, spans in zip(sentences, self._spans([*map(" ".join, sentences)]), strict=True):
            ends = np.array([*accumulate(len(word) + 1 for word in words)]) - 1
            answers.append(_answer(spans, ends - list(map(len, words)), ends))
        return answers

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        """Its tokens are the stretches between the edges of its spans."""
        answers = []
        for spans in self._spans(texts):
            places = [] if isinstance(spans, str) else [span[:2] for span in spans]
            edges = np.unique(np.array(places, np.int64))
            answers.append(TextAnswer(edges[:-1], edges[1:], _answer(spans, edges[:-1], edges[1:])))
        return answers

    def _spans(self, texts: list[str]) -> list[Outcome]:
        pieces = [list(self._pieces(text)) for text in texts]
        distinct = dict.fromkeys(piece.text for own in pieces for piece in own)
        known = _Calls(self).outcomes(list(distinct))
        return [_joined(own, [known[piece.text] for piece in own]) for own in pieces]

    def _pieces(self, text: str) -> Iterator[_Piece]:
        """Each fits `max_length`, and if it can ends with a sentence, or else with a word."""
        start = first = 0
        units = unit_offsets(text, self.offsets)
        while self.max_length and units[-1] - units[start] > self.max_length:
            end = int(units.searchsorted(units[start] + self.max_length, "right")) - 1
            margin = min(int(_OVERLAP_SHARE * (end - start)), _MOST_OVERLAP) // 2
            end = _last_break(text, (start + end + 1) // 2, end)
            following = _last_break(text, end - 3 * margin, end - 2 * margin)
            yield _Piece(text[start:end], start, range(first, first := (following + end) // 2))
            start = following
        yield _Piece(text[start:], start, range(first, len(text)))


@dataclass
class _Calls:
    """The calls for one list of texts. When one of them fails for good, `stop` ends the others."""

    tagger: Texts
    stop: Event = field(default_factory=Event)

    def __post_init__(self) -> None:
        self._function, self._meter = self.tagger.load().model, self.tagger.meter or Meter()

    def outcomes(self, texts: list[str]) -> dict[str, Outcome]:
        cache, size, threads = self.tagger.cache, self.tagger.batch_size, self.tagger.threads
        known = cache.read(texts) if cache else {}
        self._meter.count(cache_hits=len(known))
        new = [text for text in texts if text not in known]
        batches = (new[start : start + size] for start in range(0, len(new), size))
        with ThreadPoolExecutor(threads) as pool:
            try:
                # With one thread the function runs in the caller's, as it may expect to.
                for found in (pool.map if threads > 1 else map)(self._of_batch, batches):
                    known |= found
            except CallError as failed:
                raise failure(failed.error, "every text that it was tried on") from None
            finally:
                self.stop.set()
        return known

    def _of_batch(self, texts: list[str]) -> dict[str, Outcome]:
        if len(texts) == 1:
            return self._of_text(texts[0])
        try:
            return self._retried(texts, min(_BATCH_ATTEMPTS, self.tagger.attempts))
        except CallError as failed:
            if failed.is_throttling:  # Smaller batches would only be more calls for a busy server.
                return self._retried(texts, self.tagger.attempts)
        return self._of_batch(texts[: len(texts) // 2]) | self._of_batch(texts[len(texts) // 2 :])

    def _of_text(self, text: str) -> dict[str, Outcome]:
        """A text is to blame only if it fails both before and after the model answers another."""
        attempts = self.tagger.attempts
        for _ in range(2):
            try:
                return self._retried([text], math.ceil(attempts / 2))
            except CallError as failed:
                if failed.is_throttling:
                    return self._retried([text], attempts)
                cause = failed.cause
            self._retried([_PLAIN_TEXT], attempts)
        self._meter.count(rejected_texts=1)
        return {text: cause}

    def _retried(self, texts: list[str], attempts: int) -> dict[str, Outcome]:
        return retried(partial(self._call, texts), attempts, self.stop)

    def _call(self, texts: list[str]) -> dict[str, Outcome]:
        """Its answers are kept at once, so that a kill loses only the calls in flight."""
        read = partial(spans_in, offsets=self.tagger.offsets, labels=self.tagger.types)
        with self._meter.call(sum(map(len, texts))):
            if len(results := list(self._function(list(texts)))) != len(texts):
                raise WrongAnswerError(f"{len(results)} results for {len(texts)} texts")
            spans, dropped = zip(*map(read, texts, results), strict=True)
            found = dict(zip(texts, spans, strict=True))
            if self.tagger.cache:
                self.tagger.cache.write(found)
        if texts != [_PLAIN_TEXT]:
            self._meter.count(answered_texts=len(texts), dropped_spans=sum(dropped))
        return found


def _joined(pieces: list[_Piece], outcomes: list[Outcome]) -> Outcome:
    spans: list[Found] = []
    for (_, shift, own), outcome in zip(pieces, outcomes, strict=True):
        if isinstance(outcome, str):
            return outcome
        spans += [(shift + a, shift + b, kind, p) for a, b, kind, p in outcome if shift + a in own]
    return spans


def _last_break(text: str, low: int, high: int) -> int:
    """The last start of a sentence from `low` to `high`, or else that of a word, or else `high`."""
    starts = ([match.end() for match in each.finditer(text, low, high + 1)] for each in _BREAKS)
    return next(filter(None, starts), [high])[-1]


def _answer(spans: Outcome, starts: Ints, ends: Ints) -> Answer:
    """On the tokens with these edges. Of spans that overlap, the surest wins, or the longest."""
    if isinstance(spans, str):
        return Answer([OUTSIDE] * len(starts), failure=spans)
    scores: dict[Span, float] = {}
    for start, end, label, score in spans:
        span = Span(int(ends.searchsorted(start, "right")), int(starts.searchsorted(end)), label)
        scores[span] = max(1.0 if score is None else score, scores.get(span, 0.0))
    ranked = sorted(scores, key=lambda s: (-scores[s], starts[s.start] - ends[s.end - 1], s))
    has_scores = any(span[-1] is not None for span in spans)
    return Answer(bio_labels(disjoint(ranked), len(starts)), scores if has_scores else None)


def from_texts(
    function: Callable[[list[str]], Any],
    *,
    labels: Sequence[str] = (),
    offsets: Offsets = "characters",
    max_length: int | None = None,
    batch_size: int = _BATCH_TEXTS,
    concurrency: int | None = None,
    rate: float | None = None,
    attempts: int = _ATTEMPTS,
    cache: PathLike | None = None,
    identity: str | None = None,
) -> Adapter:
    """Make a frozen model of a function that takes a list of texts, and gives spans for each.

    Args:
        function: For each text it gives a list of spans. A span is a dict or an object with a
            `label`, a `start` and an `end`, and perhaps a `score`; or a tuple such as
            `(0, 5, "LOC", 0.9)`. A span with a `text` and no offsets is looked for in the text.
        labels: The types that it can give. A span of any other type is dropped.
        offsets: What its offsets and `max_length` count: characters, utf-16 or bytes (of UTF-8).
        max_length: A longer text is sent in pieces that overlap.
        batch_size: The most texts in one call. Give 1 if the function makes a request for each.
        concurrency: The most calls at one time, over all executors. With this or `rate`, the
            function is called from several threads. With neither, each process calls it in turn.
        rate: The most calls that start in a second, over all executors.
        attempts: How often a call is tried, with waits that double from a quarter of a second.
        cache: A folder or URI that keeps the answers, so that no text is sent twice.
        identity: The model's name and version, under which its answers are kept. By default it is
            a hash of the function's code and of the strings that this refers to.

    Example:
        >>> def find(texts):
        ...     return [[{"text": "Paris", "label": "LOC"}] for text in texts]
        >>> from_texts(find)([["We", "love", "Paris"]])
        [['O', 'O', 'B-LOC']]
    """
    if not callable(function):
        raise ConfigError(f"from_texts takes a function, not a {type(function).__name__}")
    if offsets not in get_args(Offsets):
        raise ConfigError(f"`offsets` is {offsets!r}; choose from {', '.join(get_args(Offsets))}")
    if isinstance(labels, str):
        raise ConfigError("`labels` is one string; give a list of them")
    counts = {"batch_size": batch_size, "concurrency": concurrency, "attempts": attempts}
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int) and count > 0):
            raise ConfigError(f"`{name}` is {count!r}; it must be a whole number above 0")
    if not (rate is None or rate > 0) or not (max_length is None or max_length >= _SHORTEST):
        raise ConfigError(f"`rate` must be above 0, and `max_length` at least {_SHORTEST}")
    code = Function.of(cast(Any, function))
    tagger = Texts(
        code.name,
        revision=code.revision,
        payload=code,
        types=tuple(labels),
        offsets=offsets,
        max_length=max_length,
        batch_size=batch_size,
        threads=concurrency or math.ceil(min(_SLOW_CALL_SECONDS * (rate or 0), _MOST_THREADS)) or 1,
        attempts=attempts,
        code_fingerprint=code.fingerprint,
        stated_identity=identity,
        meter=Meter(Pace(concurrency, rate)),
    )
    if cache is None:
        return tagger
    return replace(tagger, cache=AnswerCache(Location.of(cache).resolved(), tagger.fingerprint))
