"""The folder `_stream` in a stream's output, on any store.

stream.json         the stream's id, and the version of this format
lock                the lease of the running job
pending/ID.parquet  the write-ahead record of each unfinished batch
tables/NAME         marks a table as the stream's own
topics/NAME.json    the id of the Kafka topic, to tell when it is deleted and made again
models/             the model as pooled up to the last batch
alerts/             crossed limits that no exit code has reported yet
"""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark import __version__
from dat_spark.errors import ModelError, OutputError
from dat_spark.io.lease import leased
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.delta import LOG, require_own_folder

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
