"""Sentences as CoNLL, CoNLL-U, JSON Lines, tokenised text and Parquet."""

import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dat_spark._util.arrays import whole
from dat_spark.corpus.schema import UNIVERSAL_TAGS
from dat_spark.errors import OutputError

TextFormat = Literal["conll", "conllu", "jsonl", "txt"]

TOTALS = pa.schema([(name, pa.int64()) for name in ("sentences", "tokens", "rewritten")])

_NOT_A_CELL = r"^ *$|[\t\r\n]"
_COMMENTS = ("mixture", "source", "model_labelled")


@dataclass(frozen=True)
class Totals:
    """What was written."""

    sentences: int = 0
    tokens: int = 0
    rewritten: int = 0

    @classmethod
    def of(cls, batch: pa.Table) -> Self:
        names = batch.column_names
        tokens = pc.sum(pc.list_value_length(batch["tokens"])).as_py() if "tokens" in names else 0
        rewritten = pc.sum(batch["rewritten"]).as_py() if "rewritten" in names else 0
        return cls(batch.num_rows, tokens or 0, rewritten or 0)

    @classmethod
    def added(cls, rows: pa.Table) -> Self:
        return cls(*(pc.sum(rows[name]).as_py() or 0 for name in TOTALS.names))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in TOTALS.names))

    def row(self) -> pa.Table:
        return pa.Table.from_pylist([asdict(self)], TOTALS)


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
        rows = (json.dumps(row, ensure_ascii=False, default=str) for row in batch.to_pylist())
        return "".join(f"{row}\n" for row in rows).encode()
    if format == "txt":
        _require_cells(batch, columns[0], r"^$|[\s\pZ\x0b\x1c-\x1f\x85]", "plain text")
        lines = pc.binary_join(batch[columns[0]], " ")
        return "".join(f"{line}\n" for line in lines.to_pylist()).encode()
    if format == "conllu":
        _require_cells(batch, columns[0], _NOT_A_CELL, "CoNLL-U")
        trees = (_conllu(row, columns[0]) for row in batch.to_pylist() if row["tokens"])
        return "".join(trees).encode()
    blocks = []
    for name in columns:
        _require_cells(batch, name, _NOT_A_CELL, "CoNLL")
    for words, *others in zip(*(batch[name].to_pylist() for name in columns), strict=True):
        filled = [["_"] * len(words) if cells is None else map(str, cells) for cells in others]
        blocks.append("".join("\t".join(row) + "\n" for row in zip(words, *filled, strict=True)))
    return "".join(f"{block}\n" for block in blocks).encode()


def _conllu(row: dict[str, Any], word_column: str) -> str:
    """Predictions take the place of the input's annotation. Other tags than UD's go into XPOS."""
    comments = {
        "newdoc id": None if row["sentence_index"] else row["document_id"],
        "sent_id": f"{row['document_id']}-{row['sentence_index'] + 1}",
        "text": row.get("text") if word_column == "tokens" else None,
    } | {name: row.get(name) for name in _COMMENTS}
    lines = [f"# {k} = {' '.join(str(v).split())}" for k, v in comments.items() if v is not None]
    words, prefix = row[word_column], "predicted_" if "predicted_labels" in row else ""
    annotations = (
        row.get(prefix + name) or ["_"] * len(words) for name in ("labels", "heads", "relations")
    )
    for number, (word, tag, head, relation) in enumerate(zip(words, *annotations, strict=True), 1):
        tags = f"{tag}\t_" if tag in UNIVERSAL_TAGS else f"_\t{tag}"
        lines.append(f"{number}\t{word}\t_\t{tags}\t_\t{head}\t{relation}\t_\t_")
    return "\n".join(lines) + "\n\n"


def _require_cells(batch: pa.Table, name: str, forbidden: str, format: str) -> None:
    """A token that reads back as none or as two would shift every label after it."""
    cells = whole(batch[name]).flatten().cast(pa.string())
    place = pc.index(pc.match_substring_regex(cells, forbidden), True).as_py()
    if place >= 0:
        row = batch.slice(pc.list_parent_indices(whole(batch[name]))[place].as_py(), 1)
        raise OutputError(
            f"{row['document_id'][0]}, sentence {row['sentence_index'][0]}: {format} can't hold "
            f"the token {cells[place].as_py()!r}; write .jsonl or Parquet instead"
        )
