"""The groups of a corpus: by any column, or by host, day or document."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.errors import ConfigError

WHOLE = ""
"""The group of every sentence in a corpus."""
MISSING = "(none)"

# A name, the column that it is taken from, and the pattern that takes it.
_DERIVED = {
    "host": ("url", r"^[^/]*//(?:[^/@]*@)?(?P<value>\[[^\]]*\]|[^/:?#]*)"),
    "day": ("date", r"^\s*(?P<value>\d{4}-\d\d-\d\d)"),
    "document": ("document_id", None),
}


@dataclass(frozen=True)
class Grouping:
    """Gives each sentence the name of its group. With no column, that is `WHOLE`."""

    columns: tuple[str, ...] = ()
    pattern: str | None = None

    @classmethod
    def of(cls, name: str | None, schema: pa.Schema) -> Self:
        if not name:
            return cls()
        column, pattern = (name, None) if name in schema.names else _DERIVED.get(name, (name, None))
        plain = [field.name for field in schema if not pa.types.is_nested(field.type)]
        if column not in plain:
            derived = [known for known, (origin, _) in _DERIVED.items() if origin in plain]
            choices = ", ".join(plain + derived) or "nothing"
            raise ConfigError(f"can't group by {name}; this corpus can be grouped by: {choices}")
        return cls((column,), pattern)

    def __call__(self, batch: pa.Table) -> pa.Array:
        if not self.columns:
            return pa.repeat(WHOLE, len(batch))
        names = contiguous(batch[self.columns[0]]).cast(pa.string())
        if self.pattern:
            names = pc.utf8_lower(pc.struct_field(pc.extract_regex(names, self.pattern), "value"))
        return pc.if_else(pc.equal(names, WHOLE), MISSING, names).fill_null(MISSING)
