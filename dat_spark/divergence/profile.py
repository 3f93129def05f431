"""A corpus as counts that merge by addition.

Every count is an integer, so no sum depends on the order in which it was taken.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous
from dat_spark.corpus.dataset import Dataset, Shared, summed
from dat_spark.corpus.encoded import Encoded
from dat_spark.divergence.groups import Grouping
from dat_spark.lm.model import LanguageModel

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
OUTPUT_KINDS = (TAGGED, ENTITY, RATED, CONFIDENCE)
# Log probabilities and confidences are kept as whole numbers of this part of 1.
FIXED_POINT = 1 << 20

Translate = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class Instruments:
    """What a pass applies to each sentence beside counting it, by id."""

    language_models: Mapping[str, LanguageModel] = field(default_factory=dict)
    translators: Mapping[str, Translate] = field(default_factory=dict)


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


def merge(first: Dataset, *others: Dataset) -> Dataset:
    """The profile of all the corpora together, with one row for each key."""
    return first.union(others).sum_by(*KEYS)


def _count_batch(grouping: Grouping, instruments: Shared[Instruments], batch: pa.Table) -> pa.Table:
    groups = grouping(batch).dictionary_encode()
    texts = {ORIGINAL: batch["tokens"]}
    for translator, translate in instruments().translators.items():
        texts[translator] = translate(batch["tokens"].combine_chunks())
    models = instruments().language_models
    parts = [
        _count_text(translator, Encoded.of(tokens), groups, models)
        for translator, tokens in texts.items()
    ]
    if "entities" in counted_columns(batch.schema):
        parts.append(_count_entities(batch, groups.dictionary_decode()))
    return pa.concat_tables(parts)


def _count_entities(batch: pa.Table, groups: pa.Array) -> pa.Table:
    def rows(kind: str, owners: pa.Array, keys: pa.Array | None, counts: Ints | int) -> pa.Table:
        size = len(owners)
        keys = pa.repeat("", size) if keys is None else keys
        columns = [pa.repeat(ORIGINAL, size), owners, pa.repeat(kind, size), keys]
        return pa.table([*columns, np.zeros(size, np.int64) + counts], schema=PROFILE)

    lists = contiguous(batch["entities"])
    entities, owners = lists.flatten(), groups.take(pc.list_parent_indices(lists))
    has_words = pc.greater(pc.list_value_length(contiguous(batch["tokens"])), 0)
    parts = [
        rows(TAGGED, groups.filter(pc.and_(has_words, lists.is_valid())), None, 1),
        rows(ENTITY, owners, entities.field("label"), 1),
    ]
    if entities.type.get_field_index("confidence") >= 0:
        rated = owners.filter(entities.field("confidence").is_valid())
        sure = np.rint(entities.field("confidence").drop_null().to_numpy() * float(FIXED_POINT))
        parts += [rows(RATED, rated, None, 1), rows(CONFIDENCE, rated, None, sure.astype(np.int64))]
    return summed(pa.concat_tables(parts), *KEYS)


def _count_text(
    translator: str, text: Encoded, groups: pa.DictionaryArray, models: Mapping[str, LanguageModel]
) -> pa.Table:
    group_of, size = groups.indices.to_numpy().astype(np.int64), len(groups.dictionary)
    lengths = np.diff(text.offsets)
    spoken = lengths > 0

    def rows(kind: str, places: Ints, keys: pa.Array, counts: Ints) -> pa.Table:
        translators, kinds = pa.repeat(translator, len(keys)), pa.repeat(kind, len(keys))
        columns = [translators, groups.dictionary.take(places), kinds, keys, counts]
        return pa.table(columns, schema=PROFILE)

    def total(kind: str, key: str, values: Ints | int) -> pa.Table:
        sums = np.zeros(size, np.int64)
        np.add.at(sums, group_of, np.where(spoken, values, 0))
        return rows(kind, np.arange(size), pa.repeat(key, size), sums)

    if size == 1:
        cells, counts = np.arange(len(text.words)), text.counts
    else:
        cell_of = np.repeat(group_of, lengths) * len(text.words) + text.ids
        cells, counts = np.unique(cell_of, return_counts=True)
    places, words = np.divmod(cells, max(len(text.words), 1))
    parts = [
        rows(WORD, places, text.words.take(words), counts),
        total(SENTENCES, "", 1),
        total(TOKENS, "", lengths),
        total(FINGERPRINT, "", text.sentence_hashes() & 0xFFFFFF),
    ]
    for model_id, model in models.items():
        scores = np.rint(model.score(text) * FIXED_POINT).astype(np.int64)
        parts += [total(SCORED, model_id, 1), total(LOG_PROBABILITY, model_id, scores)]
    return pa.concat_tables(parts)
