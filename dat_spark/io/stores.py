"""The fsspec file system behind a URI, and its files as streams that survive a failed request."""

import io
import os
from typing import Any

from dat_spark.errors import MissingDriverError
from dat_spark.io.retries import retried

_EXTRAS = {"gs": "gcs", "abfs": "azure", "abfss": "azure", "az": "azure"}
_BUFFER_BYTES = 8 << 20


def file_system(uri: str) -> tuple[Any, str]:
    """The file system, which fsspec keeps for the process, and the path inside it."""
    import fsspec  # type: ignore[import-untyped,unused-ignore]

    scheme = uri.partition("://")[0]
    if scheme in ("http", "https"):
        raise MissingDriverError(f"{uri}: a web address can't be listed; download the file first")
    try:
        driver = fsspec.get_filesystem_class(scheme)
        options = driver._get_kwargs_from_urls(uri) | (_s3_options() if scheme == "s3" else {})
        # Other processes write here too, so a listing is never reused.
        return driver(use_listings_cache=False, **options), driver._strip_protocol(uri)
    except ImportError as error:
        remedy = f"install 'dat-spark[{_EXTRAS[scheme]}]'" if scheme in _EXTRAS else error
        raise MissingDriverError(f"{uri}: {scheme}:// needs a driver; {remedy}") from error
    except (OSError, ValueError) as error:
        raise MissingDriverError(f"{uri}: {scheme}:// can't be opened: {error}") from error


def _s3_options() -> dict[str, Any]:
    # botocore finds credentials and region in the usual AWS variables, files and roles.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    retries = {"mode": "standard", "total_max_attempts": 2}
    options = {"config_kwargs": {"retries": retries}}
    return options | ({"endpoint_url": endpoint} if endpoint else {})


def open_remote(uri: str) -> io.BufferedReader:
    return io.BufferedReader(_RetriedFile(uri), _BUFFER_BYTES)


class _RetriedFile(io.RawIOBase):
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
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._next(self._size)

    def _next(self, most: int) -> bytes:
        length = min(most, self._size - self._position)
        content = retried(lambda: self._range(length), self.name) if length > 0 else b""
        self._position += len(content)
        return content

    def _range(self, length: int) -> bytes:
        self._file.seek(self._position)
        content: bytes = self._file.read(length)
        if not content:
            raise ConnectionError("the file ended before its stated size")
        return content
