"""What the adapters share: they travel as a name, and load their model once in each process."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from dat_spark.errors import DatSparkError, ModelError, SetupError


class Parsed(NamedTuple):
    """A token's analysis. Heads count from 1, and 0 is the root."""

    label: str
    head: int
    relation: str


@dataclass(frozen=True)
class Adapter(ABC):
    """A tagger. `layer` chooses among the kinds of label that the model gives."""

    name: str
    layer: str | None = None

    layers: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        # A worker has another working folder.
        path = Path(name).expanduser()
        adapter = cls(str(path.resolve()) if path.exists() else name, layer)
        _loaded(adapter)
        return adapter

    @property
    def model(self) -> Any:
        return _loaded(self)

    @abstractmethod
    def load(self) -> Any:
        """The library's own model."""

    @abstractmethod
    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        """A label for each token."""


class ParsingAdapter(Adapter):
    """A tagger that may give trees too."""

    @property
    @abstractmethod
    def parses(self) -> bool: ...

    @abstractmethod
    def parse(self, sentences: list[list[str]]) -> list[list[Parsed]]: ...


def library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        command = f"pip install 'dat-spark[{extra}]'"
        raise SetupError(f"this tagger needs {error.name or module}: {command}") from error


@lru_cache(maxsize=4)
def _loaded(adapter: Adapter) -> Any:
    try:
        return adapter.load()
    except DatSparkError:
        raise
    except Exception as error:
        cause = " ".join([f"{type(error).__name__}:", *str(error).strip().splitlines()[:1]])
        raise ModelError(f"the tagger {adapter.name} could not be loaded ({cause})") from error
