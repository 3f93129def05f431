"""The fsspec file system behind a URI, with the faults of its drivers made good.

A request whose fault may pass is tried again, with back-off.
"""

import errno
import io
import os
import random
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from dat_spark.errors import MissingDriverError, SetupError, StorageError

_EXTRAS = {"gs": "gcs", "abfs": "azure", "abfss": "azure", "az": "azure"}
_POLL_SECONDS, _LONGEST_COPY_SECONDS = 0.25, 3600
# Databricks mounts DBFS at `dbfs` in this folder, and Unity Catalog's volumes at `Volumes`.
_MOUNTS = Path("/")

Result = TypeVar("Result")

ATTEMPTS_VARIABLE = "DAT_SPARK_STORAGE_ATTEMPTS"

_ATTEMPTS, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 8, 0.5, 30
# The store did answer, so asking again would not help.
_ANSWERS = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
_LASTING_CODES = (errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT, errno.EROFS)
# The drivers share no base classes, and importing them all here would make each one required.
_LASTING_NAMES = re.compile(r"Credential|Authentication|Validation|Permission|^(Value|Type)Error")


def file_system(uri: str) -> tuple[Any, str]:
    """The file system, which fsspec keeps for the process, and the path inside it."""
    import fsspec  # type: ignore[import-untyped,unused-ignore]

    if uri.startswith("/"):
        return fsspec.filesystem("file"), uri
    scheme = uri.partition("://")[0]
    if scheme in ("http", "https"):
        raise MissingDriverError(f"{uri}: a web address can't be listed; download the file first")
    if scheme == "dbfs":
        return fsspec.filesystem("file"), _mounted_dbfs(uri)
    try:
        driver = fsspec.get_filesystem_class(scheme)
        options = driver._get_kwargs_from_urls(uri) | (_s3_options() if scheme == "s3" else {})
        # Other processes write here too, so a listing is never reused.
        return driver(use_listings_cache=False, **options), driver._strip_protocol(uri)
    except ImportError as error:
        remedy = f"install 'dat-spark[{_EXTRAS[scheme]}]'" if scheme in _EXTRAS else error
        raise MissingDriverError(f"{uri}: {scheme}:// needs a driver; {remedy}") from error
    except (OSError, TypeError, ValueError) as error:
        raise MissingDriverError(f"{uri}: {scheme}:// can't be opened: {error}") from error


def replace_file(store: Any, draft: str, path: str) -> None:
    """Rename a file, over any that has the new name."""
    if "webhdfs" not in store.protocol:
        # Locally, `mv` would put the file inside a folder of that name.
        (os.replace if "file" in store.protocol else store.mv)(draft, path)
        return
    # HDFS answers a plain rename onto a file with `false`, which fsspec's `mv` drops.
    answer = store._call("RENAME", "put", draft, destination=path, renameoptions="OVERWRITE")
    if not answer.content or answer.json()["boolean"]:
        return
    # An HttpFS gateway ignores that option, so the old file is set aside until the new one is in.
    old = f"{draft}.old"
    store.mv(path, old)
    store.mv(draft, path)
    if store.exists(draft):
        store.mv(old, path)
        raise PermissionError("the file system refused to rename a file to this name")
    store.rm_file(old)


def copy_file(store: Any, source: str, path: str) -> None:
    """Return only when the copy is whole, so that the source may be deleted."""
    store.cp_file(source, path)
    if "abfs" not in store.protocol:
        return
    from fsspec.asyn import sync

    # Azure copies in the background, and adlfs does not wait for it.
    blob = store.service_client.get_blob_client(*store.split_path(path)[:2])
    deadline = time.monotonic() + _LONGEST_COPY_SECONDS
    while (copy := sync(store.loop, blob.get_blob_properties).copy).status == "pending":
        if time.monotonic() > deadline:
            raise TimeoutError("the store has not finished a copy")
        time.sleep(_POLL_SECONDS)
    if copy.status in ("failed", "aborted"):
        raise ConnectionError(f"the store's copy {copy.status}: {copy.status_description}")


def _mounted_dbfs(uri: str) -> str:
    """fsspec's own driver needs a workspace's address and a token, which the URI does not give."""
    path = uri.removeprefix("dbfs://").lstrip("/")
    path = path if path.startswith("Volumes/") else f"dbfs/{path}"
    if not os.access(mount := _MOUNTS / path.partition("/")[0], os.X_OK):
        raise MissingDriverError(f"{uri}: this path needs {mount}, which Databricks mounts")
    return str(_MOUNTS / path)


def _s3_options() -> dict[str, Any]:
    # botocore finds credentials and region in the usual AWS variables, files and roles.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    retries = {"mode": "standard", "total_max_attempts": 2}
    options = {"config_kwargs": {"retries": retries}}
    return options | ({"endpoint_url": endpoint} if endpoint else {})


class RetriedFile(io.RawIOBase):
    """Each read asks for a range of bytes, so a failed one is repeated from where it began."""

    def __init__(self, uri: str) -> None:
        store, path = file_system(uri)
        self.name, self._position = uri, 0
        self._size: int = retried(lambda: store.size(path), uri)
        self._file = retried(lambda: store.open(path, "rb", cache_type="none"), uri)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        content = retried(lambda: self._range(length), self.name) if length > 0 else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def readall(self) -> bytes:
        """In one request, where the inherited method would make one for each 8 KiB."""
        return self.read(max(self._size - self._position, 0))

    def _range(self, length: int) -> bytes:
        self._file.seek(self._position)
        content: bytes = self._file.read(length)
        if not content:
            raise ConnectionError("the file ended before its stated size")
        return content


def retried(request: Callable[[], Result], uri: str) -> Result:
    """The result of `request`. A missing file raises at once, as it would on a local disk.

    Any other fault ends in a `StorageError`, which no reader mistakes for bad data.
    """
    attempt, attempts = 1, _attempts()
    while True:
        try:
            return request()
        except _ANSWERS:
            raise
        except Exception as error:
            if attempt == attempts or _is_lasting(error):
                tries = f" (tried {attempt} times)" if attempt > 1 else ""
                raise StorageError(f"{uri}: {error}{tries}") from error
        # The jitter keeps the tasks of a job from all coming back at the same moment.
        longest = min(_FIRST_WAIT_SECONDS * 2 ** (attempt - 1), _LONGEST_WAIT_SECONDS)
        time.sleep(random.SystemRandom().uniform(longest / 2, longest))
        attempt += 1


def _attempts() -> int:
    given = os.environ.get(ATTEMPTS_VARIABLE) or _ATTEMPTS
    try:
        return max(int(given), 1)
    except ValueError:
        raise SetupError(f"{ATTEMPTS_VARIABLE} must be a whole number, not {given!r}") from None


def _is_lasting(error: Exception) -> bool:
    code = getattr(error, "errno", None)
    return code in _LASTING_CODES or bool(_LASTING_NAMES.search(type(error).__name__))
