"""A file or folder on any file system: a local path, or a URI that fsspec has a driver for."""

import glob
import io
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from uuid import uuid4

from dat_spark.errors import OutputError
from dat_spark.io.stores import RetriedFile, copy_file, file_system, replace_file, retried

PathLike = str | os.PathLike[str]
Result = TypeVar("Result")

_URI = re.compile(r"([A-Za-z][\w+.-]*)://(.*)", re.S)
# Hadoop writes a URI that names no host with one slash, as in `hdfs:/data`.
_ONE_SLASH = re.compile(r"([A-Za-z][\w+.-]+):/(?!/)(.*)", re.S)
_SAME_SCHEME = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}
# These always name a bucket, so one slash is what `pathlib` has left of two.
_BUCKET_SCHEMES = ("s3", "gs", "abfs", "abfss", "az")
# These show a file while it is being written, and can rename. An object appears whole.
_RENAMING_SCHEMES = ("hdfs:", "webhdfs:", "sftp:", "dbfs:")
_LOCAL_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 1 << 18, 8 << 20
_TIME_KEYS = ("LastModified", "mtime", "last_modified", "created")
_TABLE_PREFIX = "table:"
_LAST_OPENED = ContextVar[tuple["Location", BinaryIO] | None]("last_opened", default=None)


@dataclass(frozen=True, order=True)
class Entry:
    location: "Location"
    is_folder: bool
    size: int
    modified_ns: int


@dataclass(frozen=True, order=True)
class Location:
    """Only a name, so it can be sent to a worker. `uri` is an absolute path if it is local.

    A missing file raises `FileNotFoundError` everywhere. A store's other faults are retried, and
    then raise `StorageError`.
    """

    uri: str

    @classmethod
    def of(cls, path: PathLike) -> "Location":
        text = os.fspath(path)
        if match := _URI.fullmatch(text) or _ONE_SLASH.fullmatch(text):
            scheme, text = _SAME_SCHEME.get(match[1].lower(), match[1].lower()), match[2]
            if scheme == "dbfs" or (match.re is _ONE_SLASH and scheme not in _BUCKET_SCHEMES):
                text = f"/{text.lstrip('/')}"
            if scheme != "file":
                return cls(f"{scheme}://{text.rstrip('/')}")
        return cls(os.path.normpath(Path(text).expanduser().absolute()))

    def __fspath__(self) -> str:
        return self.uri

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"/{name}" if self.uri == "/" else f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        return not _URI.match(self.uri)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.uri.rpartition("/")[0] or "/")

    def resolved(self) -> "Location":
        """Without symbolic links, so that two names of one place are equal."""
        return Location(os.path.realpath(self.uri)) if self.is_local else self

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this place or lies below it, going by their names."""
        return f"{other.uri}/".startswith(f"{self.uri.removesuffix('/')}/")

    def overlaps(self, other: "Location") -> bool:
        return self.holds(other) or other.holds(self)

    def entry(self) -> Entry | None:
        """What is here now, if anything."""
        try:
            if self.is_local:
                found = Path(self.uri).stat()
                return Entry(self, stat.S_ISDIR(found.st_mode), found.st_size, found.st_mtime_ns)
            return self._ask(lambda store, path: self._remote_entry(path, store.info(path)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self.entry() is not None

    def is_file(self) -> bool:
        return (entry := self.entry()) is not None and not entry.is_folder

    def is_folder(self) -> bool:
        return (entry := self.entry()) is not None and entry.is_folder

    def children(self) -> list[Entry]:
        """The files and folders directly inside, by name. A file or a missing folder has none."""
        try:
            if self.is_local:
                found = (self / child.name for child in Path(self.uri).iterdir())
                return sorted(filter(None, (c.entry() or c._dangling_link() for c in found)))
            return self._listed(lambda store, path: store.ls(path, detail=True))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def walk(self) -> list[Entry]:
        """The files at any depth, hidden ones included, by path."""
        if self.is_local:
            return sorted(self._local_files(frozenset()))
        found = self._listed(lambda store, path: store.find(path, detail=True).values())
        return [entry for entry in found if not entry.is_folder]

    def glob(self, pattern: str) -> list[Entry]:
        """What a relative pattern such as `*/manifest.json` matches below this folder."""
        return self._listed(
            lambda store, path: store.glob(f"{glob.escape(path)}/{pattern}", detail=True).values()
        )

    def open(self) -> io.BufferedReader:
        """A seekable stream to read, with a buffer that is large enough to tell a format from."""
        raw: Any = io.FileIO(self.uri) if self.is_local else RetriedFile(self.uri)
        buffer_size = _LOCAL_BUFFER_BYTES if self.is_local else _REMOTE_BUFFER_BYTES
        stream = io.BufferedReader(raw, buffer_size)
        _LAST_OPENED.set((self, stream))
        return stream

    def read_bytes(self) -> bytes:
        if self.is_local:
            return Path(self.uri).read_bytes()
        return bytes(self._ask(lambda store, path: store.cat_file(path)))

    def write_bytes(self, content: bytes) -> None:
        """Make or replace this file in one step, and make its folder if need be."""
        self._write(lambda store, path: store.pipe_file(path, content))

    def upload(self, file: Path) -> None:
        """Like `write_bytes`, with the content of a local file."""
        self._write(lambda store, path: store.put_file(str(file), path))

    def copy_to(self, other: "Location") -> None:
        """Copy this file within its store, without fetching it where the store can do that."""
        other._write(lambda store, path: copy_file(store, file_system(self.uri)[1], path))

    def remove(self) -> None:
        """Delete this file, or this folder with all below it. Nothing there is no error."""
        with suppress(FileNotFoundError):
            if not self.is_folder():
                self._ask(lambda store, path: store.rm_file(path))
            elif self.is_local:
                shutil.rmtree(self.uri)
            else:
                for entry in self.walk():
                    with suppress(FileNotFoundError):
                        entry.location._ask(lambda store, path: store.rm_file(path))
                if self.exists():  # Only some stores keep an empty folder.
                    self._ask(lambda store, path: store.rm(path, recursive=True))

    def _write(self, write: Callable[[Any, str], object]) -> None:
        if not self.is_local and not self.uri.startswith(_RENAMING_SCHEMES):
            self._ask(write)
            return
        self.parent._ask(lambda store, path: store.makedirs(path, exist_ok=True))
        draft = self.parent / f".{uuid4().hex}.tmp"
        try:
            draft._ask(write)
            draft._ask(lambda store, path: replace_file(store, path, file_system(self.uri)[1]))
        except (OSError, KeyboardInterrupt):
            draft.remove()
            raise

    def _ask(self, request: Callable[[Any, str], Result]) -> Result:
        request_here = partial(request, *file_system(self.uri))
        return request_here() if self.is_local else retried(request_here, self.uri)

    def _listed(self, listing: Callable[[Any, str], Any]) -> list[Entry]:
        found = self._ask(
            lambda store, path: [self._remote_entry(path, i) for i in listing(store, path)]
        )
        return sorted({entry for entry in found if entry.location != self})

    def _remote_entry(self, path: str, info: dict[str, Any]) -> Entry:
        below = info["name"].strip("/").removeprefix(path.strip("/")).strip("/")
        # Consoles and Hadoop mark a folder by an empty object whose name ends in a slash.
        is_folder = info["type"] == "directory" or info["name"].endswith("/")
        hdfs_time = info.get("modificationTime", 0) / 1000
        time = next((info[key] for key in _TIME_KEYS if info.get(key)), hdfs_time)
        seconds = time.timestamp() if isinstance(time, datetime) else time
        modified_ns = round(seconds * 1000) * 1_000_000
        return Entry(self / below if below else self, is_folder, info["size"] or 0, modified_ns)

    def _dangling_link(self) -> Entry | None:
        """It is listed as an empty file, so that a reader reports it and does not pass it over."""
        return Entry(self, False, 0, 0) if Path(self.uri).is_symlink() else None

    def _local_files(self, above: frozenset["Location"]) -> Iterator[Entry]:
        if (real := self.resolved()) not in above:  # A link may lead back up.
            for entry in self.children():
                inside = entry.location._local_files(above | {real})
                yield from inside if entry.is_folder else [entry]


def table_name(given: object) -> str | None:
    """The name in `table:catalog.schema.name`, which is a table of Spark's catalog and no path."""
    is_table = isinstance(given, str) and given.startswith(_TABLE_PREFIX)
    return str(given).removeprefix(_TABLE_PREFIX) if is_table else None


def reading_position() -> tuple[Location, int | None] | None:
    """The file that this thread opened last, and the offset in it unless it has been closed."""
    if (last := _LAST_OPENED.get()) is None:
        return None
    file, stream = last
    return file, None if stream.closed else stream.tell()


def local_path(path: PathLike) -> Path:
    """For what only works on a mounted file system."""
    location = Location.of(path)
    if not location.is_local:
        raise OutputError(f"{path}: this must be a local or mounted path")
    return Path(location.resolved())
