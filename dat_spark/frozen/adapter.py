"""What every adapter declares. It travels as a name, and loads its model once in each process."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any, ClassVar, Self

from dat_spark._util.arrays import Floats
from dat_spark.corpus.text.labels import count_labels, marks_spans
from dat_spark.errors import ConfigError, DatSparkError, ModelError, SetupError
from dat_spark.frozen.cache import AnswerCache
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.meter import CURRENT_ACCOUNT, Meter
from dat_spark.frozen.protocol import TEMPERATURE, Answer, Output, Parsed, Projection, TextAnswer

# The sentences in one call of a user's function from tokens to labels.
CALL_SENTENCES = 512
# An entity recogniser of any language and field leaves most of these tokens outside.
_PLAIN_SENTENCE = "it was raining , so we stayed at home and waited ."


@dataclass(frozen=True)
class Adapter(ABC):
    """A frozen model. `layer` chooses among the kinds of label that it gives.

    No other code asks which subclass it has.
    """

    name: str
    layer: str | None = None
    # Tells apart the models that one name can stand for.
    revision: str | None = None
    # What can't be found again by name, and so travels with the job.
    payload: Any = field(default=None, compare=False, repr=False)
    temperature: float = field(default=TEMPERATURE, compare=False, repr=False, kw_only=True)
    # The SPEC that opens it again without running any code of the user's, if there is one.
    spec: str | None = field(default=None, compare=False, repr=False, kw_only=True)
    # With one, each answer has `vectors`, if the model `has_vectors`.
    projection: Projection | None = field(default=None, compare=False, repr=False, kw_only=True)
    # The encoders that go beside it, for a model that learned from their vectors.
    encoders: tuple["Adapter", ...] = field(default=(), compare=False, repr=False, kw_only=True)
    cache: AnswerCache | None = field(default=None, compare=False, repr=False, kw_only=True)
    # With one, its calls are paced and counted.
    meter: Meter | None = field(default=None, compare=False, repr=False, kw_only=True)

    # What a SPEC starts with.
    prefix: ClassVar[str]
    layers: ClassVar[tuple[str, ...]] = ()
    # Whether such models know far more text than a source holds. None if they may or may not.
    is_pretrained: ClassVar[bool | None] = None
    # Whether `labels` are in the order by which its training data numbered them.
    numbers_its_labels: ClassVar[bool] = False
    reads_subwords: ClassVar[bool] = False
    # Whether it scores only the spans that it has chosen, and on a scale of its own, if at all.
    gives_only_chosen: ClassVar[bool] = False
    # Whether it uses its cache and meter itself, call by call, and gives a `failure` as an answer.
    makes_own_calls: ClassVar[bool] = False

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        return cls(absolute(name), layer).loaded()

    @classmethod
    def open_copy(cls, copy: Path, details: Mapping[str, Any], layer: str | None) -> Self:
        """The model that `save_copy` wrote."""
        return cls.open(str(copy), layer)

    def save_copy(self, copy: Path) -> dict[str, Any]:
        """Write the model to this path, and return the JSON details that `open_copy` needs."""
        raise ConfigError(f"the tagger {self.name} can't be logged with a model")

    @abstractmethod
    def load(self) -> Any:
        """The library's own model."""

    def loaded(self) -> Self:
        _loaded(self)
        return self

    @property
    def model(self) -> Any:
        return _loaded(self)

    @property
    def identity(self) -> str | None:
        """The same for the same weights, wherever they lie and whatever runs them."""
        return None

    @property
    def fingerprint(self) -> str:
        """All that decides its answers, which a cache keeps them under."""
        # A loaded object has a new revision in each run, and so goes by its identity alone.
        revision = self.revision if self.spec or not self.identity else None
        return ascii([self.prefix, self.layer, self.identity, revision, self.labels])

    @property
    def may_reject(self) -> bool:
        """Whether a text on which it always fails is left untagged, and the job goes on."""
        taggers = self.by_language.values() or [self]
        return any(member.makes_own_calls for own in taggers for member in own.members.values())

    def calls_for(self, texts: float, characters: float) -> float:
        """About how many calls it takes to read so much."""
        return texts / CALL_SENTENCES

    @property
    def output(self) -> Output:
        """Spans or tags. It is settled once, since a batch that is tagged `PER PER` fits both."""
        return self._settled_output

    @cached_property
    def _settled_output(self) -> Output:
        if self.labels is not None:
            return "spans" if LabelSet(self.labels).marks_spans else "tags"
        return "spans" if marks_spans(count_labels(self([_PLAIN_SENTENCE.split()]))) else "tags"

    @property
    def labels(self) -> Sequence[str] | None:
        """All that it can give. None if it does not say."""
        return None

    @property
    def requirements(self) -> list[str]:
        """The distributions that a saved copy needs in order to run."""
        return []

    @property
    def word_counts(self) -> Mapping[str, int]:
        """Roughly how often it has seen each word so written, inside a sentence."""
        return {}

    def word_vectors(self) -> tuple[list[str], Floats] | None:
        """Its commonest words and a row for each, if it has such a table."""
        return None

    @property
    def members(self) -> Mapping[str, "Adapter"]:
        """The frozen models that it stands for, by name."""
        return {short_name(self.name): self}

    @property
    def by_language(self) -> Mapping[str, "Adapter"]:
        """Empty unless it stands for a frozen model for each language."""
        return {}

    @property
    def language(self) -> str | None:
        """The code of the one language that it is made for, if it says."""
        return None

    def without(self, names: Collection[str]) -> "Adapter":
        """With none of these members, which are then never loaded."""
        return self

    @property
    def reads_text(self) -> bool:
        """Whether it finds entities with a tokeniser of its own."""
        return False

    @property
    def has_vectors(self) -> bool:
        """Whether it can give a vector for each word, from the pass that gives its answers."""
        return False

    @property
    def is_encoder(self) -> bool:
        """Whether it gives only vectors, and finds no entity."""
        return False

    @property
    def has_rules(self) -> bool:
        """Whether its answers may have `certain` spans."""
        return False

    @property
    def parses(self) -> bool:
        return False

    @abstractmethod
    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        """A label for each token."""

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        """Override it to give probabilities."""
        return [Answer(labels) for labels in self(sentences)]

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        """Called only if `reads_text`."""
        raise NotImplementedError

    def parse(self, sentences: list[list[str]]) -> list[list[Parsed]]:
        """Called only if `parses`."""
        raise NotImplementedError

    def checked_on(self, sample: Callable[[], list[list[str]]]) -> "Adapter":
        """The adapter to run, once it has been tried on some sentences of the job's text."""
        return self

    def with_label_names(self, names: list[str]) -> "Adapter | None":
        """With these names, in order, for labels that are numbers, if it has a way of its own."""
        return None

    def beside(self, encoders: Sequence["Adapter"]) -> Self:
        """With these encoders in place of its own."""
        return self if (*encoders,) == self.encoders else replace(self, encoders=(*encoders,))

    def accounted(self) -> Self:
        """With the running job's cache, and a meter that counts for that job, if it needs them."""
        account, meter = CURRENT_ACCOUNT.get(), self.meter
        if account is None or self.is_encoder or not (meter or account.cache or account.caps):
            return self
        if meter and meter.account is account:
            return self
        cache = AnswerCache(account.cache, self.fingerprint) if account.cache else self.cache
        return replace(self, cache=cache, meter=Meter(meter.pace if meter else None, account))

    def at_temperature(self, temperature: float) -> Self:
        return self if temperature == self.temperature else replace(self, temperature=temperature)


def digest(*parts: bytes) -> str:
    """A short hash, as an `identity` is."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def short_name(spec: str) -> str:
    """For users, with no folder in it."""
    return PurePath(spec).name


def absolute(name: str) -> str:
    """A name that is a path is made absolute, since a worker has another working folder."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name


def library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        command = f"pip install 'dat-spark[{extra}]'"
        raise SetupError(f"this tagger needs {error.name or module}: {command}") from error


def not_loaded(name: str, error: BaseException) -> DatSparkError:
    if isinstance(error, DatSparkError):
        return error
    cause = " ".join([f"{type(error).__name__}:", *str(error).strip().splitlines()[:1]])
    return ModelError(f"the tagger {name} could not be loaded ({cause})")


@lru_cache(maxsize=8)
def _loaded(adapter: Adapter) -> Any:
    try:
        return adapter.load()
    except DatSparkError:
        raise
    except (Exception, SystemExit) as error:
        raise not_loaded(adapter.name, error) from error
