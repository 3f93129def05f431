"""A file's bytes, unpacked."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO, Any, BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import DELTA_AMONG_FILES, DELTA_LOG, is_data, is_documentation
from dat_spark.corpus.reading.records import UnreadableError
from dat_spark.io.location import Location

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "<stdin>"
ZIP_MAGIC = b"PK\x03\x04"

_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5": zstd.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_NOT_READ = {
    rb"filedesc://": "an ARC file; convert it to WARC, as `warcio recompress` does",
    rb"\xd0\xcf\x11\xe0": "an xls or protected workbook; save it as xlsx or CSV",
    rb".{257}ustar[\x00 ]": "a tar archive; unpack it",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive; unpack it",
    rb"ARROW1\x00|\xff\xff\xff\xff": "an Arrow file; write it as Parquet",
    rb"%PDF-\d": "a PDF file; extract its text",
}
_DAMAGE = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
# Small files may compress as well as they like.
_RATIO_FREE_BYTES = 32 << 20


class _Decompressed(io.RawIOBase):
    """Hands over every byte before a fault, and stops a decompression bomb."""

    def __init__(self, stream: Any, packed: IO[bytes], options: ReadOptions) -> None:
        self._stream, self._packed, self._options = stream, packed, options
        self._produced = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._stream.readinto1(buffer)
        except EOFError as error:
            raise UnreadableError("the compressed file is cut off") from error
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # The disk failed, which says nothing of the data.
                raise
            raise UnreadableError(f"the compressed file is damaged ({error})") from error
        self._produced += size
        if self._packed.seekable():
            require_plausible_size(self._produced, self._packed.tell(), self._options)
        return size


def require_plausible_size(unpacked: int, packed: int, options: ReadOptions) -> None:
    ratio = options.max_decompression_ratio
    if unpacked > max(_RATIO_FREE_BYTES, ratio * packed):
        raise UnreadableError(
            f"it unpacks to over {ratio} times its size (--max-decompression-ratio)"
        )


@cache
def standard_input() -> io.BufferedReader:
    """With a buffer large enough to tell the format from."""
    return io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False), 1 << 18)


@contextmanager
def open_stored(path: str) -> Iterator[io.BufferedReader]:
    """The bytes as they are stored. A failing store raises `StorageError`, never a reject."""
    if path == STANDARD_INPUT:
        yield standard_input()
        return
    if DELTA_LOG in path:
        raise UnreadableError(DELTA_AMONG_FILES)
    try:
        stream = Location.of(path).open()
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise UnreadableError(f"it can't be opened ({error})") from error
    with stream:
        assert isinstance(stream, io.BufferedReader)
        yield stream


@contextmanager
def open_bytes(
    path: str, options: ReadOptions, member: str | None = None
) -> Iterator[io.BufferedReader]:
    """The file's content, unpacked. A zip archive of several files needs its `member` named."""
    with ExitStack() as stack:
        stream = stored = stack.enter_context(open_stored(path))
        if members := archive_members(stored):
            if member is None and len(members) > 1:
                raise UnreadableError(f"it holds {len(members)} files; unpack the one to read")
            try:
                packed = stack.enter_context(zipfile.ZipFile(stored).open(member or members[0]))
            except (zipfile.BadZipFile, RuntimeError) as error:  # Such as for a password.
                raise UnreadableError(f"it can't be unpacked ({error})") from error
            stream = io.BufferedReader(_Decompressed(packed, stored, options), 1 << 16)
        if decompress := _decompressor(stream):
            stream = io.BufferedReader(_Decompressed(decompress(stream), stored, options), 1 << 16)
        yield stream


def is_packed(stored: io.BufferedReader) -> bool:
    return stored.peek(4).startswith(ZIP_MAGIC) or _decompressor(stored) is not None


def require_known_content(stream: io.BufferedReader) -> None:
    """Refuse by name what would otherwise pass for prose, or for text in another encoding."""
    start = stream.peek(512)[:512]
    for magic, cause in _NOT_READ.items():
        if re.match(magic, start, re.DOTALL):
            raise UnreadableError(f"this is {cause}")


def seekable(stream: BinaryIO) -> BinaryIO:
    """For a format whose index is at its end. A compressed file is unpacked into memory."""
    return stream if stream.seekable() else io.BytesIO(stream.read())


def archive_members(stored: io.BufferedReader) -> list[str]:
    """The data files of a zip archive, by name. Any other file has none, nor has a workbook."""
    if not stored.peek(4).startswith(ZIP_MAGIC):
        return []
    try:
        names = zipfile.ZipFile(stored).namelist()
    except zipfile.BadZipFile as error:
        raise UnreadableError("the zip archive or workbook is cut off or damaged") from error
    stored.seek(0)
    if "[Content_Types].xml" in names or "mimetype" in names:  # An office document.
        return []
    files = [name for name in names if not name.endswith("/") and is_data(name)]
    if members := [name for name in files if not is_documentation(name.rpartition("/")[2])]:
        return sorted(members)
    raise UnreadableError("the zip archive has no files to read")


def _decompressor(stream: io.BufferedReader) -> Any:
    start = stream.peek(8)[:8]
    return next(
        (opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)), None
    )
