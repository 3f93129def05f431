"""Run a stream until it has drained its input, or is asked to stop."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from dat_spark._util.progress import report
from dat_spark.corpus.audit import record_counts, require_few_rejects
from dat_spark.errors import ConfigError
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.failures import errors_received
from dat_spark.spark.reading import spark_path
from dat_spark.spark.stream.ledger import DELIVERIES, DUPLICATE, SENTENCES, Ledger
from dat_spark.spark.stream.state import State
from dat_spark.spark.stream.tables import Follower, Tables

# Below this, a running stream has seen too little for its share of rejects to mean much.
_RECORDS_TO_JUDGE = 100
_ID = "delivery_id"
_SEEN = pa.schema(
    [(_ID, pa.string()), ("sentences", pa.int64()), ("delivery", pa.struct(DELIVERIES))]
)


class Input(Protocol):
    @property
    def name(self) -> str: ...

    def stream(self, spark: SparkSession, ledger: Ledger) -> DataFrame: ...

    def read(self, spark: SparkSession, batch: DataFrame, ledger: Ledger) -> SparkDataset:
        """What the ledger lacks of a batch, as `SENTENCES_OR_DELIVERIES`."""
        ...


@dataclass
class Stream:
    """`rewrite` adds the translation. It is called anew for each batch, so its model can change."""

    input: Input
    state: State
    checkpoint: str
    rewrite: Callable[[SparkDataset], SparkDataset]
    max_rejected_share: float
    follower: Follower | None = None
    totals: Counter[str] = field(default_factory=Counter)
    _stopping: threading.Event = field(default_factory=threading.Event)
    _in_batch: threading.Lock = field(default_factory=threading.Lock)
    _failure: Exception | None = None

    def stop(self) -> None:
        """End after the batch in hand. Safe in a signal handler."""
        self._stopping.set()

    def run(self, spark: SparkSession, once: bool, interval_seconds: float) -> None:
        """The caller holds the state's lock."""
        if not hasattr(spark, "_jsc"):
            raise ConfigError("a stream needs a Spark master, and can't run over Spark Connect")
        tables = Tables(spark, self.state, self.follower)
        tables.recover()
        self.totals.update(dict.fromkeys(["batches", "sentences", "duplicate_files"], 0))
        self.totals.update(record_counts(DELIVERIES.empty_table()))
        own = hashlib.sha256(f"{self.state.id} {self.input.name}".encode()).hexdigest()[:16]
        writer = self.input.stream(spark, tables.ledger).writeStream
        writer = writer.foreachBatch(lambda batch, _: self._guarded(spark, tables, batch))
        writer = writer.option("checkpointLocation", spark_path(f"{self.checkpoint}/{own}"))
        every = f"{round(1000 * interval_seconds)} milliseconds"
        writer = writer.trigger(availableNow=True) if once else writer.trigger(processingTime=every)
        report(f"Reading {self.input.name}")
        try:
            with errors_received():
                query = writer.start()
                while not self._stopping.is_set() and not query.awaitTermination(1):
                    pass
                with self._in_batch:
                    pass
                query.stop()
        except Exception as error:
            # A stop may reach the JVM first. What it cuts off, the next run does again.
            if not self._stopping.is_set():
                raise self._failure or error from None
        self._require_few_rejects()

    def _guarded(self, spark: SparkSession, tables: Tables, batch: DataFrame) -> None:
        with self._in_batch:
            if self._stopping.is_set():  # To return would tell Spark that the batch is done.
                raise InterruptedError
            try:
                with errors_received():
                    self._take(tables, self.input.read(spark, batch, tables.ledger))
            except Exception as error:
                self._failure = error
                raise

    def _take(self, tables: Tables, both: SparkDataset) -> None:
        with both.cached() as rows:
            seen = rows.map(_seen, _SEEN).collect()
            deliveries = pa.Table.from_struct_array(seen["delivery"].drop_null())
            if not deliveries.num_rows:
                return
            whole = deliveries[_ID].filter(pc.not_equal(deliveries["status"], DUPLICATE))
            count = pc.sum(seen.filter(pc.is_in(seen[_ID], whole))["sentences"]).as_py() or 0
            sentences = rows.map(partial(_sentences_of, whole.combine_chunks()), SENTENCES)
            tables.commit(self.rewrite(sentences).frame, deliveries, count)
        duplicates = deliveries.num_rows - len(whole)
        counts = record_counts(deliveries) | {"sentences": count, "duplicate_files": duplicates}
        self.totals.update(counts | {"batches": 1})
        number = tables.ledger.last_batch
        message = f"Batch {number}: {count:,} sentences, {counts['records_rejected']:,} rejects"
        report(message, number, **{f"batch_{name}": value for name, value in counts.items()})
        if self.totals["records_read"] >= _RECORDS_TO_JUDGE:
            self._require_few_rejects()

    def _require_few_rejects(self) -> None:
        require_few_rejects(self.totals, self.max_rejected_share, f"{self.state.output}/rejected")


def _seen(batch: pa.Table) -> pa.Table:
    """A batch is either one delivery's row, or some of its sentences."""
    first = batch.slice(0, 1)
    return pa.table([first[_ID], [batch.num_rows], first["delivery"]], schema=_SEEN)


def _sentences_of(deliveries: pa.Array, batch: pa.Table) -> pa.Table:
    return batch if pc.is_in(batch[_ID][0], deliveries).as_py() else batch.slice(0, 0)
