"""Run a frozen model on batches of sentences."""

import pyarrow as pa

from dat_spark.corpus.schema import WORDS
from dat_spark.translation.rewriter import Tagger


def labels_of(tagger: Tagger, batch: pa.Table, column: str) -> pa.Array:
    """The frozen model's labels for the sentences in `column`."""
    return pa.array(tagger(batch[column].to_pylist()), WORDS)
