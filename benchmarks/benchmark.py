"""What a benchmark is given, and what it yields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from statistics import fmean
from tempfile import mkdtemp
from typing import Any, TypeVar

Row = Sequence[Any]
Size = TypeVar("Size")
_QUICKER = 10


@dataclass(frozen=True)
class Setup:
    """Where the corpora are, and the SPEC of each frozen model."""

    corpora: Path
    # A folder that is deleted when the run ends.
    scratch: Path
    is_tiny: bool = False
    is_quick: bool = False
    spacy: str = "en_core_web_sm"
    large_spacy: str = "en_core_web_lg"
    distilbert: str = "onnx-int8:dslim/distilbert-NER"
    uncased_bert: str = "onnx-int8:dslim/bert-base-NER-uncased"
    bert: str = "onnx-int8:dslim/bert-base-NER"
    encoder: str = "onnx-int8:sentence-transformers/all-MiniLM-L6-v2#encoder"
    multilingual_encoder: str = (
        "onnx-int8:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2#encoder"
    )

    @property
    def main_models(self) -> dict[str, str]:
        """The two frozen models that most tables show, by the names that the docs give them."""
        both = {"spaCy": self.spacy, "distilbert": self.distilbert}
        return self.size(both, tiny={"a function": self.distilbert})

    @property
    def labelled_models(self) -> dict[str, str | tuple[str, ...]]:
        """Those that give vectors, from which labels teach most."""
        both = {"spaCy and MiniLM": (self.spacy, self.encoder), "distilbert": self.distilbert}
        return self.size(both, tiny={"a function": self.distilbert})

    def spacy_for(self, language: str) -> str:
        if language == "en" or self.is_tiny:
            return self.spacy
        return "zh_core_web_sm" if language == "zh" else f"{language}_core_news_md"

    def size(self, full: Size, tiny: Size) -> Size:
        """Chooses how much work to do."""
        return tiny if self.is_tiny else full

    def repeats(self, full: int) -> int:
        """How many random draws or seeds to take a mean over."""
        return self.size(ceil(full / _QUICKER) if self.is_quick else full, tiny=1)

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))


@dataclass(frozen=True)
class Table:
    """The rows may be a generator, so that a long run shows each as soon as it is known."""

    title: str
    header: Sequence[str]
    rows: Iterable[Row]

    def show(self) -> None:
        """Prints it in Markdown, as the docs have it."""
        print(f"\n{self.title}\n\n| {' | '.join(self.header)} |")
        print(f"|---{'|--:' * (len(self.header) - 1)}|")
        for row in self.rows:
            cells = [_formatted(value) for value, _ in zip(row, self.header, strict=True)]
            print(f"| {' | '.join(cells)} |", flush=True)


@dataclass(frozen=True)
class Target:
    """A limit on the ratio of two times. Both come from one run, so it holds on any machine."""

    title: str
    ratio: float
    at_most: float

    @property
    def is_met(self) -> bool:
        return self.ratio <= self.at_most

    def show(self) -> None:
        verdict = "met" if self.is_met else "MISSED"
        print(f"\nTarget {verdict}: {self.title} is {self.ratio:.2f}, of at most {self.at_most}.")


Results = Iterator[Table | Target]


@dataclass(frozen=True)
class Benchmark:
    run: Callable[[Setup], Results]
    # The modules of peers, which dat_spark itself does not need.
    needs: tuple[str, ...] = ()
    # Whether it starts Spark, downloads a model or trains for long, even on tiny input.
    is_slow: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__.replace("_", "-")

    @property
    def summary(self) -> str:
        return str(self.run.__doc__).splitlines()[0]

    @property
    def missing_modules(self) -> list[str]:
        return [module for module in self.needs if find_spec(module) is None]


def with_mean(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows, and then the mean of each column but the first."""
    seen = []
    for row in rows:
        seen.append(row[1:])
        yield row
    yield ["mean", *map(fmean, zip(*seen, strict=True))]


def _formatted(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if abs(value) < 10 else f"{value:,.1f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
