"""Commit a batch to several Delta tables as if they were one.

A batch first writes its deliveries to a write-ahead record. It counts as committed once
the main table has it: `sentences`, or `documents` in a stream that redacts. The other tables
follow from the record, at once or after a restart.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark._util.arrays import contiguous
from dat_spark.corpus.reading.audit import rejected_rows
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence.names.mentions import has_entities
from dat_spark.errors import OutputError
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.stream.derived import DERIVED
from dat_spark.spark.stream.ledger import Ledger
from dat_spark.spark.stream.state import Pending, State
from dat_spark.spark.upkeep import compact_table, is_table
from dat_spark.spark.versions import from_arrow

# Called with each committed batch and its sentences; again, if a kill may have cut it off.
Follower = Callable[[Pending, SparkDataset], None]

# Delta keeps statistics of a table's first columns only, and these find a batch's files.
_FIRST_COLUMNS = ["document_id", "sentence_index", "batch", "batch_id", "file", "delivery_id"]
# Every batch searches `files`, which would slow down with a file for each earlier batch.
_BATCHES_A_COMPACTION = 32


class Tables:
    def __init__(self, spark: SparkSession, state: State, main: str = "sentences") -> None:
        self.spark, self.state, self._main = spark, state, main
        self.followers: list[Follower] = []
        self.ledger = Ledger(lambda: self._read("files") if self._exists("files") else None)

    def recover(self) -> None:
        """Finish any batch that a killed job had committed, and make any missing table."""
        self.ledger.refresh()
        if self.ledger.last_batch and not all(map(self._exists, DERIVED)):
            self._derive_all(self.ledger.last_batch)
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
        first = [name for name in _FIRST_COLUMNS if name in stamped.columns]
        ordered = stamped.select(*dict.fromkeys([*first, *stamped.columns]))
        # Delta takes each number once, so of two jobs with the same ledger only one gets through.
        self._write(self._main, ordered, number, batch.replaced)
        if not self._is_committed(batch):
            raise OutputError(
                f"{self.state.output}: batch {number} was written already, by another stream or "
                "before the table `files` was changed by hand"
            )
        self._finish(batch)
        self._clear_outdated()

    def rows_of(self, name: str, batches: range) -> DataFrame:
        return self._read(name).where(sql.col("batch").between(batches[0], batches[-1]))

    def _is_committed(self, batch: Pending) -> bool:
        if not batch.sentences:
            # It adds no rows, so only what it removes there can be missing.
            return not batch.replaced or self._lacks(batch.replaced)
        return self._exists(self._main) and not self._sentences_of(batch).isEmpty()

    def _lacks(self, deliveries: list[str]) -> bool:
        is_listed = sql.col("delivery_id").isin(deliveries)
        return not self._exists(self._main) or self._read(self._main).where(is_listed).isEmpty()

    def _finish(self, batch: Pending) -> None:
        deliveries = batch.deliveries
        owners = deliveries.take(pc.list_parent_indices(contiguous(deliveries["rejects"])))
        marks = {name: owners[name] for name in ("delivery_id", "batch", "committed_at")}
        rejected = with_columns(rejected_rows(deliveries), **marks)
        if rejected.num_rows or batch.replaced or not self._exists("rejected"):
            self._write("rejected", self._frame(rejected), batch.number, batch.replaced)
        if batch.sentences or batch.replaced:
            sentences = SparkDataset.of(self._sentences_of(batch))
            made = self._derive_all(batch.number)
            for name in sorted(DERIVED.keys() - made) if has_entities(sentences.schema) else ():
                self._write(name, DERIVED[name](sentences).frame, batch.number, batch.replaced)
            for follower in self.followers if batch.sentences else ():
                follower(batch, sentences)
        files = deliveries.drop_columns(["rejects", "batch_sentences"])
        self._write("files", self._frame(files), batch.number)
        self.ledger.last_batch = batch.number
        self.state.clear(batch)
        if batch.number % _BATCHES_A_COMPACTION == 0:
            compact_table(self.spark, self.state.output / "files")

    def _derive_all(self, number: int) -> list[str]:
        """Make each missing derived table, from every batch up to this. Returns their names."""
        lacking = [name for name in DERIVED if not self._exists(name)]
        if not lacking or not self._exists(self._main):
            return []
        sentences = SparkDataset.of(self.rows_of(self._main, range(number + 1)))
        for name in lacking if has_entities(sentences.schema) else ():
            self._write(name, DERIVED[name](sentences).frame, number)
        return lacking

    def _clear_outdated(self) -> None:
        """Until its number is taken, a pending batch may be another job's work in hand."""
        for batch in self.state.pending():
            if batch.number <= self.ledger.last_batch:
                self.state.clear(batch)

    def _write(self, name: str, rows: DataFrame, number: int, replaced: Sequence[str] = ()) -> None:
        if name in DERIVED or name == "documents":
            self.state.claim(name)
        writer = rows.write.format("delta").mode("append")
        if replaced:
            # Ids of files are hexadecimal. Delta wants the new rows to meet the condition too.
            listed = ", ".join(f"'{id}'" for id in replaced)
            condition = f"delivery_id IN ({listed}) OR batch = {number}"
            writer = writer.mode("overwrite").option("replaceWhere", condition)
        if name != "files":  # It is written last, and the ledger shows whether it has the batch.
            writer = writer.options(txnAppId=f"dat-spark-{self.state.id}", txnVersion=number)
        writer.option("mergeSchema", True).save(self._path(name))

    def _frame(self, table: pa.Table) -> DataFrame:
        return from_arrow(self.spark, table).coalesce(1)

    def _sentences_of(self, batch: Pending) -> DataFrame:
        # The number lets Delta skip compacted files, whose random ids span every value.
        is_its = (sql.col("batch") == batch.number) & (sql.col("batch_id") == batch.id)
        return self._read(self._main).where(is_its)

    def _read(self, name: str) -> DataFrame:
        return self.spark.read.format("delta").load(self._path(name))

    def _exists(self, name: str) -> bool:
        return is_table(self.state.output / name)

    def _path(self, name: str) -> str:
        return spark_path(f"{self.state.output}/{name}")
