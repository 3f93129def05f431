"""What kind of pooled model this is."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

import pyarrow as pa

from dat_spark.adaptation.methods.pooled.contexts import Register


@dataclass(frozen=True)
class Design:
    # What the reader finds: spans of names, plain tags, or where capitals were lost.
    finds: Literal["names", "tags", "capitals"]
    labels: list[str]
    is_online: bool
    # Whether the reader, and the frozen model after it, is given the text in lower case.
    folds_case: bool
    register: Register
    boldness: float

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        row = table.to_pylist()[0]
        return cls(**row | {"register": Register(**row["register"])})

    def to_table(self) -> pa.Table:
        return pa.Table.from_pylist([asdict(self)])
