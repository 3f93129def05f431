"""The frozen model's labels for the same sentences under several models, from one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import ne
from typing import Self

from dat_spark._util.progress import report
from dat_spark.adaptation import chain as chains
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.sampling import results
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.spans import NO_SPANS
from dat_spark.corpus.text.labels import SpanScores, unnamed
from dat_spark.errors import ConfigError, InputError
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.frozen.adapter import Adapter

UNADAPTED = "no adaptation"

ByToken = list[list[str]]


@dataclass(frozen=True)
class Predictions:
    """Each model's translation, and the labels that it leads to. The first is `UNADAPTED`."""

    words: dict[str, ByToken]
    labels: dict[str, ByToken]
    gold: ByToken | None
    # Under the last model, of each sentence's spans of tokens.
    scores: list[SpanScores] = field(default_factory=list, repr=False)
    # How the labels are matched with the gold's, once they have been ranked by it.
    label_map: LabelMap | None = None

    @classmethod
    def of(cls, models: Mapping[str, Model], rows: Dataset, tagger: Adapter) -> Self:
        if UNADAPTED in models:
            raise ConfigError(f"{UNADAPTED!r} is always compared; give the model another name")
        tagger, fitting = prepared(tagger, [model.held_out() for model in models.values()], rows)
        given = ["labels"] * ("labels" in rows.schema.names)
        batch = Batch(table := rows.select(*needed_columns(rows.schema), *given).collect())
        if not len(batch):
            raise InputError("the corpus to score on is empty")
        if given and table["labels"].null_count:
            first = table["labels"].is_null().index(True).as_py()
            raise InputError(f"{batch.name(first)}: it has no labels to score against")
        each = results([unadapted(fitting), *fitting], rows, table, tagger)
        found = dict(zip([UNADAPTED, *models], each, strict=True))
        return cls(
            {name: own.translation.to_pylist() for name, own in found.items()},
            {name: own.labels for name, own in found.items()},
            _named(batch.column("labels"), tagger) if given else None,
            batch.by_row(each[-1].spans if tagger.output == "spans" else NO_SPANS),
        )

    @property
    def tokens(self) -> ByToken:
        return self.words[UNADAPTED]

    def rewritten_share(self, name: str) -> float:
        old, new = (list(chain.from_iterable(self.words[each])) for each in (UNADAPTED, name))
        return sum(map(ne, old, new)) / max(len(old), 1)


def unadapted(models: Sequence[Model]) -> chains.Chain:
    """What these models are compared with."""
    return models[0].unadapted if len(models) == 1 else chains.UNADAPTED


def _named(gold: ByToken, tagger: Adapter) -> ByToken:
    """Numbered gold labels get the names that the model's configuration gives those numbers."""
    numbers = unnamed(chain.from_iterable(gold))
    names = (tagger.labels or []) if tagger.numbers_its_labels else []
    known = {str(number): name for number, name in enumerate(names)}
    if not numbers or not set(numbers) <= set(known):
        return gold
    report(f"The gold labels are numbers, and are read in the tagger's order: {', '.join(names)}")
    return [[known[label] for label in labels] for labels in gold]
