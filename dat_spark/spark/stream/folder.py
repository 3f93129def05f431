"""A landing folder as the input of a stream. A file is known by its content, not by its name."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from dat_spark.corpus.files import File, current
from dat_spark.corpus.formats import look_at
from dat_spark.corpus.manifests import is_manifest, listed_files
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import Rejected, Tally, UnreadableError
from dat_spark.corpus.streams import open_stored
from dat_spark.errors import InputError
from dat_spark.spark.dataset import SparkDataset, parallelism_of
from dat_spark.spark.stream.landing import Landing
from dat_spark.spark.stream.landing_source import arriving_files
from dat_spark.spark.stream.ledger import (
    DUPLICATE,
    READ,
    RECORDS,
    SENTENCES_OR_DELIVERIES,
    UNREADABLE,
    Delivery,
    Ledger,
)

# `start` is the hash of as many bytes as the file had when it was last read.
_HASHES = pa.schema([("whole", pa.string()), ("start", pa.string())])
_TASKS_A_CORE = 4


@dataclass(frozen=True)
class Folder:
    landing: Landing

    @property
    def name(self) -> str:
        return self.landing.path

    def stream(self, spark: SparkSession, ledger: Ledger) -> DataFrame:
        self.landing.mark_taken(delivery.file for delivery in ledger.latest.values())
        return arriving_files(spark, self.landing)

    def read(self, spark: SparkSession, batch: DataFrame, ledger: Ledger) -> SparkDataset:
        files = [File(*row) for row in batch.collect()]
        earlier = {f.path: ledger.latest[f.path] for f in files if f.path in ledger.latest}
        files = [f for f in files if f.path not in earlier or earlier[f.path].file != f]
        sizes = [(f.path, earlier[f.path].file.size if f.path in earlier else 0) for f in files]
        tasks = _TASKS_A_CORE * parallelism_of(spark)
        hashing = partial(_hashes, sizes, tasks)
        hashes = SparkDataset.of_tasks(spark, min(tasks, len(files)), hashing, _HASHES).collect()

        deliveries, known = [], set[str]()
        for file, row in zip(files, hashes.to_pylist(), strict=True):
            delivery = _judged(file, row["whole"], row["start"], earlier.get(file.path))
            if delivery.id in ledger.ids or delivery.id in known:
                if delivery.status == UNREADABLE:
                    continue
                delivery = replace(delivery, status=DUPLICATE)
            deliveries.append(delivery)
            known.add(delivery.id)
        reading = partial(_rows, deliveries, tasks, self.landing.options)
        count = min(tasks, len(deliveries))
        return SparkDataset.of_tasks(spark, count, reading, SENTENCES_OR_DELIVERIES)


def _judged(file: File, whole: str | None, start: str | None, last: Delivery | None) -> Delivery:
    if whole is None:
        return Delivery(file, hashlib.sha256(file.path.encode()).hexdigest(), UNREADABLE)
    has_grown = last is not None and last.status == READ and last.id == start != whole
    return Delivery(file, whole, replaces=start if has_grown else None)


def _share_of(count: int, tasks: int, task: int) -> slice:
    tasks = min(tasks, count)
    return slice(count * task // tasks, count * (task + 1) // tasks)


def _hashes(files: list[tuple[str, int]], tasks: int, task: int) -> Iterator[pa.Table]:
    for path, remaining in files[_share_of(len(files), tasks, task)]:
        try:
            with open_stored(path) as stream:
                digest = hashlib.sha256()
                while chunk := stream.read(min(remaining, 1 << 20)):
                    digest.update(chunk)
                    remaining -= len(chunk)
                start = digest.hexdigest()
                while chunk := stream.read(1 << 20):
                    digest.update(chunk)
            yield pa.table([[digest.hexdigest()], [start]], schema=_HASHES)
        except UnreadableError:
            yield pa.table([[None], [None]], schema=_HASHES)


def _rows(
    deliveries: list[Delivery], tasks: int, options: ReadOptions, task: int
) -> Iterator[pa.Table]:
    for delivery in deliveries[_share_of(len(deliveries), tasks, task)]:
        file, tally = delivery.file, Tally()
        if is_manifest(file):
            tally.rejected += _faults_of_manifest(file, options)
        elif delivery.status != DUPLICATE:
            piece, _ = look_at(file, options)
            yield from map(delivery.marked, piece.batches(RECORDS, options, tally))
        # Without its row, the sentences of a file that changed meanwhile are left out.
        is_listed = not file.modified_ns
        if is_listed or current(file.path) == file:
            yield delivery.row(tally)


def _faults_of_manifest(file: File, options: ReadOptions) -> list[Rejected]:
    try:
        listed_files(file, options)
    except InputError as error:
        return [Rejected(None, str(error))]
    return []
