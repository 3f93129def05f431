"""A file's content, unpacked, as bytes or as numbered lines."""

import bz2
import codecs
import errno
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import IO, Any, BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import DELTA_AMONG_FILES, DELTA_LOG, is_data, is_documentation
from dat_spark.corpus.reading.records import ContentError, Rejected
from dat_spark.errors import DatSparkError
from dat_spark.io.location import Location

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "<stdin>"
ZIP_MAGIC = b"PK\x03\x04"
# A stream holds so much in its buffer, where a peek can tell its format from it.
HEAD_BYTES = 1 << 18

_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5": zstd.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# These are refused by name, since they would pass for prose, or for text in another encoding.
_NOT_READ = {
    rb"filedesc://": "an ARC file; convert it to WARC, as `warcio recompress` does",
    rb"\xd0\xcf\x11\xe0": "an xls or protected workbook; save it as xlsx or CSV",
    rb".{257}ustar[\x00 ]": "a tar archive; unpack it",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive; unpack it",
    rb"ARROW1\x00|\xff\xff\xff\xff": "an Arrow file; write it as Parquet",
    rb"%PDF-\d": "a PDF file; extract its text",
}
_DAMAGE = (zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
# Small files may compress as well as they like.
_RATIO_FREE_BYTES = 32 << 20

# A line's number from 1, and its text with its line end, or why it can't be read.
Line = tuple[int, str | Rejected]


@contextmanager
def damage_named(cause: str, *errors: type[Exception]) -> Iterator[None]:
    """Inside this, a library's errors mean that the file is damaged. A failing disk does not."""
    try:
        yield
    except (DatSparkError, ContentError, MemoryError):
        raise
    except Exception as error:
        is_disk = getattr(error, "errno", None) not in (None, errno.EINVAL)
        if is_disk or not isinstance(error, (OSError, *errors)):
            raise
        raise ContentError(cause) from error


class _Decompressed(io.RawIOBase):
    """Hands over every byte before a fault, and stops a decompression bomb."""

    def __init__(self, stream: Any, packed: IO[bytes], options: ReadOptions) -> None:
        self._stream, self._packed, self._options = stream, packed, options
        self._produced = 0
        self._fault: ContentError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """It fills the buffer, so that a peek sees enough. A fault waits for the next call."""
        size, view = 0, memoryview(buffer)
        try:
            with damage_named("the compressed file is cut off or damaged", EOFError, *_DAMAGE):
                while not self._fault and (more := self._stream.readinto1(view[size:])):
                    if (size := size + more) == len(view):
                        break
        except ContentError as error:
            self._fault = error
        if self._fault and not size:
            raise self._fault
        self._produced += size
        if self._packed.seekable():
            require_plausible_size(self._produced, self._packed.tell(), self._options)
        return size


def require_plausible_size(unpacked: int, packed: int, options: ReadOptions) -> None:
    ratio = options.max_decompression_ratio
    if unpacked > max(_RATIO_FREE_BYTES, ratio * packed):
        cause = f"it unpacks to over {ratio} times its size (--max-decompression-ratio)"
        raise ContentError(cause)


@cache
def standard_input() -> io.BufferedReader:
    return io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False), HEAD_BYTES)


@contextmanager
def open_stored(path: str) -> Iterator[io.BufferedReader]:
    """The bytes as they are stored. A failing store raises `StorageError`, never a reject."""
    if path == STANDARD_INPUT:
        yield standard_input()
        return
    if DELTA_LOG in path:
        raise ContentError(DELTA_AMONG_FILES)
    try:
        stream = Location.of(path).open()
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise ContentError(f"it can't be opened ({error})") from error
    with stream:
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
                raise ContentError(f"it holds {len(members)} files; unpack the one to read")
            with damage_named("it is damaged or needs a password", RuntimeError, *_DAMAGE):
                packed = stack.enter_context(zipfile.ZipFile(stored).open(member or members[0]))
            stream = io.BufferedReader(_Decompressed(packed, stored, options), HEAD_BYTES)
        if decompress := decompressor(stream.peek()):
            unpacked = _Decompressed(decompress(stream), stored, options)
            stream = io.BufferedReader(unpacked, HEAD_BYTES)
        start = stream.peek(512)[:512]
        for magic, cause in _NOT_READ.items():
            if re.match(magic, start, re.DOTALL):
                raise ContentError(f"this is {cause}")
        yield stream


def seekable(stream: BinaryIO) -> BinaryIO:
    """For a format whose index is at its end. A compressed file is unpacked into memory."""
    return stream if stream.seekable() else io.BytesIO(stream.read())


def archive_members(stored: io.BufferedReader) -> list[str]:
    """The data files of a zip archive, by name. Any other file has none, nor has a workbook."""
    if not stored.peek(4).startswith(ZIP_MAGIC):
        return []
    with damage_named("the zip archive or workbook is cut off or damaged", *_DAMAGE):
        names = zipfile.ZipFile(stored).namelist()
    stored.seek(0)
    if "[Content_Types].xml" in names or "mimetype" in names:  # An office document.
        return []
    files = [name for name in names if not name.endswith("/") and is_data(name)]
    if members := [name for name in files if not is_documentation(name.rpartition("/")[2])]:
        return sorted(members)
    raise ContentError("the zip archive has no files to read")


def decompressor(start: bytes) -> Any:
    """The function that opens a file with these first bytes, if it is compressed."""
    return next((_DECOMPRESSORS[magic] for magic in _DECOMPRESSORS if re.match(magic, start)), None)


def codec_of(options: ReadOptions) -> tuple[str, str]:
    """The encoding, and its errors: bad bytes become half surrogates, which `is_sound` finds."""
    is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
    return "utf-8-sig" if is_utf8 else options.encoding, "surrogateescape"


def numbered_lines(
    stream: BinaryIO, options: ReadOptions, first: int = 1, joiner: str = "\ufeff"
) -> Iterator[Line]:
    """Each line of the stream, which is closed afterwards. A damaged file ends in a bad line.

    Files that were joined have a byte-order mark at each start. That is the `joiner`, which is
    taken off a line.
    """
    number, limit = first - 1, options.max_document_bytes
    with io.TextIOWrapper(stream, *codec_of(options), newline="") as text:
        read_line = partial(text.readline, limit + 1)
        try:
            for number, line in enumerate(iter(read_line, ""), first):
                if (size := len(line)) > limit:  # The rest of it is counted, and not held.
                    while not line.endswith(("\n", "\r")) and (line := read_line()):
                        size += len(line)
                    yield number, replace(Rejected.too_large(number, limit), size=size)
                elif line.isascii() and "\0" not in line:
                    yield number, line
                elif is_sound(line):
                    yield number, line.removeprefix(joiner) or "\n"
                else:
                    yield number, replace(not_text(number, options), size=size)
        except UnicodeError:
            yield number + 1, not_text(number + 1, options)
        except ContentError as error:
            yield number + 1, Rejected(number + 1, str(error))


def sound_lines(path: str, options: ReadOptions) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file that is of no use with a bad line."""
    with open_bytes(path, options) as stream:
        for number, line in numbered_lines(stream, options):
            if isinstance(line, Rejected):
                raise ContentError(line.reason, number)
            yield number, line


def is_sound(text: str) -> bool:
    return "\0" not in text and is_encodable(text)


def is_encodable(text: str) -> bool:
    """False for undecodable bytes and half surrogate pairs, which Arrow would refuse."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def not_text(number: int, options: ReadOptions) -> Rejected:
    return Rejected(number, f"not {options.encoding} text; name its encoding with --encoding")


def can_be_split(stream: BinaryIO, options: ReadOptions) -> bool:
    """Not if it is compressed, or in an encoding such as UTF-16."""
    line = "a\n".encode(options.encoding).removeprefix(codecs.BOM_UTF8)
    return stream.seekable() and line == b"a\n"


def lines_between(stream: BinaryIO, start: int, stop: int, options: ReadOptions) -> Iterator[Line]:
    """The lines that start between two bytes of a plain file, with their numbers in all of it."""
    earlier, opening = _pass_lines(stream, start), stream.tell()
    count = _pass_lines(stream, stop)
    stream.seek(opening)
    return islice(numbered_lines(stream, options, earlier + 1), count)


def _pass_lines(stream: BinaryIO, stop: int) -> int:
    """Move past the lines that start before a byte, and count them."""
    count = 0
    while (remaining := stop - stream.tell()) > 0:
        if not (lines := stream.read(min(remaining - 1, 1 << 22)) + stream.readline()):
            break
        count += lines.count(b"\n") + (not lines.endswith((b"\n", b"\r")))
        count += lines.count(b"\r") - lines.count(b"\r\n") if b"\r" in lines else 0
    return count
