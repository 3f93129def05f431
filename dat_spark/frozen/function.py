"""A Python function: as `module:function`, as `file.py:function`, or the object itself."""

import inspect
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from importlib import import_module
from importlib.metadata import packages_distributions
from importlib.util import module_from_spec, spec_from_file_location
from itertools import chain
from numbers import Integral
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self
from uuid import uuid4

import numpy as np

from dat_spark.corpus.text.labels import has_positions, marks_spans
from dat_spark.errors import ConfigError, ModelError
from dat_spark.frozen.adapter import Adapter, digest
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.protocol import (
    SUPPORTED,
    Answer,
    Output,
    ProbabilisticTagger,
    TaggingFunction,
    WrongAnswerError,
)

_NUMBERED = re.compile(r"(?:LABEL[-_])?(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Function(Adapter):
    """It may have `label_names`, `probabilities` and an `identity` of its own."""

    # The working folder of the command, which neither a script nor a worker searches by itself.
    folder: Path = field(default_factory=Path.cwd)
    _labels_given: set[str] = field(default_factory=set, compare=False, repr=False)

    prefix = "python"

    @classmethod
    def of(cls, function: TaggingFunction) -> Self:
        name = getattr(function, "__name__", type(function).__name__)
        return cls(name, None, uuid4().hex, function)

    @classmethod
    def open_copy(cls, copy: Path, details: Mapping[str, Any], layer: str | None) -> Self:
        return cls.open(details["function"].format(copy=copy), layer)

    def save_copy(self, copy: Path) -> dict[str, Any]:
        """A file is copied, without what it imports. An installed package is only required."""
        where, _, function = self.name.rpartition(":")
        if where.endswith(".py"):
            shutil.copyfile(self.folder / Path(where).expanduser(), copy.with_suffix(".py"))
            return {"function": f"{{copy}}.py:{function}"}
        if not self.requirements:
            raise ConfigError(
                f"{where} is not an installed package, so a server could not import it; name its "
                f"file, as in FILE.py:{function}"
            )
        return {"function": self.name}

    def load(self) -> Any:
        where, _, name = self.name.rpartition(":")
        if where.endswith(".py"):
            module = _module_in((self.folder / Path(where).expanduser()).resolve())
        else:
            _search(self.folder)
            module = import_module(where)
        function = reduce(getattr, name.split("."), module)
        if not callable(function):
            raise ModelError(
                f"the tagger {self.name} is a {type(function).__name__}, not a function"
            )
        return function

    @property
    def model(self) -> Any:
        return super().model if self.payload is None else self.payload

    @property
    def identity(self) -> str:
        """By default its name, and the names and strings in its code, which outlast an upgrade."""
        if stated := getattr(self.model, "identity", None):
            return str(stated)
        function = _routine_of(self.model)
        terms = {term for term in _terms_in(function) if isinstance(term, str)} - {function.__doc__}
        return digest(function.__qualname__.encode(), ascii(sorted(terms)).encode())

    @property
    def fingerprint(self) -> str:
        """Two closures of one function may call two services, so its settings count too."""
        settings = () if hasattr(self.model, "identity") else _settings_of(self.model, set())
        return digest(ascii([self.identity, self.labels, *settings]).encode())

    @property
    def labels(self) -> Sequence[str] | None:
        return getattr(self.model, "label_names", None)

    @property
    def output(self) -> Output:
        """A label such as `B-PER` settles it, and spares the function a call."""
        given = set(self._labels_given)
        if self.labels is None and given and has_positions(given):
            return "spans"
        try:
            return super().output
        except (Exception, SystemExit):  # It may know no other sentences than the job's.
            return "spans" if marks_spans(Counter(given)) else "tags"

    @property
    def requirements(self) -> list[str]:
        where = self.name.rpartition(":")[0]
        is_file = where.endswith(".py")
        return [] if is_file else packages_distributions().get(where.partition(".")[0], [])

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        found, names = _one_each(self.model(sentences), sentences), self.labels
        labels = [_checked(answer, length, names) for answer, length in found]
        self._labels_given.update(chain.from_iterable(labels))
        return labels

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        if isinstance(self.model, ProbabilisticTagger):
            return _checked_probabilities(self.model, sentences)
        return super().answers(sentences)

    def with_label_names(self, names: list[str]) -> Adapter:
        # Unchecked, since until they are named its labels may be integers.
        return Function.of(NamedLabels(self._unchecked, names, self.identity))

    def _unchecked(self, sentences: list[list[str]]) -> Any:
        return self.model(sentences)


@dataclass(frozen=True)
class NamedLabels:
    """A tagger with names for its numbered labels, given after its SPEC as in `#O,B-PER,I-PER`."""

    tagger: TaggingFunction
    label_names: list[str]
    identity: str | None

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [list(map(self._name, labels)) for labels in self.tagger(sentences)]

    def _name(self, label: Any) -> Any:
        if not (found := _NUMBERED.fullmatch(str(label))):
            return label
        if int(found[1]) >= (count := len(self.label_names)):
            raise ConfigError(f"the tagger gave {label}, and {count} names are given")
        return self.label_names[int(found[1])]


def with_label_names(tagger: Adapter, names: list[str]) -> Adapter:
    return tagger.with_label_names(names) or Function.of(
        NamedLabels(tagger, names, tagger.identity)
    )


def _routine_of(given: Any) -> Any:
    function = inspect.unwrap(getattr(given, "func", given))
    return function if inspect.isroutine(function) else type(function).__call__


def _terms_in(function: Any) -> Iterator[Any]:
    """The names and constants in a function, and in the functions inside it."""
    if isinstance(code := getattr(function, "__code__", function), CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _terms_in(constant) if isinstance(constant, CodeType) else [constant]


def _settings_of(given: Any, seen: set[int]) -> Iterator[Any]:
    """The constants that a function holds or refers to, also through those of its own file.

    Lists and whole numbers outside the code are left out, since they may only count its calls. Of
    an object, such as a client or a loaded model, only the attributes that are text count.
    """
    function, owner = _routine_of(given), getattr(given, "__self__", given)
    if not inspect.isfunction(getattr(function, "__func__", function)) or id(given) in seen:
        return
    seen.add(id(given))
    terms = list(_terms_in(function))
    yield from (term for term in terms if not isinstance(term, frozenset))
    for value in (
        *(function.__globals__.get(term) for term in terms if isinstance(term, str)),
        *inspect.getclosurevars(function).nonlocals.values(),
        *(function.__defaults__ or ()),
        *getattr(owner, "__dict__", {}).values(),
        *((*given.args, *given.keywords.values()) if isinstance(given, partial) else ()),
    ):
        if _is_constant(value):
            yield value
        elif inspect.isfunction(value) and value.__module__ == function.__module__:
            yield from _settings_of(value, seen)
        elif not isinstance(value, ModuleType | type):
            yield from (
                v for v in getattr(value, "__dict__", {}).values() if isinstance(v, str | Path)
            )


def _is_constant(value: Any) -> bool:
    is_tuple = isinstance(value, tuple) and all(map(_is_constant, value))
    return is_tuple or isinstance(value, str | float | Path)


def _module_in(file: Path) -> ModuleType:
    """Under a name made from its path, since its own may be that of any other module."""
    name = f"_dat_spark_tagger_{digest(bytes(file))}"
    spec = spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = module_from_spec(spec)
    # It may import the files beside it.
    _search(file.parent)
    spec.loader.exec_module(module)
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _checked_probabilities(tagger: ProbabilisticTagger, sentences: list[list[str]]) -> list[Answer]:
    matrices, names = [], list(tagger.label_names)
    for given, length in _one_each(tagger.probabilities(sentences), sentences):
        matrices.append(matrix := np.asarray(given, float))
        if matrix.shape != (length, len(names)):
            raise WrongAnswerError(
                f"probabilities of shape {matrix.shape} for {length} tokens and {len(names)} labels"
            )
        if not (np.isfinite(matrix) & (matrix >= 0)).all():
            raise WrongAnswerError("a probability that is negative or not a number")
    return LabelSet(names).answers(np.concatenate(matrices), list(map(len, sentences)))


def _one_each(results: Any, sentences: list[list[str]]) -> Iterator[tuple[Any, int]]:
    """Each sentence's result, with the sentence's length."""
    if len(found := list(results)) != len(sentences):
        raise WrongAnswerError(f"{len(found)} results for {len(sentences)} sentences")
    return zip(found, map(len, sentences), strict=True)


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
