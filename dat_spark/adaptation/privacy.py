"""Which parts of the target a model may keep: those that enough documents have."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous, hash_strings, ranks_in_runs
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.document_bounds import column_of, has_offsets
from dat_spark.lm.kneser_ney import train_language_model
from dat_spark.lm.model import MARKERS, UNKNOWN, LanguageModel

# Tokenised sentences with fewer ids than this come from files that mark no documents.
_FEWEST_IDS = 20
# A target of up to this many sentences is counted on the driver, which is quicker than a shuffle.
_LOCAL_SENTENCES = 10_000
# Only the most frequent words reach the driver. Any other is treated as rare.
_MOST_WORDS = 1_000_000
# This stands in place of a document's hash for sentences that are each a document.
_OWN_DOCUMENTS = -1

_IDS = pa.schema({"values": pa.string(), "counts": pa.int64()})
# A word's rank is its number of uses, negated, so that the most frequent come first.
_WORDS = pa.schema({"word": pa.string(), "documents": pa.int64(), "rank": pa.int64()})
_PAIRS = pa.schema(
    {"word": pa.string(), "document": pa.int64(), "count": pa.int64(), "rank": pa.int64()}
)

Form = Callable[[pa.Array], pa.Array]


def document_numbers(rows: pa.Table) -> Ints:
    """For each row. Where no documents are marked, each tokenised sentence counts as one."""
    ids = column_of(rows, "document_id").fill_null("").dictionary_encode()
    numbers = ids.indices.to_numpy().astype(np.int64)
    if len(ids.dictionary) >= _FEWEST_IDS:
        return np.asarray(numbers)
    return np.where(has_offsets(rows), numbers, _FEWEST_IDS + np.arange(len(rows)))


def document_counts(keys: Ints, documents: Ints, size: int) -> Ints:
    """For each key below `size`, how many documents it is paired with."""
    pairs = np.unique(keys.astype(np.int64) << 32 | documents)
    return np.bincount(pairs >> 32, minlength=size)


def common_words(target: Dataset, fewest: int, form: Form = pc.utf8_lower) -> pa.Array:
    """The forms of words that at least this many documents have, counted in one pass."""
    if len(head := target.head(_LOCAL_SENTENCES + 1)) <= _LOCAL_SENTENCES:
        target = LocalDataset.of(head)
    has_ids = bool(has_offsets(head).all()) or _has_enough_ids(target)
    pairs = target.map(partial(_pairs, form, fewest, has_ids), _PAIRS).sum_by("word", "document")
    words = pairs.map(_as_documents, _WORDS).sum_by("word")
    common = words.map(lambda batch: batch.filter(pc.field("documents") >= fewest), _WORDS)
    return contiguous(common.smallest(_MOST_WORDS, "rank", "word")["word"])


def without_rare_words(sentences: Dataset, target: Dataset, fewest: int) -> Dataset:
    """Sentences of the target, with a marker in place of each word that too few documents have."""
    tokens = sentences.select("tokens")
    if fewest == 1:
        return tokens
    return tokens.map(partial(_masked, tokens.share(common_words(target, fewest))), tokens.schema)


def unigram_model(sentences: Dataset) -> LanguageModel:
    """A model with no longer n-grams, since sentences could be read back from those."""
    model = train_language_model(sentences)
    unigrams = model.unigrams.set_column(2, "backoff", pa.repeat(0.0, len(model.unigrams)))
    return LanguageModel(
        unigrams, model.bigrams.schema.empty_table(), model.trigrams.schema.empty_table()
    )


def _has_enough_ids(rows: Dataset) -> bool:
    def counted(batch: pa.Table) -> pa.Table:
        ids = column_of(batch, "document_id").fill_null("").value_counts()
        return pa.Table.from_struct_array(ids)

    return len(rows.map(counted, _IDS).sum_by("values").head(_FEWEST_IDS)) == _FEWEST_IDS


def _pairs(form: Form, fewest: int, has_ids: bool, batch: pa.Table) -> pa.Table:
    """Each word with a few of its documents, since no more than `fewest` decide anything."""
    text = Encoded.of(batch["tokens"])
    forms = form(text.words).dictionary_encode()
    ids = column_of(batch, "document_id").fill_null("").dictionary_encode()
    has_id = has_offsets(batch) | has_ids
    numbers = np.where(has_id, ids.indices.to_numpy(), len(ids.dictionary) + np.arange(len(batch)))
    hashes = np.append(hash_strings(ids.dictionary), np.full(len(batch), _OWN_DOCUMENTS))

    uses = forms.indices.to_numpy()[text.ids].astype(np.int64)
    pairs = np.unique(uses << 32 | np.repeat(numbers, text.lengths))
    ranks = ranks_in_runs(pairs >> 32)
    pairs, is_first = pairs[ranks < fewest], ranks[ranks < fewest] == 0
    words, documents = pairs >> 32, hashes[pairs & 0xFFFF_FFFF]
    columns = [documents, np.ones_like(words), -np.bincount(uses)[words] * is_first]
    return pa.table([forms.dictionary.take(words), *columns], names=_PAIRS.names)


def _as_documents(pairs: pa.Table) -> pa.Table:
    """A document that lay in several batches counts once."""
    documents = pc.if_else(pc.equal(pairs["document"], _OWN_DOCUMENTS), pairs["count"], 1)
    return pairs.append_column("documents", documents)


def _masked(common: Shared[pa.Array], batch: pa.Table) -> pa.Table:
    text = Encoded.of(batch["tokens"])
    words = pc.if_else(pc.is_in(pc.utf8_lower(text.words), common()), text.words, MARKERS[UNKNOWN])
    return pa.table({"tokens": text.nested(words.take(text.ids))})
