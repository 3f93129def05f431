"""Call a frozen model: each distinct input once, and a failure is blamed on its sentence."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from textwrap import shorten
from typing import Any, TypeVar

from dat_spark.corpus.batch import FOR_EMPTY_TOKEN
from dat_spark.errors import DatSparkError, ModelError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.protocol import Answer, Parsed, TextAnswer, WrongAnswerError

Result = TypeVar("Result")
Sentence = Sequence[str]
# Names the sentence with this number in its batch.
Namer = Callable[[int], str]

# An adapter sorts a call's sentences by length, so it pads less the more it is given.
_BATCH, _ADAPTER_BATCH = 512, 2048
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


def labels_from(
    tagger: Adapter, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[list[str]]:
    return _on_tokens(tagger, tagger, sentences, namer, [])


def answers_from(
    tagger: Adapter, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[Answer]:
    """With probabilities, if the tagger has them. Equal sentences share one `Answer`."""
    return _on_tokens(tagger, tagger.answers, sentences, namer, Answer([]))


def trees_from(
    parser: Adapter, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[list[Parsed]]:
    return _on_tokens(parser, parser.parse, sentences, namer, [])


def text_answers_from(
    adapter: Adapter, texts: Sequence[str], namer: Namer | None = None
) -> list[TextAnswer]:
    nothing = TextAnswer([], [], Answer([]))
    return _each_once(adapter.text_answers, texts, namer, nothing, _ADAPTER_BATCH)


def _on_tokens(
    tagger: Adapter,
    ask: Callable[[list[list[str]]], list[Result]],
    sentences: Sequence[Sentence],
    namer: Namer | None,
    nothing: Result,
) -> list[Result]:
    def on_copies(inputs: list[tuple[str, ...]]) -> list[Result]:
        # Some models change the lists that they are given.
        return ask(
            [[w or FOR_EMPTY_TOKEN for w in words] if "" in words else [*words] for words in inputs]
        )

    size = _ADAPTER_BATCH if tagger.is_pretrained else _BATCH
    return _each_once(on_copies, list(map(tuple, sentences)), namer, nothing, size)


def _each_once(
    ask: Callable[[list[Any]], list[Result]],
    inputs: Sequence[Sentence],
    namer: Namer | None,
    nothing: Result,
    batch_size: int,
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
        words = shorten((first if isinstance(first, str) else " ".join(first))[:1000], 120)
        place = namer(inputs.index(first)) if namer else "the sentence"
        if not _QUOTES.get():
            return ModelError(f"the tagger failed with {type(error).__name__} on {place}")
        place = f"{place} ({words!r})"
        if len(batch) > 1:
            place = f"a batch of {len(batch)} sentences that starts with {place}"
        if isinstance(error, WrongAnswerError):
            return ModelError(f"the tagger returned {error} on {place}")
        return ModelError(f"the tagger raised {type(error).__name__} on {place}: {error}")

    distinct = list(dict.fromkeys(filter(None, inputs)))
    results: dict[Any, Any] = {}
    for start in range(0, len(distinct), batch_size):
        batch = distinct[start : start + batch_size]
        try:
            results.update(zip(batch, ask(batch), strict=True))
        except DatSparkError:
            raise
        except _FAILURES as error:
            raise blamed(batch, error) from (error if _QUOTES.get() else None)
    return [results.get(each, nothing) for each in inputs]
