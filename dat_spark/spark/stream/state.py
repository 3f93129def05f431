"""The folder `_stream` in a stream's output, on any store.

stream.json         the stream's id, and the version of this format
lock                held by the running job, on a local or mounted folder
pending/ID.parquet  the write-ahead record of each unfinished batch
tables/NAME         marks `entities`, `names` and `documents` as the stream's own
topics/NAME.json    the id of the Kafka topic, to tell when it is deleted and made again
models/             the model as pooled up to the last batch
alerts/             crossed limits that no exit code has reported yet
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from dat_spark import __version__
from dat_spark._util.progress import report
from dat_spark.errors import ModelError, OutputError
from dat_spark.io.location import Location, PathLike

# Covers this folder and the columns of the tables. Each version only adds to the last.
FORMAT_VERSION = 3


@dataclass(frozen=True)
class Pending:
    """A batch's deliveries, which are stored before any table is written."""

    id: str
    deliveries: pa.Table

    @property
    def number(self) -> int:
        return int(self.deliveries["batch"][0].as_py())

    @property
    def sentences(self) -> int:
        return int(self.deliveries["batch_sentences"][0].as_py())

    @property
    def replaced(self) -> list[str]:
        return list(self.deliveries["replaces"].drop_null().to_pylist())


class State:
    def __init__(self, output: PathLike) -> None:
        self.output = Location.of(output)
        self.folder = self.output / "_stream"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Turn a second job away at once, where the store has locks."""
        if (self.output / "sentences").exists() and not (self.folder / "stream.json").exists():
            raise OutputError(f"{self.output} has a table `sentences` that no stream wrote")
        if self.output.uri.startswith("s3://"):
            report("S3 has no locks: make sure that no other job writes to this output")
        try:
            held = self._lock().acquire() if self.folder.is_local else nullcontext()
        except Timeout:
            raise OutputError(f"{self.output} is in use by another stream") from None
        except OSError as error:
            raise OutputError(f"{self.output}: can't write here: {error}") from error
        with held:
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
            file.write_bytes(json.dumps({"format_version": FORMAT_VERSION, "id": id}).encode())
        return id

    def require_kind(self, redacts: bool) -> None:
        """An output has one ledger, so each kind of stream would skip the files of the other."""
        if redacts and (self.output / "sentences").exists():
            raise OutputError(f"{self.output} holds text that is not redacted; name a new output")
        if not redacts and (self.folder / "tables" / "documents").exists():
            raise OutputError(f"{self.output} holds redacted text; give --redact, or a new output")

    def claim(self, table: str) -> None:
        """Mark a table as the stream's. An older output may hold the user's own of that name."""
        if not (mark := self.folder / "tables" / table).exists():
            if (self.output / table).exists():
                raise OutputError(f"{self.output / table} was not written by a stream; move it")
            mark.write_bytes(b"")

    def pending(self) -> list[Pending]:
        files = [entry.location for entry in (self.folder / "pending").children()]
        batches = [
            Pending(Path(file.name).stem, pq.ParquetFile(pa.BufferReader(file.read_bytes())).read())
            for file in files
            if file.name.endswith(".parquet")
        ]
        return sorted(batches, key=lambda batch: batch.number)

    def write_ahead(self, batch: Pending) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(batch.deliveries, sink)
        self._record_of(batch).write_bytes(bytes(sink.getvalue()))

    def clear(self, batch: Pending) -> None:
        self._record_of(batch).remove()

    def _record_of(self, batch: Pending) -> Location:
        return self.folder / "pending" / f"{batch.id}.parquet"

    def _lock(self) -> FileLock:
        Path(self.folder).mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock", timeout=0)
