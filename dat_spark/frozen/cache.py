"""A folder of a frozen model's answers, so that no input is paid for twice.

Each answer is a small JSON file, named by a hash of the model and the input. It has offsets, labels
and scores, and no text. A file appears whole, and two writers of one name write the same. So any
number of processes can share the folder with no lock, on a disk or on an object store. A database
file would need locks, which a cluster's stores do not have.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dat_spark.corpus.text.labels import Span
from dat_spark.errors import OutputError
from dat_spark.frozen.protocol import Answer, Parsed, TextAnswer
from dat_spark.io.location import Location

# Part of each hash. Raise it when the form of the answers changes.
_VERSION = 1
# On a store, each request is mostly waiting.
_STORE_THREADS = 32


@dataclass(frozen=True)
class AnswerCache:
    """`model` has all that decides an answer, besides the input. `restore` makes one of JSON."""

    folder: Location
    model: str
    restore: Callable[[Any], Any] = list

    def for_answers(self, restore: Callable[[Any], Any], *settings: Any) -> Self:
        """For one of the kinds of answer that a model gives, under these settings."""
        return replace(
            self, model=ascii([self.model, restore.__name__, *settings]), restore=restore
        )

    def read(self, inputs: Sequence[Any]) -> dict[Any, Any]:
        """The answer to each of these inputs that has one."""
        found = zip(inputs, self._each(self._read, inputs), strict=True)
        return {given: self.restore(answer) for given, answer in found if answer is not None}

    def write(self, answers: Mapping[Any, Any]) -> None:
        try:
            self._each(self._write, list(answers.items()))
        except OSError as error:
            raise OutputError(f"the cache {self.folder} can't be written: {error}") from error

    def _each(self, request: Any, values: Sequence[Any]) -> list[Any]:
        if self.folder.is_local:
            return list(map(request, values))
        with ThreadPoolExecutor(_STORE_THREADS) as pool:
            return list(pool.map(request, values))

    def _read(self, given: Any) -> Any:
        try:
            return json.loads(self._file(given).read_bytes())
        except (OSError, ValueError):  # A file that a power cut has emptied is asked for again.
            return None

    def _write(self, entry: tuple[Any, Any]) -> None:
        given, answer = entry
        self._file(given).write_bytes(json.dumps(_plain(answer), separators=(",", ":")).encode())

    def _file(self, given: Any) -> Location:
        key = hashlib.sha256(json.dumps([_VERSION, self.model, given]).encode()).hexdigest()
        return self.folder / key[:2] / f"{key[2:40]}.json"


def _plain(value: Any) -> Any:
    """As JSON's lists and numbers. A mapping becomes pairs, since its keys are spans."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    value = list(value.items()) if isinstance(value, Mapping) else value
    return list(map(_plain, value)) if isinstance(value, list | tuple | frozenset) else value


def stored_answer(stored: list[Any]) -> Answer:
    labels, scores, certain, *_ = stored
    probabilities = None if scores is None else {Span(*span): score for span, score in scores}
    return Answer(labels, probabilities, frozenset(Span(*span) for span in certain))


def stored_text_answer(stored: list[Any]) -> TextAnswer:
    starts, ends, answer = stored
    return TextAnswer(starts, ends, stored_answer(answer))


def stored_tree(stored: list[Any]) -> list[Parsed]:
    return [Parsed(*token) for token in stored]
