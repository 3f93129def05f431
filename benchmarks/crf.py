"""The frozen model of the benchmarks on a new domain's names: a CRF that knows only its source.

Its features and settings are fixed here, apart from the package's own CRF, so that no gain can
come from a baseline that was weakened.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pycrfsuite

Sentences = Sequence[Sequence[str]]

_SETTINGS = {"c1": 0.05, "c2": 0.1, "max_iterations": 80}
_LONGEST_AFFIX = 4


class FrozenCrf:
    def __init__(self, sentences: Sentences, labels: Sentences) -> None:
        trainer = pycrfsuite.Trainer(params=_SETTINGS, verbose=False)
        for words, own in zip(sentences, labels, strict=True):
            trainer.append(_features(words), own)
        self._tagger = pycrfsuite.Tagger()
        with TemporaryDirectory() as folder:
            trainer.train(path := str(Path(folder, "crf")))
            self._tagger.open(path)
        self.identity = hashlib.sha256(json.dumps([sentences, labels]).encode()).hexdigest()

    def __call__(self, sentences: Sentences) -> list[list[str]]:
        return [self._tagger.tag(_features(words)) for words in sentences]

    def eager_labels(self, words: Sequence[str], least_probability: float) -> list[str]:
        """Each word gets its likeliest entity label, if that has more than this probability."""
        self._tagger.set(_features(words))
        entity_labels = [label for label in self._tagger.labels() if label != "O"]
        best = (
            max((self._tagger.marginal(label, place), label) for label in entity_labels)
            for place in range(len(words))
        )
        return [label if probability > least_probability else "O" for probability, label in best]


def _features(words: Sequence[str]) -> list[list[str]]:
    padded = ["<>", "<>", *words, "<>", "<>"]
    rows = []
    for place, word in enumerate(words):
        row = list(_word_features(word))
        for step in (-2, -1, 1, 2):
            neighbour = padded[place + 2 + step]
            row.append(f"lower{step:+}={neighbour.lower()}")
            if abs(step) == 1:
                row.append(f"short shape{step:+}={_shapes(neighbour)[1]}")
        rows.append(row)
    return rows


def _word_features(word: str) -> list[str]:
    shape, short = _shapes(word)
    row = [
        "bias",
        f"word={word}",
        f"lower={word.lower()}",
        f"shape={shape}",
        f"short shape={short}",
    ]
    for length in range(1, min(_LONGEST_AFFIX + 1, len(word))):
        row += [f"prefix={word[:length]}", f"suffix={word[-length:]}"]
    return row


@cache
def _shapes(word: str) -> tuple[str, str]:
    """`FOXp3` has the shape `AAAa0`, and the short shape `Aa0`."""
    shape = word
    for characters, mark in (("[A-Z]", "A"), ("[a-z]", "a"), ("[0-9]", "0")):
        shape = re.sub(characters, mark, shape)
    return shape, re.sub(r"(.)\1+", r"\1", shape)
