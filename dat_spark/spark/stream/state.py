"""The folder `_stream` in a stream's output: its identity, its lock and unfinished batches."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pyarrow import fs

from dat_spark import __version__
from dat_spark.corpus.files import exists, locate
from dat_spark.errors import ModelError, OutputError

# Covers this folder and the columns of the three tables.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Pending:
    """A batch's deliveries, set down before any table is written."""

    id: str
    deliveries: pa.Table

    @property
    def number(self) -> int:
        return int(self.deliveries["batch"][0].as_py())


class State:
    def __init__(self, output: str) -> None:
        self.output = output.rstrip("/")
        self._files, self._folder = locate(f"{self.output}/_stream")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Turn a second job away at once. Where there are no locks, its first commit fails."""
        is_local = isinstance(self._files, fs.LocalFileSystem)
        lock = FileLock(f"{self._folder}/lock", timeout=0) if is_local else None
        if exists(f"{self.output}/sentences") and not exists(f"{self.output}/_stream/stream.json"):
            raise OutputError(f"{self.output} has a table `sentences` that no stream wrote")
        try:
            self._files.create_dir(f"{self._folder}/pending")
            held = lock.acquire() if lock else nullcontext()
        except Timeout:
            raise OutputError(f"{self.output} is in use by another stream") from None
        except OSError as error:
            raise OutputError(f"{self.output}: can't write here: {error}") from error
        with held:
            yield

    @cached_property
    def id(self) -> str:
        """Made with the output, so that a checkpoint is never used for another."""
        path = f"{self._folder}/stream.json"
        if self._files.get_file_info(path).type == fs.FileType.NotFound:
            identity = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex}
            self._write(path, json.dumps(identity).encode())
        try:
            with self._files.open_input_file(path) as file:
                identity = json.loads(file.read())
            version, id = int(str(identity["format_version"])), str(identity["id"])
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{path} is damaged ({error})") from error
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{self.output} has format version {version}, newer than the {FORMAT_VERSION} "
                f"that dat_spark {__version__} writes; upgrade dat_spark"
            )
        return id

    def pending(self) -> list[Pending]:
        found = self._files.get_file_info(fs.FileSelector(f"{self._folder}/pending"))
        batches = [
            Pending(
                info.base_name.removesuffix(".parquet"),
                pq.read_table(info.path, filesystem=self._files),
            )
            for info in found
            if info.extension == "parquet"
        ]
        return sorted(batches, key=lambda batch: batch.number)

    def set_down(self, batch: Pending) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(batch.deliveries, sink)
        self._write(self._path(batch), sink.getvalue())

    def clear(self, batch: Pending) -> None:
        self._files.delete_file(self._path(batch))

    def _path(self, batch: Pending) -> str:
        return f"{self._folder}/pending/{batch.id}.parquet"

    def _write(self, path: str, content: bytes) -> None:
        with self._files.open_output_stream(f"{path}.tmp") as file:
            file.write(content)
        self._files.move(f"{path}.tmp", path)
