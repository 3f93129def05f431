"""Check what a user's own function returns."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.protocol import (
    SUPPORTED,
    Answer,
    ProbabilisticTagger,
    TaggingFunction,
    WrongAnswerError,
)


def checked_labels(tagger: TaggingFunction, sentences: list[list[str]]) -> list[list[str]]:
    lengths = list(map(len, sentences))
    found = _one_each(tagger(sentences), lengths)
    names = getattr(tagger, "label_names", None)
    return [_checked(*pair, names) for pair in zip(found, lengths, strict=True)]


def checked_probabilities(tagger: ProbabilisticTagger, sentences: list[list[str]]) -> list[Answer]:
    lengths, names = list(map(len, sentences)), list(tagger.label_names)
    matrices = [np.asarray(m, float) for m in _one_each(tagger.probabilities(sentences), lengths)]
    for matrix, length in zip(matrices, lengths, strict=True):
        if matrix.shape != (length, len(names)):
            raise WrongAnswerError(
                f"probabilities of shape {matrix.shape} for {length} tokens and {len(names)} labels"
            )
        if not (np.isfinite(matrix) & (matrix >= 0)).all():
            raise WrongAnswerError("a probability that is negative or not a number")
    return LabelSet(names).answers(np.concatenate(matrices), lengths)


def _one_each(results: Any, lengths: list[int]) -> list[Any]:
    found = list(results)
    if len(found) != len(lengths):
        raise WrongAnswerError(f"{len(found)} results for {len(lengths)} sentences")
    return found


def _checked(answer: Any, length: int, names: Sequence[str] | None) -> list[str]:
    if isinstance(answer, str) or not hasattr(answer, "__iter__"):
        kind = type(answer).__name__
        raise WrongAnswerError(f"a {kind} in place of a list of labels ({SUPPORTED})")
    labels = list(answer)
    if len(labels) != length:
        raise WrongAnswerError(f"{len(labels)} labels for {length} tokens")
    if names is not None:
        labels = [
            _named(int(label), names) if isinstance(label, Integral) else label for label in labels
        ]
    for label in labels if set(map(type, labels)) != {str} else ():
        if not isinstance(label, str):
            remedy = "; name numbered labels with the SPEC's suffix, as in #O,B-PER,I-PER;"
            raise WrongAnswerError(
                f"the label {label!r}, which is not a str"
                + (remedy if isinstance(label, Integral) else ",")
            )
    return labels


def _named(number: int, names: Sequence[str]) -> str:
    if not 0 <= number < len(names):
        raise WrongAnswerError(f"the label {number}, though it has {len(names)} label_names,")
    return names[number]
