"""The part of the source that a pooled model is fitted on, and where its labels come from."""

import warnings
from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from

_HASHED = pa.schema([("hash", pa.int64())])
# Enough sentences to see which labels a tagger gives.
_SAMPLE_SENTENCES = 200


def sampled_in_order(corpus: Dataset, sentences: int) -> pa.Table:
    """The sentences that hash lowest, in corpus order, so that a document's stay together."""
    lowest = corpus.select("tokens").map(_hashes, _HASHED).smallest(sentences, "hash")
    step = partial(_up_to, lowest["hash"][-1].as_py())
    return corpus.map(step, corpus.schema).head(sentences)


def tagged(tokens: pa.ChunkedArray, tagger: Adapter) -> Examples:
    labels = labels_from(tagger, [words or [] for words in tokens.to_pylist()])
    return Examples.of(tokens, pa.chunked_array([labels], WORDS))


def labelled(sample: pa.Table, tagger: Adapter | None, tagger_sentences: int) -> Examples:
    """By the source's labels, unless it has none or the tagger gives quite other ones."""
    examples = None
    if "labels" in sample.column_names and len(rows := sample.drop_null()):
        examples = Examples.of(rows["tokens"], rows["labels"])
    if tagger is not None:
        rows = LocalDataset.of(sample)
        if not (examples and examples.labels) or _gives_other_labels(tagger, rows, examples):
            examples = tagged(sampled_in_order(rows, tagger_sentences)["tokens"], tagger)
    if examples and examples.labels:
        return examples
    cause = "nothing in the source is labelled" if examples else "the source has no labels"
    remedy = "" if tagger else "; give a tagger to label it"
    message = f"{cause}, so the model has no stand-ins{remedy}"
    warnings.warn(message, DatSparkWarning, stacklevel=2)
    none = np.empty(0, np.int64)
    return Examples(Encoded.of(sample["tokens"]), ["none"], True, none, none, none)


def _gives_other_labels(tagger: Adapter, source: Dataset, examples: Examples) -> bool:
    given = tagged(sampled_in_order(source, _SAMPLE_SENTENCES)["tokens"], tagger).labels
    return bool(given) and set(given).isdisjoint(examples.labels)


def _hashes(batch: pa.Table) -> pa.Table:
    return pa.table({"hash": Encoded.of(batch["tokens"]).sentence_hashes()})


def _up_to(highest: int, batch: pa.Table) -> pa.Table:
    return batch.filter(Encoded.of(batch["tokens"]).sentence_hashes() <= highest)
