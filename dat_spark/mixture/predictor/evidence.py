"""What the models tell of a text without its labels: how far the sources' trees agree on it.

The ensemble is the uniform mixture of the labelled sources. Each source alone is compared with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.groups import WHOLE, Grouping
from dat_spark.mixture.parser.mixer import Analyses, Mixer, sums_by_sentence
from dat_spark.mixture.parser.source import SharedModel, SourceModel, common_shared
from dat_spark.mixture.parser.treebank import TREEBANK
from dat_spark.mixture.training.sampling import uniform
from dat_spark.mixture.training.sources import labelled_sources

SIGNALS = ("unknown", "uncertain", "tags_disputed")
"""Kinds of token: its word is in no treebank; the ensemble is not confident of its arc; some
labelled source gives it another tag than the ensemble does."""

SAMPLE_SENTENCES = 1_000
"""About this many of a text, and of each of its groups, are parsed."""

_CONFIDENT = 0.75
_HASH_RANGE = 1 << 20


@dataclass(frozen=True)
class Evidence:
    """What is known of some texts and some sources, with no label of the texts."""

    sources: Ints
    """Their places among all of the predictor's."""
    labelled: Bools
    divergences: Mapping[str, Floats]
    """Each measure as [text, source]."""
    counts: Ints | None = None
    """`Ensemble.counts` as [text, count], or None if only the texts' word counts are at hand."""

    def __len__(self) -> int:
        return len(next(iter(self.divergences.values())))

    def take(self, texts: Ints) -> Self:
        divergences = {name: values[texts] for name, values in self.divergences.items()}
        counts = None if self.counts is None else self.counts[texts]
        return replace(self, divergences=divergences, counts=counts)

    @property
    def uniform(self) -> Floats:
        return uniform(self.labelled)

    def distances(self, measure: str) -> Floats:
        return MEASURES[measure].distance(self.divergences[measure])

    @property
    def signals(self) -> dict[str, Floats]:
        """Each of `SIGNALS` as a share of each text's tokens."""
        return dict(zip(SIGNALS, self._shares.T, strict=False))

    @property
    def disputed(self) -> Floats:
        """The share of tokens whose arc is not the ensemble's, as [text, source]."""
        return self._shares[:, len(SIGNALS) :]

    @property
    def _shares(self) -> Floats:
        assert self.counts is not None
        return self.counts[:, 1:] / self.counts[:, :1]


@dataclass(frozen=True)
class Ensemble:
    models: Mapping[str, SourceModel]
    """Without their sentences."""
    known_words: Vocabulary

    @classmethod
    def of(cls, models: Mapping[str, SourceModel]) -> Self:
        tokens = [pc.list_flatten(m.sentences["tokens"]) for m in labelled_sources(models).values()]
        words = pc.unique(pa.chunked_array([chunk for each in tokens for chunk in each.chunks]))
        bare = {name: replace(m, sentences=TREEBANK.empty_table()) for name, m in models.items()}
        return cls(bare, Vocabulary(words))

    @cached_property
    def mixer(self) -> Mixer:
        return Mixer(self.models.values())

    @property
    def labelled(self) -> Bools:
        return np.array([not model.teachers for model in self.models.values()])

    @property
    def count_names(self) -> list[str]:
        return ["tokens", *SIGNALS, *(f"disputed_{source}" for source in range(len(self.models)))]

    @property
    def mixtures(self) -> Floats:
        """The ensemble's weights, and then each source's alone."""
        return np.vstack([uniform(self.labelled), np.eye(len(self.labelled))])

    def counts(self, sentences: pa.Table, found: Analyses) -> Ints:
        """As [sentence, count]: all tokens, those of each of `SIGNALS`, those each source disputes.

        `found` starts with the analyses under `mixtures`.
        """
        text, alone = Encoded.of(sentences["tokens"]), slice(1, 1 + len(self.labelled))
        tags = found.tags[alone] != found.tags[0]
        arcs = (found.heads[alone] != found.heads[0]) | (
            found.relations[alone] != found.relations[0]
        )
        kinds = [
            np.ones(len(text.ids), bool),
            (self.known_words.ids_of(text.words) < 0)[text.ids],
            found.confidence[0] < _CONFIDENT,
            tags[self.labelled].any(axis=0),
            *arcs,
        ]
        return np.asarray(sums_by_sentence(np.array(kinds), text.offsets).T)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, pa.Table]]:
        """Details and tables for a stored format. The sources must have one shared model."""
        shared = common_shared(self.models.values())
        assert shared is not None
        teachers = [[name, model.teachers] for name, model in self.models.items()]
        tables = {f"correction_{i}": m.parameters for i, m in enumerate(self.models.values())}
        tables |= {"shared": shared.parameters, "known": pa.table({"word": self.known_words.words})}
        return {"teachers": teachers, "shared": [shared.id, shared.sources]}, tables

    @classmethod
    def from_stored(cls, details: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> Self:
        (id, sources), empty = details["shared"], TREEBANK.empty_table()
        shared = SharedModel(id, tuple(sources), tables["shared"])
        models = {
            name: SourceModel(name, empty, tables[f"correction_{i}"], tuple(teachers), shared)
            for i, (name, teachers) in enumerate(details["teachers"])
        }
        return cls(models, Vocabulary(tables["known"]["word"]))


def sampled_counts(
    ensemble: Shared[Ensemble],
    corpus: Dataset,
    sentences: Mapping[str, int],
    group_by: str | None = None,
) -> Ints:
    """`Ensemble.counts` as [group, count], over a sample that is the same on every run.

    `sentences` has the size of each group that is wanted. The group `WHOLE` is the corpus.
    """
    grouping = Grouping.of(group_by, corpus.schema) if group_by else None
    rates = SAMPLE_SENTENCES / np.maximum(list(sentences.values()), 1)
    sampling = _Sampling(grouping, Vocabulary(pa.array(list(sentences))), rates)
    schema = pa.schema([(name, pa.int64()) for name in ("group", *ensemble().count_names)])
    needed = corpus.select("tokens", grouping.column) if grouping else corpus.select("tokens")
    step = partial(_count_sample, ensemble, corpus.share(sampling), schema)
    groups, *sums = needed.map(step, schema).sum_by("group").collect().select(schema.names).columns
    counts = np.zeros((len(sentences), len(sums)), np.int64)
    counts[groups.to_numpy()] = np.column_stack(sums)
    return counts


class _Sampling(NamedTuple):
    grouping: Grouping | None
    groups: Vocabulary
    rates: Floats


def _count_sample(
    models: Shared[Ensemble], sampling: Shared[_Sampling], schema: pa.Schema, batch: pa.Table
) -> pa.Table:
    ensemble, (grouping, groups, rates) = models(), sampling()
    draws = Encoded.of(batch["tokens"]).sentence_hashes() % _HASH_RANGE / _HASH_RANGE
    parts = [schema.empty_table()]
    for names in [pa.repeat(WHOLE, len(batch)), *([grouping(batch)] if grouping else [])]:
        ids = groups.ids_of(names)
        sentences = pa.table({"group": ids, "tokens": batch["tokens"]})
        sample = sentences.filter((ids >= 0) & (draws < rates[ids]))
        for chunk, found in ensemble.mixer.analyse_in_chunks(sample, ensemble.mixtures):
            columns = [chunk["group"], *ensemble.counts(chunk, found).T]
            parts.append(pa.table(columns, schema=schema))
    return pa.concat_tables(parts)
