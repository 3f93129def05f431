"""`predict` over a bounded sample, on the executors, with the results brought to the driver."""

import pickle
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain as concatenated
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, hash_rows, hash_strings
from dat_spark.adaptation.chain import Chain, predict
from dat_spark.adaptation.reading import Remembered
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.document_bounds import between_documents
from dat_spark.frozen.adapter import Adapter

# Neighbours are drawn together, since a model with its own tokeniser reads them together.
_RUN_SENTENCES = 16
CHUNK_SENTENCES, _CHUNKS_A_CORE = 512, 4
_COUNT = pa.schema({"count": pa.int64()})
# Results only travel from a worker to its driver in this form, and are never stored.
_PICKLED = pa.schema({"results": pa.binary()})


class Result(NamedTuple):
    """Of one model. Its spans lie on the characters of the sample as one `Batch`."""

    spans: Spans
    entities: Spans
    # For each row.
    labels: list[list[str]]
    translation: pa.ListArray
    doubts: Floats
    # For each token, whether it has a capital as it is written or rewritten.
    capitals: Bools
    processor_seconds: float


def sample_of(rows: Dataset, sentences: int) -> tuple[pa.Table, float]:
    """About this many sentences, in order, and the share of all sentences that they are."""
    if len(head := rows.head(sentences + 1)) <= sentences:
        return head, 1.0
    total = rows.select("tokens").map(_count, _COUNT).collect()["count"].to_numpy().sum()
    drawn = rows.map(partial(_drawn, sentences / total), rows.schema).head(2 * sentences)
    return (drawn if len(drawn) else head[:sentences]), float(sentences / total)


def results(
    chains: Sequence[Chain], engine: Dataset, sample: pa.Table, tagger: Adapter
) -> list[Result]:
    """For each model. The sample is spread over all cores, in the same chunks on every engine."""
    sample = sample.select(needed_columns(sample.schema))
    cuts = np.append(np.arange(0, len(sample), CHUNK_SENTENCES), len(sample))
    bounds = np.unique(between_documents(sample, cuts))
    tasks = pa.table({"start": bounds[:-1], "stop": bounds[1:]})
    chunks = engine.distribute(tasks, min(len(tasks), _CHUNKS_A_CORE * engine.parallelism) or 1)
    step = partial(_predict, engine.share(list(chains)), engine.share(tagger), engine.share(sample))
    pickled = chunks.map(step, _PICKLED).collect()["results"].to_pylist()
    lengths, found = list[int](), [list[Result]() for _ in chains]
    for length, of_chunk in map(pickle.loads, pickled):
        for own, result in zip(found, of_chunk, strict=True):
            spans, entities = (each.shifted(sum(lengths)) for each in result[:2])
            own.append(result._replace(spans=spans, entities=entities))
        lengths.append(length)
    return list(map(_joined, found))


def _predict(
    chains: Shared[list[Chain]], tagger: Shared[Adapter], sample: Shared[pa.Table], tasks: pa.Table
) -> pa.Table:
    batches = (Batch(sample()[task["start"] : task["stop"]]) for task in tasks.to_pylist())
    found = ((len(batch.text), list(_results(chains(), batch, tagger()))) for batch in batches)
    return pa.table([list(map(pickle.dumps, found))], schema=_PICKLED)


def _results(chains: list[Chain], batch: Batch, tagger: Adapter) -> Iterator[Result]:
    remembered = Remembered()
    for chain in chains:
        started = time.process_time()
        found = predict(chain, batch, tagger, remembered)
        evidence, seconds = found.evidence, time.process_time() - started
        translation = found.translation.cast(WORDS)
        doubts = np.ones(len(batch)) if evidence.draft is None else evidence.draft.doubts
        yield Result(
            found.spans,
            found.entities,
            found.labels,
            translation,
            doubts,
            evidence.capitals,
            seconds,
        )


def _joined(chunks: list[Result]) -> Result:
    return Result(
        Spans.joined(chunk.spans for chunk in chunks),
        Spans.joined(chunk.entities for chunk in chunks),
        list(concatenated.from_iterable(chunk.labels for chunk in chunks)),
        pa.chunked_array([chunk.translation for chunk in chunks], WORDS).combine_chunks(),
        np.concatenate([np.empty(0), *(chunk.doubts for chunk in chunks)]),
        np.concatenate([np.empty(0, bool), *(chunk.capitals for chunk in chunks)]),
        sum(chunk.processor_seconds for chunk in chunks),
    )


def changed_share(before: Result, after: Result) -> float:
    """Of the entities that either side gives, or of plain tags, those on which the two differ."""
    if either := len(Spans.joined([before.entities, after.entities])):
        return float(1 - before.entities.holds(after.entities).sum() / either)
    old, new = (np.array(list(concatenated(*side.labels)), object) for side in (before, after))
    return float((old != new).sum() / max(len(old), 1))


def name_likeness(batch: Batch, found: Result) -> dict[str, float]:
    """From 0 to 1 for each type: how often it has a capital, against the type that has one most.

    Users seldom want to spend their time on a general model's dates and amounts.
    """
    lasts = batch.token_ranges(found.entities)[1] - 1
    has_capital = found.capitals[lasts] & ~batch.tokens.is_first[lasts]
    kinds, numbers = np.unique(found.entities.types, return_inverse=True)
    shares = (np.bincount(numbers, has_capital) + 0.5) / (np.bincount(numbers) + 1)
    return dict(zip(kinds.tolist(), (shares / shares.max(initial=0)).tolist(), strict=True))


def _count(batch: pa.Table) -> pa.Table:
    return pa.table({"count": [len(batch)]})


def _drawn(share: float, batch: pa.Table) -> pa.Table:
    if {"document_id", "sentence_index"} <= set(batch.column_names):
        runs = batch["sentence_index"].fill_null(0).to_numpy() // _RUN_SENTENCES
        hashes = hash_rows(
            np.column_stack([hash_strings(batch["document_id"].fill_null("")), runs])
        )
    else:
        hashes = Encoded.of(batch["tokens"]).sentence_hashes()
    return batch.filter((hashes & 0xFFFF_FFFF_FFFF) < share * 2.0**48)
