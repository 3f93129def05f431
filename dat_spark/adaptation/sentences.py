"""A batch of sentences as `predict` needs it: tokens, and their places in the text if known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from dat_spark.corpus.encoded import Encoded

_LAYOUT_COLUMNS = ("text", "starts", "ends", "text_start", "document_id")
# All that `predict` reads.
_COLUMNS = ("tokens", "sentence_index", *_LAYOUT_COLUMNS)


class TokenOffsets(NamedTuple):
    """Token i is `text[starts[i]:ends[i]]`, and `text` begins at `text_start` of its document."""

    text: str
    starts: list[int]
    ends: list[int]
    text_start: int | None = None
    document_id: str | None = None


@dataclass(frozen=True)
class Sentences:
    rows: pa.Table

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def encoded(self) -> Encoded:
        return Encoded.of(self.rows["tokens"])

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [words or [] for words in self.rows["tokens"].to_pylist()]

    @cached_property
    def layouts(self) -> Sequence[TokenOffsets | None]:
        """None for a sentence that came as tokens."""
        if not {"text", "starts", "ends"} <= set(self.rows.column_names):
            return [None] * len(self)
        columns = [
            self.rows[name].to_pylist() if name in self.rows.column_names else [None] * len(self)
            for name in _LAYOUT_COLUMNS
        ]
        return [
            None if None in row[:3] else TokenOffsets(*row) for row in zip(*columns, strict=True)
        ]

    def name(self, number: int) -> str:
        if not {"document_id", "sentence_index"} <= set(self.rows.column_names):
            return "the sentence"
        return f"{self.rows['document_id'][number]}, sentence {self.rows['sentence_index'][number]}"


def needed_columns(schema: pa.Schema) -> list[str]:
    """Those to select before a step that only predicts."""
    return [name for name in _COLUMNS if name in schema.names]
