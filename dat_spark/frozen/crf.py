"""The built-in frozen model: a CRF with the usual word, shape, affix and window features."""

import tempfile
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pycrfsuite
import regex

from dat_spark.errors import InputError
from dat_spark.frozen.adapter import Adapter, digest
from dat_spark.io.location import PathLike
from dat_spark.io.stored import Format

FORMAT = Format("built-in CRF", 1)

_THOROUGH = ("lbfgs", {"c1": 0.05, "c2": 0.1, "max_iterations": 80})
# L-BFGS takes no random order, so tuning gives the same answer on every run.
_QUICK = ("lbfgs", {"c2": 0.1, "max_iterations": 25})
_CLASSES = [
    (regex.compile(pattern), mark)
    for pattern, mark in {r"\p{Lu}": "A", r"\p{Ll}": "a", r"\d": "0"}.items()
]
_REPEATS = regex.compile(r"(.)\1+")
_EDGE = "<>"


class Crf:
    """A tagger: call it with a list of sentences."""

    def __init__(self, weights: bytes) -> None:
        self._weights = weights

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self._weights,)

    @classmethod
    def train(cls, corpus: pa.Table, quick: bool = False) -> Self:
        if "labels" not in corpus.column_names or corpus["labels"].null_count:
            raise InputError("the built-in CRF needs a source in which every sentence has labels")
        algorithm, parameters = _QUICK if quick else _THOROUGH
        trainer = pycrfsuite.Trainer(algorithm, parameters, verbose=False)
        for row in corpus.select(["tokens", "labels"]).to_pylist():
            trainer.append(_features(row["tokens"]), row["labels"])
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(f"{folder}/weights")
            return cls(Path(folder, "weights").read_bytes())

    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        return [self._tagger.tag(_features(words)) for words in sentences]

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        FORMAT.save(path, {}, {"crf": pa.table({"weights": [self._weights]})}, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return cls(FORMAT.load(path).tables["crf"]["weights"][0].as_py())

    @cached_property
    def _tagger(self) -> Any:
        tagger = pycrfsuite.Tagger()
        tagger.open_inmemory(self._weights)
        return tagger


class CrfAdapter(Adapter):
    """Its payload is the `Crf`."""

    prefix = "crf"
    is_pretrained = False

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        return cls.of(Crf.load(name), name)

    @classmethod
    def of(cls, crf: Crf, name: str = "the built-in CRF") -> Self:
        return cls(name, None, digest(crf._weights), crf)

    def save_copy(self, copy: Path) -> dict[str, Any]:
        self.model.save(copy)
        return {}

    def load(self) -> Any:
        return self.payload

    @property
    def identity(self) -> str | None:
        return self.revision

    @property
    def labels(self) -> Sequence[str]:
        return list(self.model._tagger.labels())

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        labels: list[list[str]] = self.model(sentences)
        return labels


@lru_cache(maxsize=100_000)
def _described(word: str) -> tuple[list[str], str, str]:
    """A word's own features, and the two forms in which its neighbours see it."""
    shape = word
    for pattern, mark in _CLASSES:
        shape = pattern.sub(mark, shape)
    lower, outline = word.lower(), _REPEATS.sub(r"\1", shape)
    features = ["bias", f"word={word}", f"lower={lower}", f"shape={shape}", f"outline={outline}"]
    for size in range(1, min(5, len(word))):
        features += [f"prefix={word[:size]}", f"suffix={word[-size:]}"]
    return features, lower, outline


def _features(words: Sequence[str]) -> list[list[str]]:
    padded = [_described(word) for word in [_EDGE, _EDGE, *words, _EDGE, _EDGE]]
    return [
        [
            *padded[place][0],
            *(f"lower{step}={padded[place + step][1]}" for step in (-2, -1, 1, 2)),
            *(f"outline{step}={padded[place + step][2]}" for step in (-1, 1)),
        ]
        for place in range(2, len(words) + 2)
    ]
