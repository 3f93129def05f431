"""The lines of a text file, and the parts into which such a file can be split."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import Rejected, UnreadableError

Line = tuple[int, str | Rejected]

_CHUNK_BYTES = 1 << 16
LINE_END = re.compile(r"\r\n?|\n")


class Lines(NamedTuple):
    """Sound lines, or one bad line. `number` is the first's, and `start` its first character's."""

    number: int
    start: int
    text: str | Rejected


def numbered_lines(stream: BinaryIO, options: ReadOptions) -> Iterator[Line]:
    """Each line with its line end, or why it can't be read."""
    for number, _, text in line_runs(stream, options):
        if isinstance(text, Rejected):
            yield number, text
        elif "\ufeff" in text:  # Files that were joined have a byte-order mark at each start.
            yield from enumerate(
                (s.removeprefix("\ufeff") or "\n" for s in split_lines(text)), number
            )
        else:
            yield from enumerate(split_lines(text), number)


def line_runs(stream: BinaryIO, options: ReadOptions) -> Iterator[Lines]:
    """The file's lines, many at a time."""
    number, start, limit = 1, 0, options.max_document_bytes
    try:
        for text, size in _whole_lines(decoded_chunks(stream, options), limit):
            if text is not None and size <= limit and is_sound(text):
                yield Lines(number, start, text)
                number, start = number + count_line_ends(text), start + size
                continue
            for line in [None] if text is None else split_lines(text):
                if line is None or len(line) > limit:
                    yield Lines(number, start, Rejected.too_large(number, limit))
                else:
                    yield Lines(
                        number, start, line if is_sound(line) else not_text(number, options)
                    )
                number, start = number + 1, start + (size if line is None else len(line))
    except (UnreadableError, UnicodeError) as error:
        raise UnreadableError(str(error), number) from error


def decoded_chunks(stream: Any, options: ReadOptions) -> Iterator[str]:
    """Bad bytes become half surrogates, which `is_sound` finds. No chunk ends inside a CRLF."""
    encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
    inner = codecs.getincrementaldecoder(encoding)("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(inner, translate=False)
    while chunk := stream.read1(_CHUNK_BYTES):
        yield decoder.decode(chunk)
    yield decoder.decode(b"", final=True)


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, only at LF, CRLF and CR."""
    return io.StringIO(text, newline="").readlines()


def count_line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def is_sound(text: str) -> bool:
    return "\0" not in text and is_encodable(text)


def is_encodable(text: str) -> bool:
    """False for undecodable bytes and half surrogate pairs, which Arrow would refuse."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def not_text(number: int, options: ReadOptions) -> Rejected:
    return Rejected(
        number, f"not {options.encoding} text; name the file's encoding with --encoding"
    )


def _whole_lines(chunks: Iterator[str], limit: int) -> Iterator[tuple[str | None, int]]:
    """Runs of lines, with their lengths. A line far over the limit is not held, and is None."""
    begun, size = list[str](), 0
    for chunk in chunks:
        if first_end := LINE_END.search(chunk):
            last_end = max(chunk.rfind("\n"), chunk.rfind("\r")) + 1
            if size > limit:
                yield None, size + first_end.end()
                yield chunk[first_end.end() : last_end], last_end - first_end.end()
            else:
                yield "".join(begun) + chunk[:last_end], size + last_end
            begun, size, chunk = [], 0, chunk[last_end:]
        size += len(chunk)
        begun += [chunk] if size <= limit else []
    if size:
        yield "".join(begun) if size <= limit else None, size


def can_be_split(stream: BinaryIO, options: ReadOptions) -> bool:
    """Not if it is compressed, or in an encoding such as UTF-16."""
    return (
        stream.seekable() and "a\n".encode(options.encoding).removeprefix(codecs.BOM_UTF8) == b"a\n"
    )


def part_of_lines(
    stream: io.BufferedReader, size: int, part: int, parts: int
) -> tuple[io.BufferedReader, int]:
    """The lines of a plain file that start in one part of it, and how many come before."""
    start, stop = size * part // parts, size * (part + 1) // parts
    earlier = 0
    while stream.tell() < start:
        chunk = stream.read(min(start - 1 - stream.tell(), 1 << 22)) + stream.readline()
        if not chunk:
            break
        earlier += chunk.count(b"\n")
        if b"\r" in chunk:
            earlier += chunk.count(b"\r") - chunk.count(b"\r\n")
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
