"""A method's constants travel with each model, so tuning one changes no saved model."""

from dataclasses import asdict, dataclass
from typing import Self

import pyarrow as pa


@dataclass(frozen=True)
class StoredConstants:
    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        return cls(**table.to_pylist()[0])

    def to_table(self) -> pa.Table:
        return pa.Table.from_pylist([asdict(self)])
