"""Run a costly step over a bounded sample, in the same chunks on every engine."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, contiguous, hash_rows, hash_strings
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.document_bounds import between_documents

# Neighbours are drawn together, since a model with its own tokeniser reads them together.
_RUN_SENTENCES = 16
_CHUNK_SENTENCES, _CHUNKS_A_CORE = 512, 4
_COUNT = pa.schema([("count", pa.int64())])


def sample_of(rows: Dataset, sentences: int) -> tuple[pa.Table, float]:
    """About this many sentences, in order, and the share of all sentences that they are."""
    if len(head := rows.head(sentences + 1)) <= sentences:
        return head, 1.0
    total = rows.select("tokens").map(_count, _COUNT).collect()["count"].to_numpy().sum()
    drawn = rows.map(partial(_drawn, sentences / total), rows.schema).head(2 * sentences)
    return (drawn if len(drawn) else head[:sentences]), float(sentences / total)


def map_chunks(
    engine: Dataset, table: pa.Table, step: Callable[[pa.Table], pa.Table], schema: pa.Schema
) -> Dataset:
    """Spread the table over all cores, whatever files it came from."""
    bounds = _bounds(table)
    tasks = pa.table({"start": bounds[:-1], "stop": bounds[1:]})
    chunks = engine.distribute(tasks, min(len(tasks), _CHUNKS_A_CORE * engine.parallelism) or 1)
    return chunks.map(partial(_run, engine.share(table), step), schema)


def _count(batch: pa.Table) -> pa.Table:
    return pa.table({"count": [len(batch)]})


def _drawn(share: float, batch: pa.Table) -> pa.Table:
    if {"document_id", "sentence_index"} <= set(batch.column_names):
        documents = hash_strings(contiguous(batch["document_id"]).fill_null(""))
        runs = batch["sentence_index"].fill_null(0).to_numpy() // _RUN_SENTENCES
        hashes = hash_rows(np.column_stack([documents, runs]))
    else:
        hashes = Encoded.of(batch["tokens"]).sentence_hashes()
    return batch.filter((hashes & 0xFFFF_FFFF_FFFF) < share * 2.0**48)


def _bounds(table: pa.Table) -> Ints:
    """A chunk ends where a document does."""
    cuts = np.append(np.arange(0, len(table), _CHUNK_SENTENCES), len(table))
    return np.unique(between_documents(table, cuts))


def _run(
    table: Shared[pa.Table], step: Callable[[pa.Table], pa.Table], tasks: pa.Table
) -> pa.Table:
    return pa.concat_tables(
        step(table()[task["start"] : task["stop"]]) for task in tasks.to_pylist()
    )
