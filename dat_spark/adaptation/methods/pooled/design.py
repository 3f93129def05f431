"""What kind of pooled model this is."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

import pyarrow as pa

from dat_spark.adaptation.methods.pooled.contexts import SourceSimilarity


@dataclass(frozen=True)
class Design:
    # What the span tagger finds: spans of names, plain tags, or where capitals were lost.
    finds: Literal["names", "tags", "capitals"]
    labels: list[str]
    is_online: bool
    # Whether the span tagger, and the frozen model after it, is given the text in lower case.
    folds_case: bool
    similarity: SourceSimilarity
    form_variety: float

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        row = table.to_pylist()[0]
        return cls(**row | {"similarity": SourceSimilarity(**row["similarity"])})

    def to_table(self) -> pa.Table:
        return pa.Table.from_pylist([asdict(self)])
