"""Fit loosely typed values, such as JSON's, into typed columns without losing any."""

import json
from typing import Any

import pyarrow as pa

from dat_spark.corpus.schema import OTHER_FIELDS, OWN_NAMES, WORDS, with_columns

_OTHER = OTHER_FIELDS[0].name
_LARGEST_EXACT = 2**53


def type_of(value: Any) -> pa.DataType | None:
    """The type of a column for this value, or None if it belongs in `other_fields`."""
    match value:
        case str():
            return pa.string()
        case bool():
            return pa.bool_()
        case int() if -(2**63) <= value < 2**63:
            return pa.int64()
        case float():
            return pa.float64()
        case list() | tuple() if all(isinstance(item, str) for item in value):
            return WORDS
    return None


def table_of(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """Rows as a table. A value with no column of its type goes into `other_fields`."""
    types = dict(zip(schema.names, schema.types, strict=True))
    own = OWN_NAMES & types.keys()
    for row in rows:
        misfits = [name for name in row.keys() - own if not _fits(row[name], types.get(name))]
        if misfits:
            others = {name: row.pop(name) for name in sorted({*misfits, *({_OTHER} & row.keys())})}
            row[_OTHER] = json.dumps(others, ensure_ascii=False)
    return pa.Table.from_pylist(rows, schema)


def with_strays_folded(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with the columns that the schema lacks as JSON, in `other_fields`."""
    strays = [name for name in table.column_names if name not in schema.names]
    if not strays:
        return table
    rows = table.select(strays + [name for name in table.column_names if name == _OTHER])
    others = [json.dumps(row, ensure_ascii=False, default=str) for row in rows.to_pylist()]
    return with_columns(table, **{_OTHER: pa.array(others, pa.string())})


def _fits(value: Any, wanted: pa.DataType | None) -> bool:
    if value is None or wanted is None:
        return value is None
    kind = type_of(value)
    if kind == pa.int64() and wanted == pa.float64():
        return bool(abs(value) <= _LARGEST_EXACT)
    return bool(kind is not None and kind == wanted)
