"""Sentences as CoNLL, CoNLL-U, JSON Lines, tokenised text and Parquet."""

import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dat_spark._util.arrays import contiguous
from dat_spark.corpus.tabular.values import json_text
from dat_spark.corpus.writing.conllu import conllu_text
from dat_spark.errors import OutputError

TextFormat = Literal["conll", "conllu", "jsonl", "txt"]

_NOT_A_CELL = r"^ *$|[\t\r\n]"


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

    @classmethod
    def of(cls, batch: pa.Table) -> Self:
        names = batch.column_names
        tokens = pc.sum(pc.list_value_length(batch["tokens"])).as_py() if "tokens" in names else 0
        rewritten = pc.sum(batch["rewritten"]).as_py() if "rewritten" in names else 0
        is_tagged = {"predicted_labels", "entities", "model_id"} <= set(names)
        if not is_tagged:
            return cls(batch.num_rows, tokens or 0, rewritten or 0)
        entities = pc.sum(pc.list_value_length(batch["entities"])).as_py()
        reasons = Counter(batch["untagged"].to_pylist() if "untagged" in names else ())
        untagged = (reasons[reason] for reason in ("language", "menu", "code", "repeated"))
        return cls(batch.num_rows, tokens or 0, rewritten or 0, entities or 0, *untagged)

    @classmethod
    def added(cls, rows: pa.Table) -> Self:
        return cls(*(pc.sum(rows[name]).as_py() or 0 for name in TOTALS.names))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in TOTALS.names))

    def row(self) -> pa.Table:
        return pa.Table.from_pylist([asdict(self)], TOTALS)


TOTALS = pa.schema([(field.name, pa.int64()) for field in fields(Totals)])


def write_parquet(
    batches: Iterable[pa.Table], schema: pa.Schema, folder: Path, part: int = 0
) -> Totals:
    """One file of a Parquet folder. A task that runs twice leaves one whole file."""
    totals, draft = Totals(), folder / f".{uuid.uuid4().hex}.tmp"
    try:
        with pq.ParquetWriter(draft, schema, write_statistics=_flat_names(schema)) as writer:
            for batch in batches:
                writer.write_table(batch.cast(schema))
                totals += Totals.of(batch)
        draft.replace(folder / f"part-{part:06}.parquet")
    finally:
        draft.unlink(missing_ok=True)
    return totals


def _flat_names(schema: pa.Schema) -> list[str]:
    """No query can use the least and greatest word of a list, and finding them is slow."""
    return [field.name for field in schema if not pa.types.is_nested(field.type)]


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
        return conllu_text(batch, columns[0]).encode()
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
