"""Commit a batch to three Delta tables as if they were one.

A batch first writes its deliveries to a write-ahead record. It counts as committed once
`sentences` has it. The other tables follow from the record, at once or after a restart.
"""

from collections.abc import Callable
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark._util.arrays import contiguous
from dat_spark.corpus.reading.audit import rejected_rows
from dat_spark.corpus.schema import with_columns
from dat_spark.errors import OutputError
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.stream.ledger import LEDGER_COLUMNS, Ledger
from dat_spark.spark.stream.state import Pending, State
from dat_spark.spark.versions import from_arrow, to_arrow

# Called with each committed batch and its sentences; again, if a kill may have cut it off.
Follower = Callable[[Pending, SparkDataset], None]

# Delta keeps statistics of a table's first columns only, and these find a batch's files.
_FIRST_COLUMNS = ["document_id", "sentence_index", "batch", "batch_id", "file", "delivery_id"]


class Tables:
    def __init__(self, spark: SparkSession, state: State, follower: Follower | None = None) -> None:
        self.spark, self.state, self._follower = spark, state, follower
        self.ledger = Ledger()

    def recover(self) -> None:
        """Read the ledger, and finish any batch that a killed job had committed."""
        if self._exists("files"):
            self.ledger.add(to_arrow(self._read("files").select(LEDGER_COLUMNS)).to_pylist())
        for batch in self.state.pending():
            if batch.number > self.ledger.last_batch and self._is_committed(batch):
                self._finish(batch)
        self._clear_outdated()

    def commit(self, id: str, sentences: DataFrame, deliveries: pa.Table, count: int) -> None:
        """`count` is the number of sentences."""
        number = self.ledger.last_batch + 1
        stamps = {"batch": number, "batch_id": id, "committed_at": datetime.now(UTC)}
        columns = stamps | {"batch_sentences": count}
        rows = {name: pa.repeat(value, len(deliveries)) for name, value in columns.items()}
        batch = Pending(id, with_columns(deliveries, **rows))
        self.state.write_ahead(batch)
        stamped = sentences.withColumns(
            {"batch": sql.lit(number).cast("long"), "batch_id": sql.lit(id)}
        )
        ordered = stamped.select(*dict.fromkeys([*_FIRST_COLUMNS, *stamped.columns]))
        # Delta takes each number once, so of two jobs with the same ledger only one gets through.
        self._write("sentences", ordered, batch)
        if not self._is_committed(batch):
            raise OutputError(
                f"{self.state.output}: batch {number} was written already, by another stream or "
                "before the table `files` was changed by hand"
            )
        self._finish(batch)
        self._clear_outdated()

    def _is_committed(self, batch: Pending) -> bool:
        if not batch.sentences:
            # It adds nothing to `sentences`, so only what it removes there can be missing.
            return not batch.replaced or self._lacks(batch.replaced)
        return self._exists("sentences") and not self._sentences_of(batch).isEmpty()

    def _lacks(self, deliveries: list[str]) -> bool:
        is_listed = sql.col("delivery_id").isin(deliveries)
        return not self._exists("sentences") or self._read("sentences").where(is_listed).isEmpty()

    def _finish(self, batch: Pending) -> None:
        deliveries = batch.deliveries
        owners = deliveries.take(pc.list_parent_indices(contiguous(deliveries["rejects"])))
        marks = {name: owners[name] for name in ("delivery_id", "batch", "committed_at")}
        rejected = with_columns(rejected_rows(deliveries), **marks)
        if rejected.num_rows or batch.replaced or not self._exists("rejected"):
            self._write("rejected", self._frame(rejected), batch)
        if self._follower is not None and batch.sentences:
            self._follower(batch, SparkDataset.of(self._sentences_of(batch)))
        files = deliveries.drop_columns(["rejects", "batch_sentences"])
        self._write("files", self._frame(files), batch)
        self.ledger.add(files.select(LEDGER_COLUMNS).to_pylist())
        self.state.clear(batch)

    def _clear_outdated(self) -> None:
        """Until its number is taken, a pending batch may be another job's work in hand."""
        for batch in self.state.pending():
            if batch.number <= self.ledger.last_batch:
                self.state.clear(batch)

    def _write(self, name: str, rows: DataFrame, batch: Pending) -> None:
        writer = rows.write.format("delta").mode("append")
        if name != "files" and (replaced := batch.replaced):
            # Ids of files are hexadecimal. Delta wants the new rows to meet the condition too.
            listed = ", ".join(f"'{id}'" for id in replaced)
            condition = f"delivery_id IN ({listed}) OR batch = {batch.number}"
            writer = writer.mode("overwrite").option("replaceWhere", condition)
        if name != "files":  # It is written last, and the ledger shows whether it has the batch.
            writer = writer.options(txnAppId=f"dat-spark-{self.state.id}", txnVersion=batch.number)
        writer.option("mergeSchema", True).save(self._path(name))

    def _frame(self, table: pa.Table) -> DataFrame:
        return from_arrow(self.spark, table).coalesce(1)

    def _sentences_of(self, batch: Pending) -> DataFrame:
        return self._read("sentences").where(sql.col("batch_id") == batch.id)

    def _read(self, name: str) -> DataFrame:
        return self.spark.read.format("delta").load(self._path(name))

    def _exists(self, name: str) -> bool:
        """A killed first write leaves a log folder with no commit in it."""
        log = self.state.output / name / "_delta_log"
        return (log / f"{0:020}.json").exists() or (log / "_last_checkpoint").exists()

    def _path(self, name: str) -> str:
        return spark_path(f"{self.state.output}/{name}")
