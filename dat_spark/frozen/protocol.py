"""What a frozen model is to the rest of the package."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from dat_spark.corpus.text.labels import Span

# The least that a frozen model is: sentences in, a label for each token out.
Tagger = Callable[[list[list[str]]], Sequence[Sequence[str]]]
# Spans may overlap. A plain tag, such as a part of speech, is a span of one token.
SpanScores = dict[Span, float]

# Less probable spans are left out of an answer.
MIN_PROBABILITY = 0.01
# A network's logits are divided by this. On new text it is far surer than it is right.
TEMPERATURE = 2.0


@runtime_checkable
class ProbabilisticTagger(Protocol):
    """A user's tagger that also gives, for each sentence, a matrix of tokens by `label_names`."""

    label_names: Sequence[str]

    def __call__(self, sentences: list[list[str]]) -> Sequence[Sequence[str]]: ...

    def probabilities(self, sentences: list[list[str]]) -> Sequence[Any]: ...


class Answer(NamedTuple):
    """The model's own label for each token, and its probabilities if it has any."""

    labels: list[str]
    probabilities: SpanScores | None = None


class TextAnswer(NamedTuple):
    """An answer for the model's own tokens, which are `text[starts[i]:ends[i]]`."""

    starts: list[int]
    ends: list[int]
    answer: Answer


class Parsed(NamedTuple):
    """A token's analysis. Heads count from 1, and 0 is the root."""

    label: str
    head: int
    relation: str
