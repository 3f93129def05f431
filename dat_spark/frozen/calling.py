"""Call a frozen model: each distinct input once, and a failure is blamed on its sentence."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from textwrap import shorten
from typing import Any, TypeVar

import numpy as np

from dat_spark.errors import DatSparkError, ModelError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.protocol import Answer, Parsed, ProbabilisticTagger, Tagger, TextAnswer

Result = TypeVar("Result")
Sentence = Sequence[str]
# Names the sentence with this number in its batch.
Namer = Callable[[int], str]

# An adapter sorts a call's sentences by length, so it pads less the more it is given.
_BATCH, _ADAPTER_BATCH = 512, 2048
# Several libraries refuse an empty token.
_FOR_EMPTY_TOKEN = "_"


def labels_from(
    tagger: Tagger, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[list[str]]:
    answers = _on_tokens(tagger, partial(_labels_only, tagger), sentences, namer, Answer([]))
    return [answer.labels for answer in answers]


def answers_from(
    tagger: Tagger, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[Answer]:
    """With probabilities, if the tagger has them. Equal sentences share one `Answer`."""
    return _on_tokens(tagger, answering(tagger), sentences, namer, Answer([]))


def trees_from(
    parser: Adapter, sentences: Sequence[Sentence], namer: Namer | None = None
) -> list[list[Parsed]]:
    return _on_tokens(parser, parser.parse, sentences, namer, [])


def text_answers_from(
    adapter: Adapter, texts: Sequence[str], namer: Namer | None = None
) -> list[TextAnswer]:
    nothing = TextAnswer([], [], Answer([]))
    return _each_once(adapter.text_answers, texts, namer, nothing, _ADAPTER_BATCH)


def answering(tagger: Tagger) -> Callable[[list[list[str]]], list[Answer]]:
    """Any tagger as a function that gives checked answers."""
    if isinstance(tagger, Adapter):
        return tagger.answers
    is_probabilistic = isinstance(tagger, ProbabilisticTagger)
    return partial(_with_probabilities if is_probabilistic else _labels_only, tagger)


class _WrongAnswerError(Exception):
    pass


def _on_tokens(
    tagger: Tagger,
    ask: Callable[[list[list[str]]], list[Result]],
    sentences: Sequence[Sentence],
    namer: Namer | None,
    nothing: Result,
) -> list[Result]:
    def on_copies(inputs: list[tuple[str, ...]]) -> list[Result]:
        # Some models change the lists that they are given.
        return ask([[word or _FOR_EMPTY_TOKEN for word in words] for words in inputs])

    size = _ADAPTER_BATCH if isinstance(tagger, Adapter) and tagger.is_pretrained else _BATCH
    return _each_once(on_copies, list(map(tuple, sentences)), namer, nothing, size)


def _each_once(
    ask: Callable[[list[Any]], list[Result]],
    inputs: Sequence[Sentence],
    namer: Namer | None,
    nothing: Result,
    batch_size: int,
) -> list[Result]:
    """The model is never given an empty input, for which the result is `nothing`."""

    def blamed(batch: list[Sentence], error: Exception) -> ModelError:
        """Halve the batch until one sentence fails by itself, or neither half does."""
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            try:
                if 0 < len(half) < len(batch):
                    ask(half)
            except Exception as narrower:
                return blamed(half, narrower)
        first = batch[0]
        words = shorten(first if isinstance(first, str) else " ".join(first), 120)
        place = f"{namer(inputs.index(first)) if namer else 'the sentence'} ({words!r})"
        if len(batch) > 1:
            place = f"a batch of {len(batch)} sentences that starts with {place}"
        if isinstance(error, _WrongAnswerError):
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
        except Exception as error:
            raise blamed(batch, error) from error
    return [results.get(each, nothing) for each in inputs]


def _labels_only(tagger: Tagger, sentences: list[list[str]]) -> list[Answer]:
    lengths = list(map(len, sentences))
    found = _one_each(tagger(sentences), lengths)
    names = getattr(tagger, "label_names", None)
    return [Answer(_checked(*pair, names)) for pair in zip(found, lengths, strict=True)]


def _with_probabilities(tagger: Any, sentences: list[list[str]]) -> list[Answer]:
    lengths, names = list(map(len, sentences)), list(tagger.label_names)
    matrices = [np.asarray(m, float) for m in _one_each(tagger.probabilities(sentences), lengths)]
    for matrix, length in zip(matrices, lengths, strict=True):
        if matrix.shape != (length, len(names)):
            raise _WrongAnswerError(
                f"probabilities of shape {matrix.shape} for {length} tokens and {len(names)} labels"
            )
        if not (np.isfinite(matrix) & (matrix >= 0)).all():
            raise _WrongAnswerError("a probability that is negative or not a number")
    return LabelSet(names).answers(np.concatenate(matrices), lengths)


def _one_each(results: Any, lengths: list[int]) -> list[Any]:
    found = list(results)
    if len(found) != len(lengths):
        raise _WrongAnswerError(f"{len(found)} results for {len(lengths)} sentences")
    return found


def _checked(answer: Any, length: int, names: Sequence[str] | None) -> list[str]:
    if isinstance(answer, str) or not hasattr(answer, "__iter__"):
        raise _WrongAnswerError(f"a {type(answer).__name__} in place of a list of labels")
    labels = list(answer)
    if len(labels) != length:
        raise _WrongAnswerError(f"{len(labels)} labels for {length} tokens")
    if names is not None:
        labels = [names[int(own)] if isinstance(own, Integral) else own for own in labels]
    for label in labels:
        if not isinstance(label, str):
            remedy = "; name numbered labels with the SPEC's suffix, as in #O,B-PER,I-PER;"
            raise _WrongAnswerError(
                f"the label {label!r}, which is not a str"
                + (remedy if isinstance(label, Integral) else ",")
            )
    return labels
