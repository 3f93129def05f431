"""What the adapters share: they travel as a name, and load their model once in each process."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

from dat_spark.errors import DatSparkError, ModelError, SetupError
from dat_spark.frozen.protocol import Answer, Parsed, TextAnswer


@dataclass(frozen=True)
class Adapter(ABC):
    """A tagger. `layer` chooses among the kinds of label that the model gives."""

    name: str
    layer: str | None = None
    # Tells apart the models that one name can stand for.
    revision: str | None = None
    # What can't be found again by name, and so travels with the job.
    payload: Any = field(default=None, compare=False, repr=False)

    layers: ClassVar[tuple[str, ...]] = ()
    # Whether such models usually know far more text than a source holds.
    is_pretrained: ClassVar[bool] = False

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        return cls(absolute(name), layer).loaded()

    def loaded(self) -> Self:
        _loaded(self)
        return self

    @property
    def model(self) -> Any:
        return _loaded(self)

    @abstractmethod
    def load(self) -> Any:
        """The library's own model."""

    @abstractmethod
    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        """A label for each token."""

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        """Override it to give probabilities."""
        return [Answer(labels) for labels in self(sentences)]

    @property
    def reads_text(self) -> bool:
        """Whether the model finds entities with a tokeniser of its own."""
        return False

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        """Called only if `reads_text`."""
        raise NotImplementedError

    @property
    def parses(self) -> bool:
        return False

    def parse(self, sentences: list[list[str]]) -> list[list[Parsed]]:
        """Called only if `parses`."""
        raise NotImplementedError


def absolute(name: str) -> str:
    """A worker has another working folder."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name


def library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        command = f"pip install 'dat-spark[{extra}]'"
        raise SetupError(f"this tagger needs {error.name or module}: {command}") from error


def not_loaded(name: str, error: Exception) -> DatSparkError:
    if isinstance(error, DatSparkError):
        return error
    cause = " ".join([f"{type(error).__name__}:", *str(error).strip().splitlines()[:1]])
    return ModelError(f"the tagger {name} could not be loaded ({cause})")


@lru_cache(maxsize=4)
def _loaded(adapter: Adapter) -> Any:
    try:
        return adapter.load()
    except DatSparkError:
        raise
    except Exception as error:
        raise not_loaded(adapter.name, error) from error
