"""Standard input as a corpus. It can be read only once, and its writer may wait for an answer."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.reading.checking import Checker
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.formats import detect_format, layout_of
from dat_spark.corpus.reading.lines import numbered_lines
from dat_spark.corpus.reading.pieces import Piece
from dat_spark.corpus.reading.readers import parquet
from dat_spark.corpus.reading.records import BadRecordError, Record
from dat_spark.corpus.reading.streams import STANDARD_INPUT, ZIP_MAGIC, decompressor, standard_input
from dat_spark.errors import DatSparkWarning, InputError

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class StandardInput:
    format: FormatName
    schema: pa.Schema
    options: ReadOptions

    @classmethod
    def open(cls, options: ReadOptions) -> Self:
        head = standard_input().peek()
        if decompressor(head) or head.startswith((ZIP_MAGIC, parquet.MAGIC)):
            raise InputError.at(STANDARD_INPUT, None, "not plain text; name the file with --input")
        head = head[: head.rfind(b"\n") + 1] or head
        try:
            format = detect_format(File(STANDARD_INPUT), head, options)
            layout = layout_of(format, io.BufferedReader(io.BytesIO(head)), options)
        except BadRecordError as error:
            raise InputError.at(STANDARD_INPUT, error.place, str(error)) from error
        for ambiguity in layout.ambiguities:
            warnings.warn(f"{STANDARD_INPUT}: {ambiguity}", DatSparkWarning, stacklevel=2)
        return cls(format, pa.schema(layout.fields), options)

    def batches(self) -> Iterator[pa.Table]:
        if self.format == "tokens":
            return self._lines()
        return Piece(File(STANDARD_INPUT), self.format).batches(self.schema, self.options)

    def _lines(self) -> Iterator[pa.Table]:
        """A row for each line, even a blank one, and a batch whenever the writer pauses."""
        checker = Checker(STANDARD_INPUT, self.schema, self.options.keeping_blank())
        while chunk := standard_input().read1(_CHUNK_BYTES):
            if not chunk.endswith(b"\n"):
                chunk += standard_input().readline(self.options.max_document_bytes)
            lines = numbered_lines(io.BytesIO(chunk), self.options, checker.tally.accepted + 1)
            records = (
                Record(number, {"tokens": line.split()}) if isinstance(line, str) else line
                for number, line in lines
            )
            tables = list(checker.sentences(records))
            for rejected in checker.tally.rejected:
                raise InputError.at(STANDARD_INPUT, rejected.place, rejected.reason)
            yield from tables
