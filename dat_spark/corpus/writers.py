"""Sentences as CoNLL, CoNLL-U, JSON Lines, tokenised text and Parquet."""

import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dat_spark._util.arrays import contiguous
from dat_spark.corpus.reading.values import json_text
from dat_spark.corpus.schema import UNIVERSAL_TAGS
from dat_spark.errors import OutputError

TextFormat = Literal["conll", "conllu", "jsonl", "txt"]

_NOT_A_CELL = r"^ *$|[\t\r\n]"

_COMMENTS = ("mixture", "source", "model_labelled")
# A slash in an id is reserved for parallel treebanks.
_NOT_IN_AN_ID = re.compile(r"[\s/]+")


@dataclass(frozen=True)
class Totals:
    """What was written."""

    sentences: int = 0
    tokens: int = 0
    rewritten: int = 0
    entities: int = 0
    # Sentences, by the reason why they were not tagged.
    untagged_language: int = 0
    untagged_menu: int = 0
    untagged_code: int = 0
    untagged_repeated: int = 0
    untagged_rejected: int = 0

    @classmethod
    def of(cls, batch: pa.Table) -> Self:
        names = set(batch.column_names)
        counts = {"tokens": pc.list_value_length(batch["tokens"])} if "tokens" in names else {}
        counts |= {"rewritten": batch["rewritten"]} if "rewritten" in names else {}
        if {"predicted_labels", "entities", "model_id"} <= names:
            counts["entities"] = pc.list_value_length(batch["entities"])
            for name in TOTALS.names if "untagged" in names else ():
                if name.startswith("untagged_"):
                    counts[name] = pc.equal(batch["untagged"], name.removeprefix("untagged_"))
        return cls(len(batch), **{name: pc.sum(each).as_py() or 0 for name, each in counts.items()})

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in TOTALS.names))


TOTALS = pa.schema([(field.name, pa.int64()) for field in fields(Totals)])


def write_parquet(batches: Iterable[pa.Table], schema: pa.Schema, folder: Path, part: int) -> None:
    """One file of a Parquet folder. A task that runs twice leaves one whole file."""
    draft = folder / f".{uuid.uuid4().hex}.tmp"
    # No query can use the least and greatest word of a list, and finding them is slow.
    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    try:
        with pq.ParquetWriter(draft, schema, write_statistics=flat) as writer:
            for batch in batches:
                writer.write_table(batch.cast(schema))
        draft.replace(folder / f"part-{part:06}.parquet")
    finally:
        draft.unlink(missing_ok=True)


def rendered(batch: pa.Table, format: TextFormat, columns: Sequence[str]) -> bytes:
    """`columns` have a value for each token. CoNLL has them all; the first is the words."""
    if format == "jsonl":
        return "".join(f"{json_text(row)}\n" for row in batch.to_pylist()).encode()
    if format == "txt":
        _require_cells(batch, columns[0], r"^$|[\s\pZ\x0b\x1c-\x1f\x85]", "plain text")
        lines = pc.binary_join(batch[columns[0]], " ")
        return "".join(f"{line}\n" for line in lines.to_pylist()).encode()
    if format == "conllu":
        _require_cells(batch, columns[0], rf"{_NOT_A_CELL}|^[\s\pZ\x0b\x1c-\x1f\x85]+$", "CoNLL-U")
        return _conllu_text(batch, columns[0]).encode()
    blocks = []
    for name in columns:
        _require_cells(batch, name, _NOT_A_CELL, "CoNLL")
    for words, *others in zip(*(batch[name].to_pylist() for name in columns), strict=True):
        filled = [["_"] * len(words) if cells is None else map(str, cells) for cells in others]
        blocks.append("".join("\t".join(row) + "\n" for row in zip(words, *filled, strict=True)))
    return "".join(f"{block}\n" for block in blocks).encode()


def _require_cells(batch: pa.Table, name: str, forbidden: str, format: str) -> None:
    """A token that reads back as none or as two would shift every label after it."""
    cells = contiguous(batch[name]).flatten().cast(pa.string())
    place = pc.index(pc.match_substring_regex(cells, forbidden), True).as_py()
    if place >= 0:
        row = batch.slice(pc.list_parent_indices(contiguous(batch[name]))[place].as_py(), 1)
        raise OutputError(
            f"{row['document_id'][0]}, sentence {row['sentence_index'][0]}: {format} can't hold "
            f"the token {cells[place].as_py()!r}; write .jsonl or Parquet instead"
        )


def _conllu_text(batch: pa.Table, word_column: str) -> str:
    """Predictions take the place of the input's annotation. Other tags than UD's go into XPOS."""
    lines, uses = [], Counter[str]()
    for row in batch.to_pylist():
        if not row["tokens"]:
            continue
        document = _NOT_IN_AN_ID.sub("_", row["document_id"])
        name = f"{document}-{row['sentence_index'] + 1}"
        uses[name] += 1  # Several rows of a table may have one id.
        lines += [] if row["sentence_index"] else [f"# newdoc id = {_cell(row['document_id'])}"]
        lines += [f"# sent_id = {name}" + (f".{uses[name]}" if uses[name] > 1 else "")]
        lines += [*_sentence(row, word_column), ""]
    return normalize("NFC", "".join(f"{line}\n" for line in lines))


def _sentence(row: dict[str, Any], word_column: str) -> Iterator[str]:
    words = list(map(_cell, row[word_column]))
    prefix = "predicted_" if "predicted_labels" in row else ""
    tags, heads, relations = (
        row.get(prefix + name) or ["_"] * len(words) for name in ("labels", "heads", "relations")
    )
    multiwords = _multiwords(row, word_column)
    is_attached = [False] * len(words)
    if row.get("starts") and row.get("ends"):
        places = zip(row["starts"], row["ends"], strict=True)
        is_attached[:-1] = [before[1] == after[0] for before, after in pairwise(places)]

    lines, text, covered = [], [], -1
    for index, word in enumerate(words):
        misc = "_"
        if index > covered:
            covered, form = multiwords.get(index, (index, word))
            text += [form, "" if is_attached[covered] else " "]
            misc = "SpaceAfter=No" if is_attached[covered] else "_"
            if covered > index:
                lines.append("\t".join([f"{index + 1}-{covered + 1}", form, *"_" * 7, misc]))
                misc = "_"
        tag, relation = ("_".join(values[index].split()) or "_" for values in (tags, relations))
        upos, xpos = (tag, "_") if tag in UNIVERSAL_TAGS else ("_", tag)
        cells = [index + 1, word, "_", upos, xpos, "_", heads[index], relation, "_", misc]
        lines.append("\t".join(map(str, cells)))
    yield f"# text = {''.join(text).rstrip()}"
    yield from (f"# {name} = {_cell(row[name])}" for name in _COMMENTS if row.get(name) is not None)
    yield from lines


def _multiwords(row: dict[str, Any], word_column: str) -> dict[int, tuple[int, str]]:
    """The last word and the form of each, by its first word. One that was rewritten is gone."""
    found = {}
    for multiword in row.get("multiword_tokens") or ():
        first, last = multiword["first_token"], multiword["last_token"]
        is_unchanged = row[word_column][first : last + 1] == row["tokens"][first : last + 1]
        if is_unchanged and 0 <= first < last < len(row["tokens"]):
            found[first] = last, _cell(multiword["text"])
    return found


def _cell(value: object) -> str:
    return " ".join(str(value).split())
