"""Commit a batch to several Delta tables as if they were one.

A batch first writes its deliveries to a write-ahead record. It counts as committed once
the main table has it: `sentences`, or `documents` in a stream that redacts. The other tables
follow from the record and the main table, at once or after a restart.

The stream's own state is the folder `_stream` in its output, on any store:

stream.json         the stream's id, and the version of this format
lock                the lease of the running job
pending/ID.parquet  the write-ahead record of each unfinished batch
tables/NAME         marks a table as the stream's own
topics/NAME.json    the id of the Kafka topic, to tell when it is deleted and made again
models/             the model with what it has learned up to the last batch
periods/N.json      counts and figures of the latest periods, with which a batch is compared
alerts/             findings and crossed limits that no exit code has reported yet
"""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark import __version__
from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.annotating import entity_rows
from dat_spark.corpus.reading.records import rejected_rows
from dat_spark.corpus.schema import input_name, with_columns
from dat_spark.divergence.names.counting import count_names
from dat_spark.divergence.names.mentions import has_entities
from dat_spark.errors import ModelError, OutputError
from dat_spark.io.lease import leased
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.stream.ledger import REPEATED, Ledger
from dat_spark.spark.versions import from_arrow
from dat_spark.spark.writing import LOG, compact_table, is_table, require_own_folder

# Delta keeps statistics of a table's first columns only, and these find a batch's files.
_FIRST_COLUMNS = ["document_id", "sentence_index", "batch", "batch_id", "file", "delivery_id"]
# Every batch searches `files`, which would slow down with a file for each earlier batch.
_BATCHES_A_COMPACTION = 32
_NOT_IN_FILES = ("rejects", "batch_sentences", "empty")

# Covers this folder and the columns of the tables.
FORMAT_VERSION = 4


class Pending:
    """A batch's deliveries, which are stored before any table is written."""

    def __init__(self, deliveries: pa.Table) -> None:
        self.deliveries = deliveries
        self.id: str = deliveries["batch_id"][0].as_py()
        self.number: int = deliveries["batch"][0].as_py()
        # How many rows it adds to the main table, and the deliveries whose rows it removes.
        self.sentences: int = deliveries["batch_sentences"][0].as_py()
        self.replaced: list[str] = deliveries["replaces"].drop_null().to_pylist()


class State:
    def __init__(self, output: PathLike) -> None:
        self.output = Location.of(output)
        self.folder = self.output / "_stream"
        self._confirm_lease: Callable[[], None] | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the output's lease. A second job is turned away."""
        with leased(self.output, wait=False, name="_stream/lock") as self._confirm_lease:
            yield

    @cached_property
    def id(self) -> str:
        """Made with the output, so that a checkpoint is never used for another."""
        file = self.folder / "stream.json"
        try:
            identity = json.loads(file.read_bytes())
            version, id = int(str(identity["format_version"])), str(identity["id"])
        except FileNotFoundError:
            version, id = 0, uuid.uuid4().hex
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{file} is damaged ({error})") from error
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{self.output} has format version {version}, newer than the {FORMAT_VERSION} "
                f"that dat_spark {__version__} writes; upgrade dat_spark"
            )
        if version < FORMAT_VERSION:
            self._upgrade(version)
            file.write_bytes(json.dumps({"format_version": FORMAT_VERSION, "id": id}).encode())
        return id

    def _upgrade(self, version: int) -> None:
        """Before version 4, these tables had no mark.

        Nothing else needs converting. Delta adds the newer columns as they are written, and
        `Tables.recover` builds any table that is missing.
        """
        for table in ("sentences", "files", "rejected"):
            if version and (self.output / table / LOG).exists():
                self._mark(table).write_bytes(b"")

    def require_kind(self, redacts: bool) -> None:
        """An output has one ledger, so each kind of stream would skip the files of the other."""
        if (self.output / "sentences").exists() and not (self.folder / "stream.json").exists():
            raise OutputError(f"{self.output} has a table `sentences` that no stream wrote")
        if redacts and (self.output / "sentences").exists():
            raise OutputError(f"{self.output} holds text that is not redacted; name a new output")
        if not redacts and self._mark("documents").exists():
            raise OutputError(f"{self.output} holds redacted text; give --redact, or a new output")

    def claim(self, table: str) -> None:
        """Before each write: the lease is still this job's, and the table is not the user's."""
        assert self._confirm_lease is not None
        self._confirm_lease()
        if not self._mark(table).exists():
            if (self.output / table).is_file() or (self.output / table).children():
                raise OutputError(f"{self.output / table} was not written by a stream; move it")
            self._mark(table).write_bytes(b"")
        require_own_folder(self.output / table)

    def pending(self) -> list[Pending]:
        files = [entry.location for entry in (self.folder / "pending").children()]
        contents = [file.read_bytes() for file in files if file.name.endswith(".parquet")]
        batches = [Pending(pq.ParquetFile(pa.BufferReader(each)).read()) for each in contents]
        return sorted(batches, key=lambda batch: batch.number)

    def write_ahead(self, batch: Pending) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(batch.deliveries, sink)
        (self.folder / "pending" / f"{batch.id}.parquet").write_bytes(bytes(sink.getvalue()))

    def clear_up_to(self, number: int) -> None:
        """A later batch's record stays, since a job that has stalled may yet commit it."""
        for batch in self.pending():
            if batch.number <= number:
                (self.folder / "pending" / f"{batch.id}.parquet").remove()

    def _mark(self, table: str) -> Location:
        return self.folder / "tables" / table


# Called with each committed batch and any new sentences; again, if a kill may have cut it off.
Follower = Callable[[Pending, SparkDataset | None], None]


def _entities(sentences: SparkDataset) -> SparkDataset:
    return sentences.map(_entity_rows, _entity_rows(sentences.schema.empty_table()).schema)


def _entity_rows(sentences: pa.Table) -> pa.Table:
    """Delta ignores case, so a folder named `Label=x` must not give a second `label`."""
    rows, names = entity_rows(sentences), list[str]()
    for name in rows.column_names:
        is_taken = name.lower() in map(str.lower, names)
        names.append(input_name(name, names + rows.column_names) if is_taken else name)
    return rows.rename_columns(names)


# The tables that follow from tagged sentences. Each has the columns by which a batch's rows are
# found and a grown file's are replaced.
_DERIVED: dict[str, Callable[[SparkDataset], SparkDataset]] = {
    "entities": _entities,
    "names": partial(count_names, by=("batch", "delivery_id")),
}


class Tables:
    """`main` is the name of the table that has the batch's own rows."""

    def __init__(self, spark: SparkSession, state: State, main: str = "sentences") -> None:
        self.spark, self.state, self.main = spark, state, main
        self.followers: list[Follower] = []
        self.ledger = Ledger(partial(self.read, "files"))

    def recover(self) -> None:
        """Finish any batch that a killed job had committed, and make any missing table."""
        self.ledger.refresh()
        for name in _DERIVED:
            if self.ledger.last_batch and not self._exists(name):
                self._derive(name, self.ledger.last_batch)
        for batch in self.state.pending():
            if batch.number > self.ledger.last_batch and self._is_committed(batch):
                self._finish(batch)

    def commit(self, id: str, rows: DataFrame, deliveries: pa.Table, count: int) -> None:
        """`count` is the number of rows."""
        number = self.ledger.last_batch + 1
        stamps = {"batch": number, "batch_id": id, "committed_at": datetime.now(UTC)}
        stamps["batch_sentences"] = count
        columns = {name: pa.repeat(value, len(deliveries)) for name, value in stamps.items()}
        self.state.write_ahead(batch := Pending(with_columns(deliveries, **columns)))
        rows = rows.withColumns({"batch": sql.lit(number).cast("long"), "batch_id": sql.lit(id)})
        first = [name for name in _FIRST_COLUMNS if name in rows.columns]
        ordered = rows.select(*dict.fromkeys([*first, *rows.columns]))
        # Delta takes each number once, so of two jobs with the same ledger only one gets through.
        self._write(self.main, ordered, number, batch.replaced)
        if not self._is_committed(batch):
            raise OutputError(
                f"{self.state.output}: batch {number} was written already, by another stream or "
                "before the table `files` was changed by hand"
            )
        self._finish(batch)

    def read(self, name: str) -> DataFrame | None:
        return self._read(name) if self._exists(name) else None

    def rows_of(self, name: str, batches: range) -> DataFrame:
        return self._read(name).where(sql.col("batch").between(batches[0], batches[-1]))

    def new_rows_of(self, batches: range) -> SparkDataset | None:
        """The sentences that these batches were the first to have."""
        if not (batches and self._exists(self.main)):
            return None
        rows = self.rows_of(self.main, batches)
        is_new = f"{REPEATED} IS NOT TRUE" if REPEATED in rows.columns else "TRUE"
        return SparkDataset.of(rows.where(is_new))

    def _is_committed(self, batch: Pending) -> bool:
        if (rows := self.read(self.main)) is None:
            return not batch.sentences
        if batch.sentences:
            return not self._rows_of(batch).isEmpty()
        # It adds no rows, so only what it removes there can be missing.
        return rows.where(sql.col("delivery_id").isin(batch.replaced)).isEmpty()

    def _finish(self, batch: Pending) -> None:
        deliveries = batch.deliveries
        owners = deliveries.take(pc.list_parent_indices(contiguous(deliveries["rejects"])))
        marks = {name: owners[name] for name in ("delivery_id", "batch", "committed_at")}
        rejected = with_columns(rejected_rows(deliveries), **marks)
        if rejected.num_rows or batch.replaced or not self._exists("rejected"):
            self._write("rejected", self._frame(rejected), batch.number, batch.replaced)
        if batch.sentences or batch.replaced:
            for name in _DERIVED:
                self._derive(name, batch.number, batch.replaced)
        new = self._new_rows_of(batch) if batch.sentences and self.followers else None
        for follower in self.followers:
            follower(batch, None if new is None else SparkDataset.of(new))
        files = deliveries.select([n for n in deliveries.column_names if n not in _NOT_IN_FILES])
        self._write("files", self._frame(files), batch.number)
        self.ledger.last_batch = batch.number
        self.state.clear_up_to(batch.number)
        if batch.number % _BATCHES_A_COMPACTION == 0:
            compact_table(self.spark, self.state.output / "files")

    def _derive(self, name: str, number: int, replaced: Sequence[str] = ()) -> None:
        """Add a batch to a derived table. One that is missing is made from all batches so far."""
        if not self._exists(self.main):
            return
        first, replaced = (number, replaced) if self._exists(name) else (0, ())
        rows = SparkDataset.of(self.rows_of(self.main, range(first, number + 1)).drop(REPEATED))
        if has_entities(rows.schema):
            self._write(name, _DERIVED[name](rows).frame, number, replaced)

    def _write(self, name: str, rows: DataFrame, number: int, replaced: Sequence[str] = ()) -> None:
        self.state.claim(name)
        writer = rows.write.format("delta").mode("append")
        if replaced:
            # Ids of files are hexadecimal. Delta wants the new rows to meet the condition too.
            listed = ", ".join(f"'{id}'" for id in replaced)
            condition = f"delivery_id IN ({listed}) OR batch = {number}"
            writer = writer.mode("overwrite").option("replaceWhere", condition)
        if name != "files":  # It is written last, and the ledger shows whether it has the batch.
            writer = writer.options(txnAppId=f"dat-spark-{self.state.id}", txnVersion=number)
        writer.option("mergeSchema", True).save(spark_path(self.state.output / name))

    def _frame(self, table: pa.Table) -> DataFrame:
        return from_arrow(self.spark, table).coalesce(1)

    def _rows_of(self, batch: Pending) -> DataFrame:
        # The number lets Delta skip compacted files, whose random ids span every value.
        is_its = (sql.col("batch") == batch.number) & (sql.col("batch_id") == batch.id)
        return self._read(self.main).where(is_its)

    def _new_rows_of(self, batch: Pending) -> DataFrame | None:
        """Without those that a grown file had before. None if that leaves nothing."""
        if REPEATED not in (rows := self._rows_of(batch)).columns:
            return rows
        new = rows.where(f"{REPEATED} IS NOT TRUE").drop(REPEATED)
        return None if new.isEmpty() else new

    def _read(self, name: str) -> DataFrame:
        return self.spark.read.format("delta").load(spark_path(self.state.output / name))

    def _exists(self, name: str) -> bool:
        return is_table(self.state.output / name)
