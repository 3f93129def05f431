"""A benchmark's corpus as one of the package's batches, and the batch's spans as the corpus's."""

import numpy as np

from benchmarks.corpora import Corpus, Raw, Span
from dat_spark import Model
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.spans import Spans


def batch_of(corpus: Corpus, model: Model) -> Batch:
    if isinstance(corpus, Raw):
        return Batch.of_texts(corpus.text, model.tokenisation or ReadOptions.tokenisation)
    return Batch(corpus.text)


def located(corpus: Corpus, batch: Batch, spans: Spans) -> list[tuple[int, Span]]:
    """Each span with the number of its sentence or document, and counted as the corpus counts."""
    rows = batch.rows_of(spans)
    if isinstance(corpus, Raw):
        items = np.array(batch.column("id"), int)[rows]
        edges = np.array([spans.starts, spans.ends]) - batch.bounds[batch.document_numbers[rows]]
    else:
        items, edges = rows, np.array(batch.token_ranges(spans)) - batch.tokens.offsets[rows]
    return list(zip(items.tolist(), map(Span, *edges.tolist(), spans.types.tolist()), strict=True))
