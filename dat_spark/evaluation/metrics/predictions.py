"""The frozen model's labels for the same sentences under several models, from one pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from operator import ne
from typing import Self

import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.predict import predict_each
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.prediction.sampled import SCORES, score_entries, scores_in
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.documents import Documents, needed_columns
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
        names, given = [UNADAPTED, *models], ["labels"] * ("labels" in rows.schema.names)
        made = [f"{kind}_{number}" for kind in ("words", "labels") for number in range(len(names))]
        step = partial(_predict, list(map(rows.share, fitting)), rows.share(tagger))
        schema = pa.schema([(name, WORDS) for name in given + made] + [("scores", SCORES)])
        table = (
            rows.select(*needed_columns(rows.schema), *given).map_documents(step, schema).collect()
        )
        if not table.num_rows:
            raise InputError("the corpus to score on is empty")
        words, labels = (
            {name: table[f"{kind}_{number}"].to_pylist() for number, name in enumerate(names)}
            for kind in ("words", "labels")
        )
        gold = _named(table["labels"].to_pylist(), tagger) if given else None
        return cls(words, labels, gold, list(map(scores_in, table["scores"].to_pylist())))

    @property
    def tokens(self) -> ByToken:
        return self.words[UNADAPTED]

    def rewritten_share(self, name: str) -> float:
        old, new = (list(chain.from_iterable(self.words[each])) for each in (UNADAPTED, name))
        return sum(map(ne, old, new)) / max(len(old), 1)


def _predict(shared: list[Shared[Model]], tagger: Shared[Adapter], batch: pa.Table) -> pa.Table:
    models, sentences = [model() for model in shared], Documents(batch)
    if "labels" in batch.column_names and batch["labels"].null_count:
        first = batch["labels"].is_null().index(True).as_py()
        raise InputError(f"{sentences.name(first)}: it has no labels to score against")
    for number, prediction in enumerate(predict_each([None, *models], sentences, tagger())):
        words, _ = prediction.rewritings.translation.applied_to(sentences.encoded)
        batch = batch.append_column(f"words_{number}", words.cast(WORDS))
        batch = batch.append_column(f"labels_{number}", pa.array(prediction.labels, WORDS))
    scores = sentences.by_row(prediction.scores if tagger().output == "spans" else {})
    return batch.append_column("scores", pa.array(map(score_entries, scores), SCORES))


def _named(gold: ByToken, tagger: Adapter) -> ByToken:
    """Numbered gold labels get the names that the model's configuration gives those numbers."""
    numbers = unnamed(chain.from_iterable(gold))
    names = (tagger.labels or []) if tagger.numbers_its_labels else []
    known = {str(number): name for number, name in enumerate(names)}
    if not numbers or not set(numbers) <= set(known):
        return gold
    report(f"The gold labels are numbers, and are read in the tagger's order: {', '.join(names)}")
    return [[known[label] for label in labels] for labels in gold]
