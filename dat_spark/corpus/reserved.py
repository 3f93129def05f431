"""A job adds columns to its input. A user's column of the same name is kept as `input_…`."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TypeVar

import pyarrow as pa

from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import WORDS, input_name

Rows = TypeVar("Rows", bound=Dataset)

# Every output has these, and a job's other columns come after the first of them.
_SIGNATURE = {"translation": WORDS, "rewritten": pa.int64(), "model_id": pa.string()}


def keep_input_columns(rows: Rows, added: Iterable[pa.Field]) -> Rows:
    """The rows, with each column that `added` would replace renamed, in whatever letter case.

    A column of our own earlier output keeps its name, and so is replaced. Call this before a job's
    first step, with all the fields that the job adds.
    """
    types = {field.name.lower(): field.type for field in added}
    earlier, names = _earlier_output(rows.schema), list(rows.schema.names)
    for place, field in enumerate(rows.schema):
        if (kind := types.get(field.name.lower())) is None:
            continue
        if not (field.name in earlier and field.name in types and field.type.id == kind.id):
            names[place] = input_name(field.name, names)
    if names == rows.schema.names:
        return rows
    schema = pa.schema(map(pa.Field.with_name, rows.schema, names))
    return rows.map(partial(_renamed, names), schema)


def _earlier_output(schema: pa.Schema) -> Sequence[str]:
    types = dict(zip(schema.names, schema.types, strict=True))
    if not all(name in types and types[name].id == kind.id for name, kind in _SIGNATURE.items()):
        return []
    return list(schema.names[min(map(schema.names.index, _SIGNATURE)) :])


def _renamed(names: list[str], batch: pa.Table) -> pa.Table:
    return batch.rename_columns(names)
