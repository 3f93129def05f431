"""The user's cache folder, which keeps what is costly to make of one model."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from zipfile import BadZipFile

import pooch
from filelock import FileLock

from dat_spark.errors import SetupError
from dat_spark.frozen.onnx_graph import Graph

Value = TypeVar("Value")

# Part of each folder's name. Raise it when an export would differ.
_VERSION = 3
# A copied or restored cache may be cut short.
_UNREADABLE = (OSError, ValueError, KeyError, BadZipFile)


class Cache:
    def __init__(self, name: str, revision: str) -> None:
        key = hashlib.sha256(f"{_VERSION} {name} {revision}".encode()).hexdigest()[:24]
        self.folder = Path(pooch.os_cache("dat_spark"), "onnx", key)

    def graph(self, name: str, make: Callable[[], Graph]) -> Graph:
        return self._kept(self.folder / f"{name}.npz", make, Graph.read, Graph.write)

    def value(self, name: str, make: Callable[[], Any]) -> Any:
        """One that JSON can hold."""
        return self._kept(self.folder / f"{name}.json", make, _read_json, _write_json)

    def _kept(
        self,
        file: Path,
        make: Callable[[], Value],
        read: Callable[[Path], Value],
        write: Callable[[Value, BinaryIO], None],
    ) -> Value:
        """Two jobs may write at once, and neither must see half a file."""
        with suppress(*_UNREADABLE):
            return read(file)
        # The draft has one name, so the next job replaces what a killed one left.
        draft = file.with_suffix(".draft")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                value = make()
                try:
                    with draft.open("wb") as stream:
                        write(value, stream)
                    draft.replace(file)
                finally:
                    draft.unlink(missing_ok=True)
        except OSError as error:
            raise SetupError(
                f"the cache of ONNX models, {self.folder}, can't be written ({error.strerror}); "
                "set XDG_CACHE_HOME to a folder with room"
            ) from error
        return value


def _read_json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _write_json(value: Any, stream: BinaryIO) -> None:
    stream.write(json.dumps(value).encode())
