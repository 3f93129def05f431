"""A corpus as counts that merge by addition, and the sources' counts as the measures need them.

Every count is an integer, so no sum depends on the order in which it was taken.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous, hash_strings
from dat_spark.corpus.dataset import Dataset, Shared, summed
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.divergence.catalogue import TOP_SIZES
from dat_spark.errors import ConfigError, InputError
from dat_spark.lm.model import LanguageModel, train_language_model

WHOLE = ""
"""The group of every sentence in a corpus."""
MISSING = "(none)"

# A name, the column that it is taken from, and the pattern that takes it.
_DERIVED = {
    "host": ("url", r"^[^/]*//(?:[^/@]*@)?(?P<value>\[[^\]]*\]|[^/:?#]*)"),
    "day": ("date", r"^\s*(?P<value>\d{4}-\d\d-\d\d)"),
    "document": ("document_id", None),
}


KEYS = ("translator", "group", "kind", "key")
PROFILE = pa.schema([*((key, pa.string()) for key in KEYS), ("count", pa.int64())])

ORIGINAL = ""
"""The `translator` of text as it was written."""

# The kinds of row. The key is a word in the first, a language model's id in the last two.
# The fingerprint is a sum of the sentences' hashes, by which a batch is known again.
WORD, SENTENCES, TOKENS, FINGERPRINT = "word", "sentences", "tokens", "fingerprint"
SCORED, LOG_PROBABILITY = "scored_sentences", "log_probability"
# Of tagged text: its sentences, its entities by type, those with a confidence, and the sum of that.
TAGGED, ENTITY, RATED, CONFIDENCE = "tagged_sentences", "entity", "rated_entities", "confidence"
# How the key of a word or name starts if it is stored as a hash.
HASHED = "hash "
# Log probabilities and confidences are kept as whole numbers of this part of 1.
FIXED_POINT = 1 << 20


@dataclass(frozen=True)
class Instruments:
    """What a pass applies to each sentence beside counting it, by id."""

    language_models: Mapping[str, LanguageModel] = field(default_factory=dict)
    translators: Mapping[str, Callable[[pa.Array], pa.Array]] = field(default_factory=dict)


@dataclass(frozen=True)
class Grouping:
    """Gives each sentence the name of its group. With no column, that is `WHOLE`."""

    columns: tuple[str, ...] = ()
    pattern: str | None = None

    @classmethod
    def of(cls, name: str | None, schema: pa.Schema) -> Self:
        if not name:
            return cls()
        column, pattern = (name, None) if name in schema.names else _DERIVED.get(name, (name, None))
        plain = [field.name for field in schema if not pa.types.is_nested(field.type)]
        if column not in plain:
            derived = [known for known, (origin, _) in _DERIVED.items() if origin in plain]
            choices = ", ".join(plain + derived) or "nothing"
            raise ConfigError(f"can't group by {name}; this corpus can be grouped by: {choices}")
        return cls((column,), pattern)

    def __call__(self, batch: pa.Table) -> pa.Array:
        if not self.columns:
            return pa.repeat(WHOLE, len(batch))
        names = contiguous(batch[self.columns[0]]).cast(pa.string())
        if self.pattern:
            names = pc.utf8_lower(pc.struct_field(pc.extract_regex(names, self.pattern), "value"))
        return pc.if_else(pc.equal(names, WHOLE), MISSING, names).fill_null(MISSING)


def count(
    corpus: Dataset, group_by: str | None = None, instruments: Shared[Instruments] = Instruments
) -> Dataset:
    """One pass over a corpus, to `PROFILE` rows. Rows with the same keys are yet to be added."""
    grouping = Grouping.of(group_by, corpus.schema)
    needed = corpus.select(*counted_columns(corpus.schema), *grouping.columns)
    return needed.map(partial(_count_batch, grouping, instruments), PROFILE)


def counted_columns(schema: pa.Schema) -> list[str]:
    """`tokens`, and `entities` if the corpus has them in the form that `tag` gives."""
    kind = schema.field("entities").type if "entities" in schema.names else pa.null()
    is_tagged = pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)
    if is_tagged and {"label", "first_token"} <= {field.name for field in kind.value_type}:
        return ["tokens", "entities"]
    return ["tokens"]


def count_all(
    corpora: Mapping[str, Dataset], group_by: str | None, instruments: Instruments
) -> dict[str, Dataset]:
    """`count` of each corpus, with the instruments sent to the workers once."""
    if not corpora:
        return {}
    shared = next(iter(corpora.values())).share(instruments)
    return {name: count(corpus, group_by, shared) for name, corpus in corpora.items()}


def hashed(keys: pa.Array) -> pa.Array:
    """What a stored profile has in place of these words or names."""
    return pc.binary_join_element_wise(HASHED, pa.array(hash_strings(keys)).cast(pa.string()), "")


def looked_up(keys: pa.ChunkedArray, hashes: Vocabulary, known: pa.Array) -> pa.Array:
    """The keys, with each that is among the `hashes` of some `known` ones readable again."""
    places = hashes.ids_of(keys)
    return pc.coalesce(known.take(pa.array(places, mask=places < 0)), keys)


def merge(first: Dataset, *others: Dataset) -> Dataset:
    """The profile of all the corpora together, with one row for each key."""
    return first.union(others).sum_by(*KEYS)


def _count_batch(grouping: Grouping, instruments: Shared[Instruments], batch: pa.Table) -> pa.Table:
    groups, tokens = grouping(batch).dictionary_encode(), contiguous(batch["tokens"])
    models = instruments().language_models
    parts = list(_count_text(ORIGINAL, Encoded.of(tokens), groups, models))
    for translator, translate in instruments().translators.items():
        parts += _count_text(translator, Encoded.of(translate(tokens)), groups, models)
    if "entities" in counted_columns(batch.schema):
        parts.append(summed(pa.concat_tables(_count_entities(batch, grouping(batch))), *KEYS))
    return pa.concat_tables(parts)


def _rows(translator: str, groups: pa.Array, kind: str, keys: Any, counts: Any) -> pa.Table:
    """`PROFILE` rows. A key or a count may be one value for them all."""
    columns = [
        pa.repeat(column, len(groups)) if isinstance(column, str | int) else column
        for column in (translator, groups, kind, keys, counts)
    ]
    return pa.table(columns, schema=PROFILE)


def _count_entities(batch: pa.Table, groups: pa.Array) -> Iterator[pa.Table]:
    lists = contiguous(batch["entities"])
    entities, owners = lists.flatten(), groups.take(pc.list_parent_indices(lists))
    has_words = pc.greater(pc.list_value_length(contiguous(batch["tokens"])), 0)
    yield _rows(ORIGINAL, groups.filter(pc.and_(has_words, lists.is_valid())), TAGGED, "", 1)
    yield _rows(ORIGINAL, owners, ENTITY, entities.field("label"), 1)
    if entities.type.get_field_index("confidence") >= 0:
        rated = owners.filter(entities.field("confidence").is_valid())
        sure = np.rint(entities.field("confidence").drop_null().to_numpy() * float(FIXED_POINT))
        yield _rows(ORIGINAL, rated, RATED, "", 1)
        yield _rows(ORIGINAL, rated, CONFIDENCE, "", sure.astype(np.int64))


def _count_text(
    translator: str, text: Encoded, groups: pa.DictionaryArray, models: Mapping[str, LanguageModel]
) -> Iterator[pa.Table]:
    group_of, names = groups.indices.to_numpy().astype(np.int64), groups.dictionary

    def total(kind: str, key: str, values: Ints | int) -> pa.Table:
        sums = np.zeros(len(names), np.int64)
        np.add.at(sums, group_of, np.where(text.lengths > 0, values, 0))
        return _rows(translator, names, kind, key, sums)

    if len(names) == 1:
        cells, counts = np.arange(len(text.words)), text.counts
    else:
        cell_of = np.repeat(group_of, text.lengths) * len(text.words) + text.ids
        cells, counts = np.unique(cell_of, return_counts=True)
    places, words = np.divmod(cells, max(len(text.words), 1))
    yield _rows(translator, names.take(places), WORD, text.words.take(words), counts)
    yield total(SENTENCES, "", 1)
    yield total(TOKENS, "", text.lengths)
    yield total(FINGERPRINT, "", text.sentence_hashes() & 0xFFFFFF)
    for id, model in models.items():
        yield total(SCORED, id, 1)
        yield total(LOG_PROBABILITY, id, np.rint(model.score(text) * FIXED_POINT).astype(np.int64))


@dataclass(frozen=True)
class Sources:
    """The sources' word counts and language models.

    `words` are in order of frequency in the sources together, ties in code point order.
    """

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
