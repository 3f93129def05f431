"""Take batches from an input until it is drained, or the stream is asked to stop."""

import hashlib
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.progress import report
from dat_spark.corpus.reading.records import record_counts, require_few_rejects
from dat_spark.errors import DatSparkError, SetupError, StorageError, warn
from dat_spark.io.location import Location
from dat_spark.spark.dataset import SparkDataset, persisted
from dat_spark.spark.stages import errors_received
from dat_spark.spark.stream.ledger import (
    DELIVERIES,
    FAILED,
    REPEATED,
    Excerpt,
    Status,
    without_repeats,
)
from dat_spark.spark.stream.tables import Tables

# Before so many records, a running stream's share of rejects says little.
_RECORDS_TO_JUDGE = 100
_ID = "delivery_id"
_SEEN = pa.schema(
    [(_ID, pa.string()), ("sentences", pa.int64()), ("delivery", pa.struct(DELIVERIES))]
)


class Annotator(Protocol):
    """Adds the translation, and perhaps the frozen model's labels."""

    def prepare(self, batch_id: str, unseen: SparkDataset, tables: Tables) -> None:
        """Choose a batch's model. `unseen` are those of its sentences that no earlier batch had."""

    def __call__(self, sentences: SparkDataset) -> SparkDataset: ...


@dataclass
class Stream:
    """Its caller holds the output's lease. It ends after the batch in hand once `stop` is set."""

    tables: Tables
    annotator: Annotator
    checkpoint: Location
    once: bool
    interval_seconds: float
    max_rejected_share: float
    stop: threading.Event

    def __post_init__(self) -> None:
        self.spark, self.ledger = self.tables.spark, self.tables.ledger
        zeros = dict.fromkeys(["batches", "sentences", "duplicate_files", "failed_files"], 0)
        self.totals = Counter(zeros | record_counts(DELIVERIES.empty_table()))
        self._deliveries_with_rejects = 0
        self._unavailable: dict[str, str] = {}

    def checkpoint_of(self, name: str) -> Location:
        key = f"{self.tables.state.id} {name}"
        return self.checkpoint / hashlib.sha256(key.encode()).hexdigest()[:16]

    def run(self, name: str, feed: Callable[["Stream"], None]) -> None:
        """`feed` calls `take` with each batch of the input `name`, up to its end or to a stop."""
        # A file may change between two passes, so a batch must be read exactly once.
        with persisted(self.spark.range(0)) as is_kept:
            if not is_kept:
                raise SetupError("a stream needs `persist`, which serverless Spark refuses")
        # It tells whoever clears checkpoints away whose this one is.
        owner = f"{name} into {self.tables.state.output}\n"
        with suppress(SetupError):  # It may be on a store that only Spark can reach.
            (self.checkpoint_of(name) / "owner.txt").write_bytes(owner.encode())
        report(f"Reading {name}")
        try:
            with errors_received():
                self.tables.recover()
                feed(self)
        except Exception:
            # A stop may reach the JVM first. What it cuts off, the next run does again.
            if not self.stop.is_set():
                raise
        self._require_few_rejects()

    def require_available(self) -> None:
        """Fail, so that a scheduler runs the job again, if the store has withheld a file."""
        if self._unavailable:
            raise StorageError(
                f"the store failed for {len(self._unavailable):,} files, which the next run tries "
                f"again; all others are committed. {next(iter(self._unavailable.values()))}"
            )

    def take(self, rows: SparkDataset, known: Excerpt) -> list[str]:
        """Commit rows of `with_deliveries` as one batch. Returns the files that failed.

        `known` is what the ledger has of those files.
        """
        with errors_received(), rows.cached() as cached:
            seen = cached.map(_seen, _SEEN).collect()
            deliveries = pa.Table.from_struct_array(seen["delivery"].drop_null().combine_chunks())
            failed = self._note_failures(deliveries)
            # A file that fails again is listed already.
            listed = pa.array(known.failed.intersection(failed), pa.string())
            deliveries = deliveries.filter(~pc.field("file").isin(listed))
            if not deliveries.num_rows:
                return failed
            read = deliveries.filter(pc.field("status") == Status.READ)
            count = pc.sum(seen.filter(pc.is_in(seen[_ID], read[_ID]))["sentences"]).as_py() or 0
            sentences = _sentences(cached, frozenset(read[_ID].to_pylist()))
            changed = read.filter(pc.field("file").isin(pa.array(known.latest, pa.string())))
            self._commit(sentences, deliveries, count, changed)
        self._count(deliveries, count)
        return failed

    def _commit(
        self, sentences: SparkDataset, deliveries: pa.Table, count: int, changed: pa.Table
    ) -> None:
        """`changed` are the deliveries under a name that had other content before."""
        id, stored = uuid.uuid4().hex, self.tables.read(self.tables.main)
        if stored is None or not changed.num_rows:
            self.annotator.prepare(id, sentences, self.tables)
            self.tables.commit(id, self.annotator(sentences).frame, deliveries, count)
            return
        parts = self.ledger.parts_played(changed.select(["file", _ID, "replaces"]))
        unseen = without_repeats(sentences.frame, stored, parts).where(f"{REPEATED} IS NOT TRUE")
        self.annotator.prepare(id, SparkDataset.of(unseen.drop(REPEATED)), self.tables)
        # A redacted row can be compared only with another, so repeats are dropped after tagging.
        with persisted(annotated := self.annotator(sentences).frame):
            rows = without_repeats(annotated, stored, parts)
            self.totals["repeated_rows"] += annotated.count() - (count := rows.count())
            self.tables.commit(id, rows, deliveries, count)

    def fault_in(self, rows: SparkDataset) -> DatSparkError | None:
        """Read and annotate rows of `with_deliveries` without writing them, to see what fails."""
        try:
            annotated = self.annotator(_sentences(rows))
            annotated.map(lambda batch: batch[:0], pa.schema([annotated.schema[0]])).collect()
        except Exception as error:
            return DatSparkError.of(error)
        return None

    def _note_failures(self, deliveries: pa.Table) -> list[str]:
        for file in deliveries["file"].to_pylist():
            self._unavailable.pop(file, None)
        failed = deliveries.filter(pc.field("status").isin(FAILED)).to_pylist()
        for row in failed:
            warn(f"{row['file']} is left for a later try: {row['rejects'][0]['reason']}")
            if row["status"] == Status.UNAVAILABLE:
                self._unavailable[row["file"]] = row["rejects"][0]["reason"]
        self.totals["failed_files"] += len(failed)
        return [row["file"] for row in failed]

    def _count(self, deliveries: pa.Table, sentences: int) -> None:
        judged = deliveries.filter(pc.field("status") != Status.UNAVAILABLE)  # That is no bad data.
        duplicates = len(judged.filter(pc.field("status") == Status.DUPLICATE))
        counts = record_counts(judged) | {"sentences": sentences, "duplicate_files": duplicates}
        self.totals.update(counts | {"batches": 1})
        number = self.ledger.last_batch
        message = f"Batch {number}: {sentences:,} sentences, {counts['records_rejected']:,} rejects"
        report(message, number, **{f"batch_{name}": value for name, value in counts.items()})
        # One file, however bad, does not end the run before the others are in.
        self._deliveries_with_rejects += len(judged.filter(pc.field("rejected") > 0))
        if self.totals["records_read"] >= _RECORDS_TO_JUDGE and self._deliveries_with_rejects > 1:
            self._require_few_rejects()

    def _require_few_rejects(self) -> None:
        listed_in = str(self.tables.state.output / "rejected")
        require_few_rejects(self.totals, self.max_rejected_share, listed_in)


def _seen(batch: pa.Table) -> pa.Table:
    """A batch is either one delivery's row, or some of its sentences."""
    first = batch.slice(0, 1)
    return pa.table([first[_ID], [batch.num_rows], first["delivery"]], schema=_SEEN)


def _sentences(rows: SparkDataset, deliveries: frozenset[str] | None = None) -> SparkDataset:
    """The sentences among rows of `with_deliveries`; with `deliveries`, only theirs."""

    def if_wanted(batch: pa.Table) -> pa.Table:
        id = batch[_ID][0].as_py()
        return batch if id and (deliveries is None or id in deliveries) else batch[:0]

    return rows.map(if_wanted, rows.schema.remove(rows.schema.get_field_index("delivery")))
