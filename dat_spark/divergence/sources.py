"""The source corpora as the measures need them: word counts and language models."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints
from dat_spark.corpus.dataset import Dataset, summed
from dat_spark.corpus.encoded import Vocabulary
from dat_spark.divergence.catalogue import TOP_SIZES
from dat_spark.divergence.profile import SENTENCES, WORD, count, hashed, merge
from dat_spark.errors import ConfigError, InputError
from dat_spark.lm.model import LanguageModel, train_language_model


@dataclass(frozen=True)
class Sources:
    """`words` are in order of frequency in the sources together, ties in code point order."""

    names: tuple[str, ...]
    words: Vocabulary
    counts: Ints
    """As [word, source]."""
    sentences: Ints
    language_models: tuple[LanguageModel, ...] = ()
    entity_types: tuple[dict[str, int], ...] = ()
    """If the sources are tagged, how often each has each type."""

    @classmethod
    def of(
        cls,
        corpora: Mapping[str, Dataset],
        perplexity: bool = True,
        words: Vocabulary | None = None,
    ) -> Self:
        """Count the corpora. Given `words`, which must hold all of theirs, keep that order."""
        if not corpora:
            raise ConfigError("at least one source is needed")
        tallies, sentences = [], []
        for name, corpus in corpora.items():
            rows = merge(count(corpus)).collect()
            tallies.append(rows.filter(pc.field("kind") == WORD).select(["key", "count"]))
            if not tallies[-1].num_rows:
                raise InputError(f"the source {name} is empty")
            sentences.append(rows.filter(pc.field("kind") == SENTENCES)["count"][0].as_py())
        if words is None:
            together = summed(pa.concat_tables(tallies), "key")
            words = Vocabulary(together.sort_by([("count", "descending"), ("key", "ascending")])[0])
        counts = np.zeros((len(words), len(tallies)), np.int64)
        for source, tally in enumerate(tallies):
            counts[words.ids_of(tally["key"]), source] = tally["count"].to_numpy()
        models = tuple(map(train_language_model, corpora.values())) if perplexity else ()
        return cls(tuple(corpora), words, counts, np.array(sentences), models)

    def with_entities(self, tagged: Iterable[pa.Table]) -> Self:
        """With the `entity_types` of a tagged sample of each source."""
        labels = (pc.struct_field(pc.list_flatten(rows["entities"]), "label") for rows in tagged)
        return replace(self, entity_types=tuple(Counter(each.to_pylist()) for each in labels))

    @cached_property
    def tokens(self) -> Ints:
        return np.asarray(self.counts.sum(axis=0))

    @cached_property
    def hashes(self) -> Vocabulary:
        """Of `words`, by which they are found in a stored profile."""
        return Vocabulary(hashed(self.words.words))

    @property
    def top_words(self) -> pa.StringArray:
        """The list that the cosines are taken over."""
        return self.words.words[: max(TOP_SIZES)]

    @property
    def models_by_id(self) -> dict[str, LanguageModel]:
        return {model.id: model for model in self.language_models}

    def select(self, names: Sequence[str], perplexity: bool = True) -> Self:
        """Some of the sources, with the same order of words."""
        places = [self.names.index(name) for name in names]
        models = [self.language_models[i] for i in places if perplexity and self.language_models]
        counts, sentences = self.counts[:, places], self.sentences[places]
        return type(self)(tuple(names), self.words, counts, sentences, tuple(models))

    def to_stored(self) -> tuple[dict[str, Any], dict[str, pa.Table]]:
        """Details and tables for a stored format."""
        columns = {f"count_{source}": counts for source, counts in enumerate(self.counts.T)}
        tables = {"source_words": pa.table({"word": self.words.words, **columns})}
        for source, model in enumerate(self.language_models):
            tables |= model.to_tables(f"lm_{source}_")
        return {"names": self.names, "sentences": self.sentences.tolist()}, tables

    @classmethod
    def from_stored(cls, details: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> Self:
        words, *counts = tables["source_words"].columns
        prefixes = [f"lm_{i}_" for i in range(len(counts)) if f"lm_{i}_unigrams" in tables]
        return cls(
            tuple(details["names"]),
            Vocabulary(words),
            np.column_stack([column.to_numpy() for column in counts]),
            np.array(details["sentences"]),
            tuple(LanguageModel.from_tables(tables, prefix) for prefix in prefixes),
        )
