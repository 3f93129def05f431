"""Tell a file's format and columns from its name and, where that is not enough, its first lines."""

import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import regex

from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.lines import Line, numbered_lines
from dat_spark.corpus.reading.pieces import Piece, reader, with_partitions
from dat_spark.corpus.reading.readers import conll, conllu, csv, jsonl, pairs, parquet
from dat_spark.corpus.reading.records import CONTENT_FAULTS, FileLayout, Record, UnreadableError
from dat_spark.corpus.reading.streams import ZIP_MAGIC, archive_members, open_bytes, open_stored
from dat_spark.corpus.tabular import label_names
from dat_spark.corpus.text.labels import unnamed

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
_BY_MAGIC: dict[bytes, FormatName] = {b"WARC/": "warc", parquet.MAGIC: "parquet", ZIP_MAGIC: "xlsx"}
# All files of these formats have the same columns, so they need not be opened.
_FIXED_COLUMNS = ("warc", "tokens", "text")
_HEAD_BYTES, _HEAD_LINES = 1 << 18, 1_000
_RECORDS_WITH_LABELS = 20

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
    return named_format(file, options) not in _FIXED_COLUMNS or file.suffixes[-1:] == ["zip"]


def look_at(file: File, options: ReadOptions) -> DetectedFormat:
    """A file with a fault gets no layout here. The fault is reported when the file is read."""
    name = named_format(file, options)
    try:
        if file.member is None and file.suffixes[-1:] == ["zip"]:
            with open_stored(file.path) as stored:
                members = archive_members(stored)
            if members:
                looks = [look_at(replace(file, member=member), options) for member in members]
                piece = Piece(
                    file,
                    looks[0][0].format,
                    members=tuple(member_piece for member_piece, _ in looks),
                )
                return piece, [layout for _, layouts in looks for layout in layouts]
        head = b"" if name in (*_FIXED_COLUMNS, "parquet") else read_head(file, options)
        name = detect_format(file, head, options)
        return Piece(file, name), [_layout(file, name, head, options)]
    except CONTENT_FAULTS:
        return Piece(file, name or "text"), []


def _layout(file: File, name: FormatName, head: bytes, options: ReadOptions) -> FileLayout:
    if name == "parquet":
        return parquet.file_layout(file, options)
    if name == "xlsx":
        with open_bytes(file.path, options, file.member) as stream:
            return with_partitions(reader(name).layout(stream, options), file.partitions)
    return with_partitions(head_layout(name, head, options), file.partitions)


def head_layout(name: FormatName, head: bytes, options: ReadOptions) -> FileLayout:
    layout: FileLayout = reader(name).layout(_stream(head), options)
    if options.label_names or not any(field.name == "labels" for field in layout.fields):
        return layout
    labels = set[str]()
    with suppress(UnreadableError):
        for record in islice(reader(name).records(_stream(head), options), _RECORDS_WITH_LABELS):
            labels.update((isinstance(record, Record) and record.columns.get("labels")) or ())
    if unnamed(labels):
        return replace(layout, ambiguities=(*layout.ambiguities, label_names.UNNAMED))
    return layout


def _stream(head: bytes) -> io.BufferedReader:
    return io.BufferedReader(io.BytesIO(head))


def read_head(file: File, options: ReadOptions) -> bytes:
    """The first whole lines. A fault past them is for the reader to report, with its place."""
    head = bytearray()
    with open_bytes(file.path, options, file.member) as stream, suppress(UnreadableError):
        while len(head) < options.max_document_bytes + _HEAD_BYTES:
            if not (chunk := stream.read1(_HEAD_BYTES)):
                break
            head += chunk
            if len(head) >= _HEAD_BYTES and b"\n" in chunk:
                # UTF-16 and UTF-32 are cut between characters, not at a line end.
                return bytes(head[: len(head) & ~3 if b"\0" in chunk else head.rindex(b"\n") + 1])
    return bytes(head)


def named_format(file: File, options: ReadOptions) -> FormatName | None:
    named = (_BY_SUFFIX[suffix] for suffix in reversed(file.suffixes) if suffix in _BY_SUFFIX)
    return options.format or next(named, None)


def detect_format(file: File, head: bytes, options: ReadOptions) -> FormatName:
    if options.format:
        return options.format
    for magic, name in _BY_MAGIC.items():
        if head.startswith(magic):
            return name
    named = named_format(file, options)
    if named not in (None, "conll"):
        return named
    if not named and jsonl.is_json(
        head[:4096].decode(options.encoding, "replace").lstrip("\ufeff")
    ):
        return "jsonl"
    lines = list(islice(numbered_lines(io.BytesIO(head), options), _HEAD_LINES))
    text = "".join(line for _, line in lines if isinstance(line, str))
    sentences = conll.sample_rows(conll.blocks(lines, options))
    rows = [row for sentence in sentences for row in sentence]
    if conllu.GLOBAL_COLUMNS.match(text) or _is_conllu(rows):
        return "conllu"
    if pairs.are_pairs(lines):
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
        return len(csv.find_sheet(iter(lines), options).header.names)
    except UnreadableError:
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
