"""Trees as a CoNLL-U file."""

import gzip
import re
from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark.atomic import PathLike, staged
from dat_spark.corpus.writers import TOTALS, Totals
from dat_spark.dataset import Dataset
from dat_spark.errors import OutputError
from dat_spark.mixture.models.features import UNIVERSAL_TAGS
from dat_spark.mixture.models.treebank import ANNOTATIONS

_RENDERED = TOTALS.append(pa.field("bytes", pa.binary()))
_COMMENTS = ("text", "mixture", "source", "model_labelled")
_NOT_A_CELL = re.compile(r"^\s*$|[\t\r\n]")


def is_conllu(path: PathLike) -> bool:
    return str(path).lower().removesuffix(".gz").endswith(".conllu")


def write_conllu(trees: Dataset, path: PathLike, overwrite: bool = False) -> Totals:
    """One file, in order. A tag that is not a universal one goes into the XPOS column."""
    step, totals = partial(_render, str(path).lower().endswith(".gz")), Totals()
    with staged(path, overwrite) as draft, draft.open("wb") as file:
        for part in trees.map(step, _RENDERED).batches():
            file.writelines(part["bytes"].to_pylist())
            totals += Totals.added(part)
    return totals


def _render(packed: bool, batch: pa.Table) -> pa.Table:
    text = "".join(_sentence(row) for row in batch.to_pylist() if row["tokens"]).encode()
    content = gzip.compress(text, 6, mtime=0) if packed else text
    return Totals.of(batch).row().append_column("bytes", [[content]])


def _sentence(row: dict[str, Any]) -> str:
    place = f"{row['document_id']}-{row['sentence_index'] + 1}"
    comments = {
        "newdoc id": None if row["sentence_index"] else row["document_id"],
        "sent_id": place,
    }
    comments |= {name: row.get(name) for name in _COMMENTS}
    lines = [f"# {k} = {' '.join(str(v).split())}" for k, v in comments.items() if v is not None]
    if any(row.get(column) is None for column in ANNOTATIONS):
        raise OutputError(f"{place} has no tree; write .conll, .jsonl or Parquet instead")
    words = zip(row["tokens"], row["labels"], row["heads"], row["relations"], strict=True)
    for number, (word, tag, head, relation) in enumerate(words, 1):
        if _NOT_A_CELL.search(word):
            raise OutputError(
                f"{place}: CoNLL-U can't hold the token {word!r}; write .jsonl or Parquet instead"
            )
        tags = f"{tag}\t_" if tag in UNIVERSAL_TAGS else f"_\t{tag}"
        lines.append(f"{number}\t{word}\t_\t{tags}\t_\t{head}\t{relation}\t_\t_")
    return "\n".join(lines) + "\n\n"
