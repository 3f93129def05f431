"""Tell a file's format and columns from its name and, where that is not enough, its first lines."""

import io
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa
import regex

from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.reading import streams
from dat_spark.corpus.reading.checking import with_partitions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.lines import Line
from dat_spark.corpus.reading.pieces import READERS, Piece
from dat_spark.corpus.reading.readers import conll, conllu, parquet, plain
from dat_spark.corpus.reading.records import CONTENT_FAULTS, FileLayout, Record, UnreadableError
from dat_spark.corpus.schema import CRAWL, OFFSETS, SENTENCE
from dat_spark.corpus.tabular.columns import Columns
from dat_spark.corpus.tabular.sheets import text_header
from dat_spark.corpus.tabular.tables import UNNAMED_LABELS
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
_BY_MAGIC: dict[bytes, FormatName] = {
    b"WARC/": "warc",
    parquet.MAGIC: "parquet",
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
                name = detect_format(file, stream.peek(), options)
                layout = layout_of(name, stream, options)
    except CONTENT_FAULTS:
        return Piece(file, name), []
    types = {field.name: field.type for field in layout.fields}
    types = with_partitions(types, dict.fromkeys(file.partitions, pa.string()))
    return Piece(file, name), [replace(layout, fields=list(pa.schema(types)))]


def _named_format(file: File, options: ReadOptions) -> FormatName | None:
    named = (_BY_SUFFIX[suffix] for suffix in reversed(file.suffixes) if suffix in _BY_SUFFIX)
    return options.format or next(named, None)


def layout_of(name: FormatName, stream: io.BufferedReader, options: ReadOptions) -> FileLayout:
    if name in _FIXED_COLUMNS:
        return FileLayout(_FIXED_COLUMNS[name])
    outcomes = READERS[name](stream, options)
    layout = next(outcomes)
    assert isinstance(layout, FileLayout)
    if options.label_names or name == "parquet":  # Its schema has shown what its labels are.
        return layout
    first = (found for found in islice(outcomes, _RECORDS_WITH_LABELS) if isinstance(found, Record))
    if unnamed(label for record in first for label in record.columns.get("labels") or ()):
        return replace(layout, ambiguities=(*layout.ambiguities, UNNAMED_LABELS))
    return layout


def detect_format(file: File, start: bytes, options: ReadOptions) -> FormatName:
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
        return len(text_header(lines, options, partial(Columns.of, options=options))[1])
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
