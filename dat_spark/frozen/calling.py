"""Call a user's frozen model, and blame the right sentence when it fails."""

from collections.abc import Callable, Sequence
from textwrap import shorten
from typing import Any, TypeVar

from dat_spark.errors import DatSparkError, ModelError
from dat_spark.frozen.protocol import Tagger

Answer = TypeVar("Answer")
# Names the sentence with this number in its batch.
Namer = Callable[[int], str]

_BATCH = 512


def labels_from(
    tagger: Tagger, sentences: list[list[str]], namer: Namer | None = None
) -> list[list[str]]:
    return answers_from(tagger, sentences, str, namer)


def answers_from(
    model: Callable[[list[list[str]]], Any],
    sentences: list[list[str]],
    kind: type[Answer],
    namer: Namer | None = None,
) -> list[list[Answer]]:
    """One `kind` of answer for each token. The model is never given an empty sentence."""

    def ask(numbers: Sequence[int]) -> list[list[Answer]]:
        # The model gets copies, since some change the lists that they are given.
        found = list(model([list(sentences[number]) for number in numbers]))
        if len(found) != len(numbers):
            raise _WrongAnswerError(f"{len(found)} results for {len(numbers)} sentences")
        return [
            _checked(answer, len(sentences[number]), kind)
            for number, answer in zip(numbers, found, strict=True)
        ]

    def blamed(numbers: Sequence[int], error: Exception) -> ModelError:
        """Halve the batch until one sentence fails by itself, or neither half does."""
        for half in (numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]):
            try:
                if 0 < len(half) < len(numbers):
                    ask(half)
            except Exception as narrower:
                return blamed(half, narrower)
        words = shorten(" ".join(sentences[numbers[0]]), 120, placeholder=" ...")
        place = f"{namer(numbers[0]) if namer else 'the sentence'} ({words!r})"
        if len(numbers) > 1:
            place = f"a batch of {len(numbers)} sentences that starts with {place}"
        if isinstance(error, _WrongAnswerError):
            return ModelError(f"the tagger returned {error} on {place}")
        return ModelError(f"the tagger raised {type(error).__name__} on {place}: {error}")

    answers: list[list[Answer]] = [[] for _ in sentences]
    filled = [number for number, words in enumerate(sentences) if words]
    for start in range(0, len(filled), _BATCH):
        numbers = filled[start : start + _BATCH]
        try:
            for number, answer in zip(numbers, ask(numbers), strict=True):
                answers[number] = answer
        except DatSparkError:
            raise
        except Exception as error:
            raise blamed(numbers, error) from error
    return answers


class _WrongAnswerError(Exception):
    pass


def _checked(answer: Any, length: int, kind: type[Answer]) -> list[Answer]:
    if isinstance(answer, str) or not hasattr(answer, "__iter__"):
        raise _WrongAnswerError(f"a {type(answer).__name__} in place of a list of labels")
    labels = list(answer)
    if len(labels) != length:
        raise _WrongAnswerError(f"{len(labels)} labels for {length} tokens")
    for label in labels:
        if not isinstance(label, kind):
            raise _WrongAnswerError(f"the label {label!r}, which is not a {kind.__name__},")
    return labels
