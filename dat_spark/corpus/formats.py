"""Tell a file's format from its name and, where that is not enough, from its first lines."""

import io
from collections import Counter
from contextlib import suppress
from itertools import islice

import regex

from dat_spark.corpus.files import File
from dat_spark.corpus.options import FormatName, ReadOptions
from dat_spark.corpus.readers import conll, conllu, csv, parquet
from dat_spark.corpus.records import Rejected, UnreadableError
from dat_spark.corpus.streams import numbered_lines, open_bytes

_BY_SUFFIX: dict[str, FormatName] = {
    **dict.fromkeys(("conll", "iob", "iob2", "bio", "bioes"), "conll"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("warc", "wet", "wat"), "warc"),
    "conllu": "conllu",
    "csv": "csv",
    "parquet": "parquet",
    "tok": "tokens",
}
_HEAD_BYTES = 1 << 18
# The driver looks at every file, so it looks no further than it must.
_HEAD_BLOCKS, _HEAD_LINES = 200, 1_000

_ATTACHED_MARK = regex.compile(
    r"[,;.!?\u3002\uff0c](?:(?<=\p{L}{3}[,;.!?])[\"'\p{Pf}]?(?!\S)|(?<=[\u3002\uff0c])\S)"
)
_LONE_MARK = regex.compile(r" [,;.!?](?!\S)")
_TAG = regex.compile(r"[^\p{Ll}]+|[BIESLU]-.+")


def read_head(path: str, options: ReadOptions) -> bytes:
    """The first whole lines. A fault past them is for the reader to report, with its place."""
    head = bytearray()
    with open_bytes(path, options) as stream, suppress(UnreadableError):
        while len(head) < options.max_document_bytes and (chunk := stream.read1(_HEAD_BYTES)):
            head += chunk
            if len(head) >= _HEAD_BYTES and b"\n" in chunk:
                # UTF-16 is cut at an even length, not at a line end.
                return bytes(head[: len(head) & ~1 if b"\0" in chunk else head.rindex(b"\n") + 1])
    return bytes(head)


def named_format(file: File, options: ReadOptions) -> FormatName | None:
    named = (_BY_SUFFIX[suffix] for suffix in reversed(file.suffixes) if suffix in _BY_SUFFIX)
    return options.format or next(named, None)


def detect_format(file: File, head: bytes, options: ReadOptions) -> FormatName:
    if options.format:
        return options.format
    if head.startswith(b"WARC/"):
        return "warc"
    if head.startswith(parquet.MAGIC):
        return "parquet"
    named = named_format(file, options)
    if named not in (None, "conll"):
        return named
    sentences = [
        [conll.cells(line) for line in block[1] if not line.startswith("# ")]
        for block in islice(conll.blocks(io.BytesIO(head), options), _HEAD_BLOCKS)
        if not isinstance(block, Rejected)
    ]
    rows = [row for sentence in sentences for row in sentence]
    if rows and all(len(row) == len(conllu.NAMES) and row[0][0].isdecimal() for row in rows):
        return "conllu"
    if named:
        return named
    lines = list(islice(numbered_lines(io.BytesIO(head), options), _HEAD_LINES))
    text = "".join(line for _, line in lines if isinstance(line, str))
    if text.lstrip().startswith('{"'):
        return "jsonl"
    is_conll = _is_conll(rows, has_tabs="\t" in text, has_gaps=len(sentences) > 1)
    has_a_token_a_row = is_conll and len(sentences) > 1 and " " not in text
    if ("tsv" in file.suffixes or "\t" in text) and not has_a_token_a_row:
        with suppress(UnreadableError):
            if len(csv.find_header(lines, options).names) > 1 or not is_conll:
                return "csv"
    if is_conll:
        return "conll"
    if "tsv" in file.suffixes:
        return "csv"
    return "text" if len(_ATTACHED_MARK.findall(text)) > len(_LONE_MARK.findall(text)) else "tokens"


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
