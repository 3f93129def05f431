"""What a frozen model is to the rest of the package."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.text.labels import Span, SpanScores

# The least that a frozen model is: sentences in, a label for each token out.
TaggingFunction = Callable[[list[list[str]]], Sequence[Sequence[str]]]
# Entities, or a plain tag for each token, such as its part of speech.
Output = Literal["spans", "tags"]

SUPPORTED = (
    "dat_spark adapts models that label tokens or spans, such as entity recognisers, "
    "part-of-speech taggers and parsers, and none that classifies a whole text"
)
# Less probable spans are left out of an answer.
MIN_PROBABILITY = 0.01
# A network's logits are divided by this, since on new text it is far surer than it is right.
# Each model stores the value that it was learned with.
TEMPERATURE = 2.0


class WrongAnswerError(Exception):
    """Says what a tagger returned in place of an answer."""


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
    # The entities that a rule of the user's own pipeline gave.
    certain: frozenset[Span] = frozenset()
    # A row for each token, if the adapter was given a `Projection`.
    vectors: Floats | None = None
    # Why the model always fails on this input, if it does. The answer then has no entity.
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Projection:
    """Asks an adapter for each word's vector, which is its hidden states times this matrix.

    The states are large, so the adapter multiplies them as it goes. With no matrix, it gives them
    as they are.
    """

    matrix: Floats | None = None


class TextAnswer(NamedTuple):
    """An answer for the model's own tokens, which are `text[starts[i]:ends[i]]`."""

    starts: Sequence[int] | Ints
    ends: Sequence[int] | Ints
    answer: Answer


class Parsed(NamedTuple):
    """A token's analysis. Heads count from 1, and 0 is the root."""

    label: str
    head: int
    relation: str
