"""CoNLL-U. Its words are the syntactic ones: ranges and empty nodes are passed over."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.readers.conll import Block, Documents, blocks
from dat_spark.corpus.records import Outcome, Rejected, UnreadableError
from dat_spark.corpus.schema import LABELS, SENTENCE, TREES

NAMES = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_HEAD, _RELATION = NAMES.index("head"), NAMES.index("deprel")


def fields(head: BinaryIO, options: ReadOptions) -> list[pa.Field]:
    return SENTENCE + LABELS + TREES


def records(stream: BinaryIO, options: ReadOptions) -> Iterator[Outcome]:
    word, label = _index(options.word_column or "form"), _index(options.label_column or "upos")
    documents = Documents()
    for block in blocks(stream, options):
        if isinstance(block, Rejected):
            yield block
        elif outcome := _sentence(block, word, label, documents):
            yield outcome


def _index(column: str | int) -> int:
    name = str(column).lower()
    if name in NAMES:
        return NAMES.index(name)
    if name.isdecimal() and 1 <= int(name) <= len(NAMES):
        return int(name) - 1
    raise UnreadableError(f"no column {column!r}: CoNLL-U has {', '.join(NAMES)}")


def _sentence(block: Block, word: int, label: int, documents: Documents) -> Outcome | None:
    rows, numbers = list[list[str]](), []
    for number, line in enumerate(block[1], block[0]):
        if line.startswith("#"):
            documents.read_comment(number, line)
            continue
        row = line.split("\t") if "\t" in line else line.split()
        if len(row) != len(NAMES):
            return Rejected(number, f"{len(row)} columns where CoNLL-U has {len(NAMES)}")
        if "-" in row[0] or "." in row[0]:
            continue
        if row[0] != str(len(rows) + 1):
            return Rejected(number, f"word {row[0]!r} where word {len(rows) + 1} should be")
        rows.append(row)
        numbers.append(number)
    if not rows:
        return None
    columns: dict[str, Any] = {"tokens": [row[word] for row in rows]}
    if any(row[label] != "_" for row in rows):
        columns["labels"] = [row[label] for row in rows]
    if any(row[_HEAD] != "_" for row in rows):
        for number, row in zip(numbers, rows, strict=True):
            if not row[_HEAD].isdecimal() or int(row[_HEAD]) > len(rows):
                return Rejected(number, f"the head {row[_HEAD]!r} is not a word of the sentence")
        columns["heads"] = [int(row[_HEAD]) for row in rows]
        columns["relations"] = [row[_RELATION] for row in rows]
    return documents.record(block[0], columns)
