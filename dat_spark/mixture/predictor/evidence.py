"""What the models tell of a text without its labels: how far the sources' trees agree on it.

The ensemble is the uniform mixture of the labelled sources. Each source alone is compared with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import WORDS
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.profile import Grouping
from dat_spark.mixture.parser.mixer import Analyses, Mixer, sums_by_sentence
from dat_spark.mixture.parser.source import TREEBANK, SharedModel, SourceModel, common_shared
from dat_spark.mixture.training.sampling import uniform
from dat_spark.mixture.training.scoring import sum_by_part
from dat_spark.mixture.training.sources import labelled_sources

SIGNALS = ("unknown", "uncertain", "tags_disputed")
"""Kinds of token: its word is in no treebank; the ensemble is not confident of its arc; some
labelled source gives it another tag than the ensemble does."""

SAMPLE_SENTENCES = 1_000
"""About this many of a text, and of each of its groups, are parsed."""

_CONFIDENT = 0.75
_HASH_RANGE = 1 << 20
_SAMPLE = pa.schema({"part": pa.int64(), "tokens": WORDS})


@dataclass(frozen=True)
class Evidence:
    """What is known of some texts and some sources, with no label of the texts."""

    sources: Ints
    """Their places among all of the predictor's."""
    labelled: Bools
    divergences: Mapping[str, Floats]
    """Each measure as [text, source]."""
    rates: Floats | None = None
    """`Ensemble.counts` a token as [text, count], or None if only word counts are at hand.

    First come the `SIGNALS`, and then how often each source disputes the ensemble's arc.
    """

    def take(self, texts: Ints) -> Self:
        divergences = {name: values[texts] for name, values in self.divergences.items()}
        rates = None if self.rates is None else self.rates[texts]
        return replace(self, divergences=divergences, rates=rates)

    @property
    def uniform(self) -> Floats:
        return uniform(self.labelled)

    def distances(self, measure: str) -> Floats:
        return MEASURES[measure].distance(self.divergences[measure])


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
    def mixtures(self) -> Floats:
        """The ensemble's weights, and then each source's alone."""
        return np.vstack([uniform(self.labelled), np.eye(len(self.labelled))])

    def counts(self, sentences: pa.Table, found: Analyses) -> Ints:
        """As [count, sentence]: all tokens, those of each of `SIGNALS`, those each source disputes.

        `found` starts with the analyses under `mixtures`.
        """
        text, alone = Encoded.of(sentences["tokens"]), slice(1, 1 + len(self.labelled))
        tags = found.tags[alone] != found.tags[0]
        arcs = found.heads[alone] != found.heads[0]
        arcs |= found.relations[alone] != found.relations[0]
        kinds = [
            np.ones(len(text.ids), bool),
            (self.known_words.ids_of(text.words) < 0)[text.ids],
            found.confidence[0] < _CONFIDENT,
            tags[self.labelled].any(axis=0),
            *arcs,
        ]
        return np.asarray(sums_by_sentence(np.array(kinds), text.offsets))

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
    ensemble: Ensemble, corpus: Dataset, sentences: Mapping[str, int], group_by: str | None = None
) -> Ints:
    """`Ensemble.counts` as [group, count], over a sample that is the same on every run.

    `sentences` has the size of each group that is wanted. The group `WHOLE` is the corpus.
    """
    grouping = Grouping.of(group_by, corpus.schema)
    rates = SAMPLE_SENTENCES / np.maximum(list(sentences.values()), 1)
    step = partial(_sample, grouping, corpus.share((Vocabulary(pa.array(list(sentences))), rates)))
    sample = corpus.select("tokens", *grouping.columns).map(step, _SAMPLE)
    return sum_by_part(sample, len(rates), ensemble.mixer, ensemble.mixtures, ensemble.counts)


def _sample(
    grouping: Grouping, wanted: Shared[tuple[Vocabulary, Floats]], batch: pa.Table
) -> pa.Table:
    """A sentence may be drawn twice: for the whole corpus, and for its group."""
    (groups, rates), parts = wanted(), []
    draws = Encoded.of(batch["tokens"]).sentence_hashes() % _HASH_RANGE / _HASH_RANGE
    for each in {Grouping(), grouping}:
        ids = groups.ids_of(each(batch))
        sentences = pa.table({"part": ids, "tokens": batch["tokens"]})
        parts.append(sentences.filter((ids >= 0) & (draws < rates[ids])))
    return pa.concat_tables(parts)
