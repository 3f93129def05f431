"""The lines of a text file, and the parts into which such a file can be split."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import Rejected, UnreadableError

# A line's number from 1, and its text with its line end, or why it can't be read.
Line = tuple[int, str | Rejected]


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
        except UnreadableError as error:
            yield number + 1, Rejected(number + 1, str(error))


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
