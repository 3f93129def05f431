"""What every method gives a model: stored tables, and a rewriter that is built from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.prediction.decoding import Decoding
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.views import Rewrites, Rewritings, View
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.frozen.adapter import Adapter
from dat_spark.lm.model import LanguageModel

# Every model's table named `table` starts with these. `probability` is P(target | source).
TABLE = pa.schema([("source", pa.string()), ("target", pa.string()), ("probability", pa.float64())])
# What could stand in for the token at `position`, best first, with the reasons in plain words.
CANDIDATES = pa.schema(
    [
        ("position", pa.int64()),
        ("source", pa.string()),
        ("score", pa.float64()),
        ("evidence", WORDS),
    ]
)

# Trains a throwaway tagger on labelled sentences, and returns its score on others.
Judge = Callable[[pa.Table], Callable[[pa.Table], float]]


@dataclass(frozen=True)
class LearningInputs:
    """What a method learns from. The target has only `tokens`, so its labels can't be read."""

    sources: Sequence[Dataset]
    target: Dataset | None
    settings: Settings
    judge: Judge
    tagger: Adapter | None = None
    # In place of a model of the sources.
    language_model: LanguageModel | None = None
    # A folder from which a killed run resumes.
    checkpoint: Path | None = None
    # The target with its raw text too, for `predict`.
    target_text: Dataset | None = None
    # Tables of what the user has stated, which the model keeps and its rescorers learn from.
    stated: Mapping[str, pa.Table] = field(default_factory=dict)

    @property
    def source(self) -> Dataset:
        """All sources as one: their `tokens`, and their `labels` if every one has them."""
        is_labelled = all("labels" in source.schema.names for source in self.sources)
        columns = ["tokens", "labels"] if is_labelled else ["tokens"]
        first, *others = (source.select(*columns) for source in self.sources)
        return first.union(others) if others else first


@dataclass(frozen=True)
class Learned:
    """`rewriter` is a key of `Method.rewriters`. `facts` are JSON figures about the learning."""

    rewriter: str
    tables: dict[str, pa.Table]
    facts: dict[str, Any] = field(default_factory=dict)


class Rewriter(ABC):
    """A method's part in `translate` and `predict`. No sentence's result depends on its batch."""

    # With None, one view and no rescorer, the frozen model's own labels stand.
    decision: Decoding | None = None
    # Whether its views split, join or drop tokens. Jobs then add the last view as `repaired_text`.
    changes_tokens = False

    @abstractmethod
    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None: ...

    @abstractmethod
    def rewrite(self, batch: Encoded) -> Rewrites:
        """The translation, which has one word for each token."""

    @abstractmethod
    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        """Up to `top` rows of `CANDIDATES` for each token of one sentence."""

    @classmethod
    def types_in(cls, tables: Mapping[str, pa.Table]) -> list[str]:
        """The entity types that a model has met, against which a reviewer's answers are checked."""
        return []

    def views(self, written: View) -> list[View]:
        """What the frozen model is shown, from the least rewritten to the most."""
        return [written.named("translation").rewritten(self.rewrite(written.original))]

    def rewritings(self, written: View) -> Rewritings:
        """The views, and the translation that the last one holds."""
        views = self.views(written)
        return Rewritings(views, views[-1].rewrites)
