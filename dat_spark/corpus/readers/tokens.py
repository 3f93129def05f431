"""Tokenised text: a sentence a line, with white space between the tokens."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import Outcome, Record, Rejected
from dat_spark.corpus.schema import SENTENCE
from dat_spark.corpus.streams import numbered_lines


def fields(head: BinaryIO, options: ReadOptions) -> list[pa.Field]:
    return SENTENCE


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    for number, line in numbered_lines(stream, options):
        if isinstance(line, Rejected):
            yield line
        elif words := line.split():
            yield Record(number, {"tokens": words})
