"""Read one piece of a corpus, a file or a run of its lines or row groups, as sentences."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from io import BufferedReader

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.reading.checking import Checker
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.lines import can_be_split, lines_between, numbered_lines
from dat_spark.corpus.reading.readers import conll, conllu, jsonl, parquet, plain, sheet, warc
from dat_spark.corpus.reading.records import CONTENT_FAULTS, Outcome, Rejected, Tally
from dat_spark.corpus.reading.streams import open_bytes, require_known_content
from dat_spark.errors import InputError

READERS: dict[FormatName, Callable[[BufferedReader, ReadOptions], Iterator[Outcome]]] = {
    "conll": conll.records,
    "conllu": conllu.records,
    "pairs": plain.pairs,
    "tokens": lambda stream, options: plain.token_lines(numbered_lines(stream, options), options),
    "text": plain.passages,
    "jsonl": jsonl.records,
    "csv": sheet.records,
    "xlsx": sheet.records,
    "parquet": parquet.records,
    "warc": warc.records,
}
_UNITS = {"warc": "record", "parquet": "row", "xlsx": "row"}


@dataclass(frozen=True)
class Piece:
    """Part `part` of `parts` of a file. A zip archive is read as its `members`."""

    file: File
    format: FormatName
    part: int = 0
    parts: int = 1
    members: tuple["Piece", ...] = ()

    def batches(
        self, schema: pa.Schema, options: ReadOptions, tally: Tally | None = None
    ) -> Iterator[pa.Table]:
        """A bad record goes into the tally. With no tally, it is an error."""
        for piece in self.members or (self,):
            file, is_text, sentences = piece.file, piece.format == "text", 0
            checker = Checker(str(file), schema, options, file.partitions, is_text)
            for table in checker.sentences(piece.outcomes(options)):
                if tally is None and checker.tally.rejected:
                    break
                # The one document of a text file runs through all the batches.
                place = schema.get_field_index("sentence_index")
                yield table.set_column(place, schema[place], pc.add(table[place], sentences))
                sentences += table.num_rows if is_text else 0
            rejects = sorted(checker.tally.rejected, key=lambda found: found.place or math.inf)
            if tally is not None:
                member = f"{file.member}: " if file.member else ""
                tally.rejected += [replace(r, reason=member + r.reason) for r in rejects]
                tally.accepted += checker.tally.accepted
                tally.filtered_as += checker.tally.filtered_as
            elif rejects:
                unit, first = _UNITS.get(piece.format, "line"), rejects[0]
                where = "" if first.place is None else f", {unit} {first.place}"
                raise InputError(f"{file}{where}: {first.reason}")

    def outcomes(self, options: ReadOptions) -> Iterator[Outcome]:
        start, stop = (self.file.size * n // self.parts for n in (self.part, self.part + 1))
        try:
            with open_bytes(self.file.path, options, self.file.member) as stream:
                require_known_content(stream)
                is_split = self.parts > 1 and can_be_split(stream, options)
                if self.format == "parquet":
                    yield from parquet.records(stream, options, self.part, self.parts)
                elif is_split and (self.format == "tokens" or jsonl.has_lines(stream, options)):
                    read = plain.token_lines if self.format == "tokens" else jsonl.line_records
                    yield from read(lines_between(stream, start, stop, options), options)
                elif not self.part:  # The first part reads a file that can't be split after all.
                    yield from READERS[self.format](stream, options)
        except CONTENT_FAULTS as error:
            rejected = Rejected.because_of(error)
            # Each part meets a fault of the whole file, and one reports it.
            if rejected.place or not self.part:
                yield rejected
