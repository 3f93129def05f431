"""Run several models and a frozen tagger over the same sentences, in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import ne
from typing import Self

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.tagging import labels_of
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.errors import ConfigError, InputError
from dat_spark.frozen.protocol import Tagger

UNADAPTED = "no adaptation"

Sentences = list[list[str]]


@dataclass(frozen=True)
class Contest:
    """Each entrant's words, and the frozen model's labels for them. The first is `UNADAPTED`."""

    words: dict[str, Sentences]
    labels: dict[str, Sentences]
    gold: Sentences | None

    @classmethod
    def of(cls, models: Mapping[str, Model], rows: Dataset, tagger: Tagger) -> Self:
        if UNADAPTED in models:
            raise ConfigError(f"{UNADAPTED!r} is always compared; give the model another name")
        names, has_gold = [UNADAPTED, *models], "labels" in rows.schema.names
        kept = ["tokens", "labels"] if has_gold else ["tokens"]
        made = [f"{kind}_{number}" for kind in ("words", "labels") for number in range(len(names))]
        step = partial(_run, list(map(rows.share, models.values())), rows.share(tagger))
        schema = pa.schema([(name, WORDS) for name in [*kept[1:], *made]])
        table = rows.select(*kept).map(step, schema).collect()
        if not table.num_rows:
            raise InputError("the corpus to compare on is empty")
        if has_gold and (missing := table["labels"].null_count):
            raise InputError(
                f"{missing:,} of the {len(table):,} sentences to compare on lack labels"
            )
        words, labels = (
            {name: table[f"{kind}_{number}"].to_pylist() for number, name in enumerate(names)}
            for kind in ("words", "labels")
        )
        return cls(words, labels, table["labels"].to_pylist() if has_gold else None)

    @property
    def tokens(self) -> Sentences:
        return self.words[UNADAPTED]

    def rewritten_share(self, name: str) -> float:
        old, new = (list(chain.from_iterable(self.words[each])) for each in (UNADAPTED, name))
        return sum(map(ne, old, new)) / max(len(old), 1)


def _run(models: list[Shared[Model]], tagger: Shared[Tagger], batch: pa.Table) -> pa.Table:
    encoded = Encoded.of(batch["tokens"])
    versions = [batch["tokens"], *(model().translate_encoded(encoded)[0] for model in models)]
    # Tagging costs most, and models leave or rewrite many sentences alike.
    distinct: dict[tuple[str, ...], int] = {}
    places = [
        [distinct.setdefault(tuple(words), len(distinct)) for words in version.to_pylist()]
        for version in versions
    ]
    labels = labels_of(tagger(), pa.table({"tokens": pa.array(list(distinct), WORDS)}), "tokens")
    for number, (version, own) in enumerate(zip(versions, places, strict=True)):
        batch = batch.append_column(f"words_{number}", version)
        batch = batch.append_column(f"labels_{number}", labels.take(own))
    return batch
