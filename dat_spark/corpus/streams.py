"""A file's bytes, decompressed, and its lines."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

from dat_spark.corpus.files import locate
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import Rejected, UnreadableError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "<stdin>"

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\x28\xb5": zstd.open}
# Small files may compress as well as they like.
_RATIO_FREE_BYTES = 32 << 20


class _Decompressed(io.RawIOBase):
    """Hands over every byte before a fault, and stops a decompression bomb."""

    def __init__(self, stream: io.BufferedIOBase, packed: BinaryIO, max_ratio: int) -> None:
        self._stream, self._packed, self._max_ratio = stream, packed, max_ratio
        self._produced = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._stream.readinto1(buffer)
        except EOFError as error:
            raise UnreadableError("the compressed file is cut off") from error
        except (gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
            raise UnreadableError(f"the compressed file is damaged ({error})") from error
        self._produced += size
        is_large = self._produced > _RATIO_FREE_BYTES and self._packed.seekable()
        if is_large and self._produced > self._max_ratio * self._packed.tell():
            raise UnreadableError(
                f"it unpacks to over {self._max_ratio} times its size (--max-decompression-ratio)"
            )
        return size


@cache
def standard_input() -> io.BufferedReader:
    """With a buffer large enough to tell the format from."""
    return io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False), 1 << 18)


@contextmanager
def open_stored(path: str) -> Iterator[io.BufferedReader]:
    """The bytes as they are stored."""
    if path == STANDARD_INPUT:
        yield standard_input()
        return
    filesystem, inner = locate(path)
    try:
        stream = filesystem.open_input_file(inner)
    except OSError as error:
        raise UnreadableError(f"it can't be opened ({error})") from error
    with io.BufferedReader(stream, 1 << 20) as buffered:
        yield buffered


@contextmanager
def open_bytes(path: str, options: ReadOptions) -> Iterator[io.BufferedReader]:
    with open_stored(path) as stored:
        decompress = _DECOMPRESSORS.get(stored.peek(2)[:2])
        if decompress is None:
            yield stored
        else:
            raw = _Decompressed(decompress(stored), stored, options.max_decompression_ratio)
            yield io.BufferedReader(raw, 1 << 16)


def numbered_lines(stream: BinaryIO, options: ReadOptions) -> Iterator[tuple[int, str | Rejected]]:
    """Each line with its line end, or why it can't be read."""
    is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
    encoding = "utf-8-sig" if is_utf8 else options.encoding
    text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
    limit, number = options.max_document_bytes, 0
    try:
        while line := text.readline(limit + 1):
            number += 1
            if len(line) > limit:
                while line and not line.endswith(("\n", "\r")):
                    line = text.readline(limit)
                yield number, Rejected.too_large(number, limit)
            elif "\0" in line or not (line.isascii() or is_encodable(line)):
                cause = f"not {options.encoding} text; name the file's encoding with --encoding"
                yield number, Rejected(number, cause)
            else:
                yield number, line
    except (UnreadableError, UnicodeError) as error:
        raise UnreadableError(str(error), number + 1) from error
    finally:
        if not stream.closed:
            text.detach()


def is_encodable(text: str) -> bool:
    """False for undecodable bytes and half surrogate pairs, which Arrow would refuse."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def run_of_lines(
    stream: io.BufferedReader, size: int, part: int, parts: int
) -> tuple[io.BufferedReader, int]:
    """The lines of a plain file that start in one part of it, and how many come before."""
    start, stop = size * part // parts, size * (part + 1) // parts
    earlier = 0
    while chunk := stream.read(min(max(start - 1 - stream.tell(), 0), 1 << 22)):
        earlier += chunk.count(b"\n")
    if start:
        stream.readline()
        earlier += 1
    return io.BufferedReader(_UpTo(stream, stop)), earlier


class _UpTo(io.RawIOBase):
    """A stream up to the end of the last line that starts before `stop`."""

    def __init__(self, stream: BinaryIO, stop: int) -> None:
        self._stream, self._remaining, self._is_at_line_end = stream, stop - stream.tell(), True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._remaining > 0:
            data = self._stream.read(min(len(buffer), self._remaining))
        else:
            data = b"" if self._is_at_line_end else self._stream.readline(len(buffer))
        self._remaining -= len(data)
        self._is_at_line_end = not data or data.endswith(b"\n")
        buffer[: len(data)] = data
        return len(data)
