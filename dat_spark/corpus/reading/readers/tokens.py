"""Tokenised text: a sentence a line, with white space between the tokens."""

from collections.abc import Iterator
from typing import BinaryIO

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.lines import numbered_lines
from dat_spark.corpus.reading.records import FileLayout, Outcome, Record, Rejected
from dat_spark.corpus.schema import SENTENCE


def layout(head: BinaryIO, options: ReadOptions) -> FileLayout:
    return FileLayout(SENTENCE)


def has_lines(stream: BinaryIO, options: ReadOptions) -> bool:
    return True


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    for number, line in numbered_lines(stream, options):
        if isinstance(line, Rejected):
            yield line
        elif words := line.split():
            yield Record(number, {"tokens": words})


line_records = records
