"""Tell a file's format and columns, and read a piece of it with that format's reader.

A format is told from the file's name and, where that is not enough, from its first lines.
"""

import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.reading import records, streams
from dat_spark.corpus.reading.checking import Checker, with_partitions
from dat_spark.corpus.reading.columns import Columns
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.readers import conll, conllu, jsonl, plain, sheets, tables, warc
from dat_spark.corpus.reading.records import ContentError, FileLayout, Outcome, Record, Rejected
from dat_spark.corpus.reading.streams import STANDARD_INPUT, Line, numbered_lines, standard_input
from dat_spark.corpus.schema import CRAWL, OFFSETS, SENTENCE
from dat_spark.corpus.text.labels import unnamed
from dat_spark.errors import InputError, warn

_READERS: dict[FormatName, Callable[[io.BufferedReader, ReadOptions], Iterator[Outcome]]] = {
    "conll": conll.records,
    "conllu": conllu.records,
    "pairs": plain.pairs,
    "tokens": lambda stream, options: plain.token_lines(numbered_lines(stream, options), options),
    "text": plain.passages,
    "jsonl": jsonl.records,
    "csv": sheets.sheet_records,
    "xlsx": sheets.sheet_records,
    "parquet": tables.parquet_records,
    "warc": warc.records,
}
_UNITS = {"warc": "record", "parquet": "row", "xlsx": "row"}

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Piece:
    """Part `part` of `parts` of a file. A zip archive is read as its `members`."""

    file: File
    format: FormatName
    part: int = 0
    parts: int = 1
    members: tuple["Piece", ...] = ()

    def batches(
        self, schema: pa.Schema, options: ReadOptions, tally: records.Tally | None = None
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
                tally.empty_urls += checker.tally.empty_urls
            elif rejects:
                unit, first = _UNITS.get(piece.format, "line"), rejects[0]
                where = "" if first.place is None else f", {unit} {first.place}"
                raise InputError(f"{file}{where}: {first.reason}")

    def outcomes(self, options: ReadOptions) -> Iterator[Outcome]:
        start, stop = (self.file.size * n // self.parts for n in (self.part, self.part + 1))
        try:
            with streams.open_bytes(self.file.path, options, self.file.member) as stream:
                is_split = self.parts > 1 and streams.can_be_split(stream, options)
                if self.format == "parquet":
                    yield from tables.parquet_records(stream, options, self.part, self.parts)
                elif is_split and (self.format == "tokens" or jsonl.has_lines(stream, options)):
                    read = plain.token_lines if self.format == "tokens" else jsonl.line_records
                    yield from read(streams.lines_between(stream, start, stop, options), options)
                elif not self.part:  # The first part reads a file that can't be split after all.
                    yield from _READERS[self.format](stream, options)
        except records.CONTENT_FAULTS as error:
            rejected = Rejected.because_of(error)
            # Each part meets a fault of the whole file, and one reports it.
            if rejected.place or not self.part:
                yield rejected


# A file's format, and the layout of the file or of each file in it.
DetectedFormat = tuple[Piece, list[FileLayout]]

_BY_SUFFIX: dict[str, FormatName] = {
    **dict.fromkeys(("conll", "iob", "iob2", "bio", "bioes", "bmes"), "conll"),
    **dict.fromkeys(("conllu", "conllup", "cupt"), "conllu"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("warc", "wet", "wat"), "warc"),
    **dict.fromkeys(("md", "markdown", "srt", "vtt"), "text"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
    "csv": "csv",
    "parquet": "parquet",
    "tok": "tokens",
}
_BY_MAGIC: dict[bytes, FormatName] = {
    b"WARC/": "warc",
    tables.PARQUET_MAGIC: "parquet",
    streams.ZIP_MAGIC: "xlsx",
}
# All files of these formats have the same columns, so they need not be opened.
_FIXED_COLUMNS = {
    "tokens": SENTENCE,
    "text": SENTENCE + OFFSETS,
    "warc": SENTENCE + OFFSETS + CRAWL,
}
_HEAD_LINES, _RECORDS_WITH_LABELS = 1_000, 20

_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*\[\s*\[\s*"[^\n]*\{\s*"entities"')
_ATTACHED_MARK = regex.compile(
    r"[,;.!?\u0964\u0965\u061f\u06d4\u3002\uff0c]"
    r"(?:(?<=[\p{L}\p{M}]{3}[^\u3002\uff0c])[\"'\p{Pf}]?(?!\S)|(?<=[\u3002\uff0c])\S)"
    # Chats and lists have no stops, but they have `Karen Holt: hello`, `(Oslo)` and `**Karen`.
    r"|(?<=[\p{L}\p{M}]{2})[:)](?!\S)|(?<!\S)(?:[(\[]|\*\*)(?=\p{L}{2})"
)
_LONE_MARK = re.compile(r" [,;:()\[.!?\u0964\u0965\u061f\u06d4](?!\S)")
_TAG = regex.compile(r"[^\p{Ll}]+|(?i:[BIMESLU][-_].+|.+-[BI])|o")


def needs_a_look(file: File, options: ReadOptions) -> bool:
    """Whether `look_at` has to open it."""
    return _named_format(file, options) not in _FIXED_COLUMNS or file.suffixes[-1:] == ["zip"]


def look_at(file: File, options: ReadOptions) -> DetectedFormat:
    """A file with a fault gets no layout here. The fault is reported when the file is read."""
    name = _named_format(file, options) or "text"
    try:
        if file.member is None and file.suffixes[-1:] == ["zip"]:
            with streams.open_stored(file.path) as stored:
                members = streams.archive_members(stored)
            if looks := [look_at(replace(file, member=member), options) for member in members]:
                pieces = tuple(piece for piece, _ in looks)
                layouts = [layout for _, found in looks for layout in found]
                return Piece(file, pieces[0].format, members=pieces), layouts
        layout = FileLayout(_FIXED_COLUMNS.get(name, []))
        if needs_a_look(file, options):
            with streams.open_bytes(file.path, options, file.member) as stream:
                name = _detect_format(file, stream.peek(), options)
                layout = _layout_of(name, stream, options)
    except records.CONTENT_FAULTS:
        return Piece(file, name), []
    types = {field.name: field.type for field in layout.fields}
    types = with_partitions(types, dict.fromkeys(file.partitions, pa.string()))
    return Piece(file, name), [replace(layout, fields=list(pa.schema(types)))]


def _named_format(file: File, options: ReadOptions) -> FormatName | None:
    named = (_BY_SUFFIX[suffix] for suffix in reversed(file.suffixes) if suffix in _BY_SUFFIX)
    return options.format or next(named, None)


def _layout_of(name: FormatName, stream: io.BufferedReader, options: ReadOptions) -> FileLayout:
    if name in _FIXED_COLUMNS:
        return FileLayout(_FIXED_COLUMNS[name])
    outcomes = _READERS[name](stream, options)
    layout = next(outcomes)
    assert isinstance(layout, FileLayout)
    if options.label_names or name == "parquet":  # Its schema has shown what its labels are.
        return layout
    first = (found for found in islice(outcomes, _RECORDS_WITH_LABELS) if isinstance(found, Record))
    if unnamed(label for record in first for label in record.columns.get("labels") or ()):
        return replace(layout, ambiguities=(*layout.ambiguities, tables.UNNAMED_LABELS))
    return layout


def _detect_format(file: File, start: bytes, options: ReadOptions) -> FormatName:
    """`start` has the file's first bytes, and may end inside a line."""
    named = _named_format(file, options)
    for magic, name in _BY_MAGIC.items():
        if start.startswith(magic):
            return options.format or name
    if named and (options.format or named != "conll"):
        return named
    head = start[: streams.HEAD_BYTES].decode(options.encoding, "replace").removeprefix("\ufeff")
    first = list(islice(io.StringIO(head, newline=""), _HEAD_LINES))
    text, lines = "".join(first), list[Line](enumerate(first, 1))
    if not named and _JSON.match(text[: 1 << 12]):
        return "jsonl"
    sentences = conll.sample_rows(conll.blocks(lines, options))
    rows = [row for sentence in sentences for row in sentence]
    if conllu.GLOBAL_COLUMNS.match(text) or _is_conllu(rows):
        return "conllu"
    if plain.are_pairs(lines):
        return "pairs"
    if named:
        return named
    is_conll = _is_conll(rows, has_tabs="\t" in text, has_gaps=len(sentences) > 1)
    has_a_token_a_row = is_conll and len(sentences) > 1 and " " not in text
    may_be_tsv = ("tsv" in file.suffixes or "\t" in text) and not has_a_token_a_row
    if may_be_tsv and _header_width(lines, options) > (1 if is_conll else 0):
        return "csv"
    if is_conll:
        return "conll"
    if "tsv" in file.suffixes:
        return "csv"
    return "text" if len(_ATTACHED_MARK.findall(text)) > len(_LONE_MARK.findall(text)) else "tokens"


def _header_width(lines: list[Line], options: ReadOptions) -> int:
    try:
        return len(sheets.text_header(lines, options, partial(Columns.of, options=options))[1])
    except ContentError:
        return 0


def _is_conllu(rows: list[list[str]]) -> bool:
    """With more than its ten columns, only the heads tell it from other numbered layouts."""
    width, head = len(conllu.NAMES), conllu.NAMES.index("head")
    fitting = sum(
        row[0][:1].isdecimal()
        and (len(row) == width or (len(row) > width and (row[head].isdecimal() or "-" in row[0])))
        for row in rows
    )
    return fitting > 0.9 * len(rows)


def _is_conll(rows: list[list[str]], has_tabs: bool, has_gaps: bool) -> bool:
    """Nearly all rows are equally wide, and hold single words or end in something like a tag."""
    if not rows:
        return False
    if rows[0][0] == conll.DOCUMENT_START:
        return True
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if count < 0.8 * len(rows):
        return False
    if width == 1:
        return has_gaps
    if has_tabs:
        return sum(" " in cell for row in rows for cell in row) < 0.1 * len(rows)
    tags = [row[-1] for row in rows if _TAG.fullmatch(row[-1]) and row[-1][0].isalpha()]
    # With no gaps these may be whole sentences that happen to end in a capital name.
    return len(tags) > len(rows) / 2 and (has_gaps or "O" in tags)


@dataclass(frozen=True)
class StandardInput:
    """Standard input as a corpus. It is read only once, and its writer may wait for an answer."""

    format: FormatName
    schema: pa.Schema
    options: ReadOptions

    @classmethod
    def open(cls, options: ReadOptions) -> Self:
        head = standard_input().peek()
        if streams.decompressor(head) or head.startswith((streams.ZIP_MAGIC, tables.PARQUET_MAGIC)):
            raise InputError.at(STANDARD_INPUT, None, "not plain text; name the file with --input")
        head = head[: head.rfind(b"\n") + 1] or head
        with records.faults_named(STANDARD_INPUT):
            format = _detect_format(File(STANDARD_INPUT), head, options)
            layout = _layout_of(format, io.BufferedReader(io.BytesIO(head)), options)
        for ambiguity in layout.ambiguities:
            warn(f"{STANDARD_INPUT}: {ambiguity}")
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
            outcomes = (
                Record(number, {"tokens": line.split()}) if isinstance(line, str) else line
                for number, line in lines
            )
            tables = list(checker.sentences(outcomes))
            for rejected in checker.tally.rejected:
                raise InputError.at(STANDARD_INPUT, rejected.place, rejected.reason)
            yield from tables
