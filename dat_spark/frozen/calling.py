"""Call a frozen model: each distinct input once, and a failure is blamed on its sentence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from textwrap import shorten
from typing import Any, TypeVar

from dat_spark._util.garbage import collect_if_paused
from dat_spark.corpus.batch import FOR_EMPTY_TOKEN
from dat_spark.errors import DatSparkError, ModelError
from dat_spark.frozen.adapter import CALL_SENTENCES, Adapter
from dat_spark.frozen.cache import stored_answer, stored_text_answer, stored_tree
from dat_spark.frozen.protocol import Answer, Parsed, TextAnswer, WrongAnswerError

Result = TypeVar("Result")
Sentence = Sequence[str]
# Names the sentence with this number in its batch.
Namer = Callable[[int], str]

# An adapter sorts a call's sentences by length, so it pads less the more it is given.
_ADAPTER_BATCH = 2048
# A tagger that calls `sys.exit` must fail the job, and not end it as if all were done.
_FAILURES = (Exception, SystemExit)
_QUOTES = ContextVar("quotes", default=True)


@contextmanager
def unquoted() -> Iterator[None]:
    """Inside, an error quotes neither the text nor the tagger's own message, which may hold it."""
    token = _QUOTES.set(False)
    try:
        yield
    finally:
        _QUOTES.reset(token)


def failure(error: BaseException, place: str) -> ModelError:
    if not _QUOTES.get():
        return ModelError(f"the tagger failed with {type(error).__name__} on {place}")
    if isinstance(error, WrongAnswerError):
        return ModelError(f"the tagger returned {error} on {place}")
    return ModelError(f"the tagger raised {type(error).__name__} on {place}: {error}")


def note_rejects(tagger: Adapter, causes: Mapping[str, str]) -> None:
    """Tell the job why each of these documents is rejected, unless even their ids are personal."""
    if _QUOTES.get():
        next(member.meter for member in tagger.members.values() if member.meter).count(causes)


def labels_from(
    tagger: Adapter, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[list[str]]:
    return _on_tokens(tagger, tagger, sentences, namer, [], list)


def answers_from(
    tagger: Adapter, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[Answer]:
    """With probabilities, if the tagger has them. Equal sentences share one `Answer`."""
    return _on_tokens(tagger, tagger.answers, sentences, namer, Answer([]), stored_answer)


def trees_from(
    parser: Adapter, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[list[Parsed]]:
    return _on_tokens(parser, parser.parse, sentences, namer, [], stored_tree)


def text_answers_from(
    adapter: Adapter, texts: Sequence[str], namer: Namer | None = None
) -> list[TextAnswer]:
    nothing = TextAnswer([], [], Answer([]))
    return _each_once(adapter, adapter.text_answers, texts, namer, nothing, stored_text_answer)


def _on_tokens(
    tagger: Adapter,
    ask: Callable[[list[list[str]]], list[Result]],
    sentences: Sequence[Sentence],
    namer: Namer | None,
    nothing: Result,
    restore: Callable[[Any], Result],
) -> list[Result]:
    def on_copies(inputs: list[tuple[str, ...]]) -> list[Result]:
        # Some models change the lists that they are given.
        return ask(
            [[w or FOR_EMPTY_TOKEN for w in words] if "" in words else [*words] for words in inputs]
        )

    return _each_once(tagger, on_copies, list(map(tuple, sentences)), namer, nothing, restore)


def _each_once(
    tagger: Adapter,
    ask: Callable[[list[Any]], list[Result]],
    inputs: Sequence[Sentence],
    namer: Namer | None,
    nothing: Result,
    restore: Callable[[Any], Result],
) -> list[Result]:
    """The model is never given an empty input, for which the result is `nothing`."""

    def blamed(batch: list[Sentence], error: BaseException) -> ModelError:
        """Halve the batch until one sentence fails by itself, or neither half does."""
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            try:
                if 0 < len(half) < len(batch):
                    ask(half)
            except _FAILURES as narrower:
                return blamed(half, narrower)
        first = batch[0]
        words = shorten(_as_text(first)[:1000], 120)
        place = namer(inputs.index(first)) if namer else "the sentence"
        place += f" ({words!r})" * _QUOTES.get()
        if len(batch) > 1:
            place = f"a batch of {len(batch)} sentences that starts with {place}"
        return failure(error, place)

    cache, meter = (None, None) if tagger.makes_own_calls else (tagger.cache, tagger.meter)
    # Vectors are never kept, since the text could be read back from them.
    cache = (
        cache.for_answers(restore, tagger.temperature) if cache and not tagger.projection else None
    )
    distinct = list(dict.fromkeys(filter(None, inputs)))
    results = cache.read(distinct) if cache else {}
    if meter:
        meter.count(cache_hits=len(results))
    new = [each for each in distinct if each not in results]
    size = _ADAPTER_BATCH if tagger.is_pretrained else CALL_SENTENCES
    for batch in (new[start : start + size] for start in range(0, len(new), size)):
        try:
            with meter.call(sum(map(len, map(_as_text, batch)))) if meter else nullcontext():
                results |= (found := dict(zip(batch, ask(batch), strict=True)))
        except DatSparkError:
            raise
        except _FAILURES as error:
            raise blamed(batch, error) from (error if _QUOTES.get() else None)
        if cache:
            cache.write(found)
        # A frozen model may leave large arrays in cycles, which must not pile up over a batch.
        collect_if_paused()
    return [results.get(each, nothing) for each in inputs]


def _as_text(given: Sentence) -> str:
    return given if isinstance(given, str) else " ".join(given)
