"""Which parts of the target a model may keep: those that enough documents have."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints
from dat_spark.adaptation.prediction.chunks import sample_of
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.document_bounds import column_of, has_offsets
from dat_spark.lm.kneser_ney import train_language_model
from dat_spark.lm.model import MARKERS, UNKNOWN, LanguageModel

# Tokenised sentences with fewer ids than this come from files that mark no documents.
_FEWEST_IDS = 20
# A word counts as rare unless a sample of this size shows it to be common.
_SENTENCES = 200_000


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


def common_words(
    target: Dataset, fewest: int, form: Callable[[pa.Array], pa.Array] = pc.utf8_lower
) -> pa.Array:
    """The forms of words that at least this many documents have."""
    rows, _ = sample_of(target, _SENTENCES)
    text = Encoded.of(rows["tokens"])
    forms, documents = form(text.words).dictionary_encode(), document_numbers(rows)
    ids, words = forms.indices.to_numpy()[text.ids], forms.dictionary
    return words.filter(
        document_counts(ids, np.repeat(documents, text.lengths), len(words)) >= fewest
    )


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


def _masked(common: Shared[pa.Array], batch: pa.Table) -> pa.Table:
    text = Encoded.of(batch["tokens"])
    words = pc.if_else(pc.is_in(pc.utf8_lower(text.words), common()), text.words, MARKERS[UNKNOWN])
    return pa.table({"tokens": text.nested(words.take(text.ids))})
