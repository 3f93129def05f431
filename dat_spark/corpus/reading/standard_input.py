"""Standard input as a corpus. It can be read only once, and its writer may wait for an answer."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.formats import detect_format, head_layout
from dat_spark.corpus.reading.lines import numbered_lines
from dat_spark.corpus.reading.pieces import Piece
from dat_spark.corpus.reading.readers import parquet
from dat_spark.corpus.reading.records import Rejected, UnreadableError
from dat_spark.corpus.reading.streams import STANDARD_INPUT, is_packed, standard_input
from dat_spark.corpus.schema import SENTENCE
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
        if is_packed(standard_input()) or head.startswith(parquet.MAGIC):
            raise InputError.at(STANDARD_INPUT, None, "not plain text; name the file with --input")
        head = head[: head.rfind(b"\n") + 1] or head
        try:
            format = detect_format(File(STANDARD_INPUT), head, options)
            layout = head_layout(format, head, options)
        except UnreadableError as error:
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
        number, rest = 0, b""
        while True:
            chunk = standard_input().read1(_CHUNK_BYTES)
            lines, rest = rest + chunk, b""
            if chunk and len(lines) <= self.options.max_document_bytes + _CHUNK_BYTES:
                end = lines.rfind(b"\n") + 1
                lines, rest = lines[:end], lines[end:]
            rows = []
            for _, line in numbered_lines(io.BytesIO(lines), self.options):
                number += 1
                if isinstance(line, str) and len(line.split()) > self.options.max_sentence_tokens:
                    line = Rejected.too_long(number, self.options.max_sentence_tokens)
                if isinstance(line, Rejected):
                    raise InputError.at(STANDARD_INPUT, number, line.reason)
                rows.append((f"{STANDARD_INPUT}#{number}", 0, line.split()))
            if rows:
                yield pa.table(list(zip(*rows, strict=True)), schema=pa.schema(SENTENCE))
            if not chunk:
                return
