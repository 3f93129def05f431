"""Fit loosely typed values, such as JSON's, into typed columns without losing any."""

import base64
import json
from collections import defaultdict
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa

from dat_spark.corpus.reading.records import ContentError
from dat_spark.corpus.schema import OTHER_FIELDS, OWN_NAMES, WORDS, conformed, with_columns

_OTHER = OTHER_FIELDS[0].name
_LARGEST_EXACT = 2**53
_STRING, _BOOLEAN, _INTEGER, _FLOAT = pa.string(), pa.bool_(), pa.int64(), pa.float64()
_ALWAYS_FITTING = {_STRING: str, _BOOLEAN: bool, _FLOAT: float}


def _as_json(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    is_whole = isinstance(value, Decimal) and not value.as_tuple().exponent
    return int(value) if is_whole else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_json)


def json_text(value: object) -> str:
    """Valid JSON for any value: NaN and infinity are null, and bytes are Base64."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        loose = json.dumps(value, default=_as_json)
        return _ENCODER.encode(json.loads(loose, parse_constant=lambda _: None))


def type_of(value: Any) -> pa.DataType | None:
    """The type of a column for this value, or None if it belongs in `other_fields`."""
    match value:
        case str():
            return _STRING
        case bool():
            return _BOOLEAN
        case int() if -(2**63) <= value < 2**63:
            return _INTEGER
        case float():
            return _FLOAT
        case list() | tuple() if all(isinstance(item, str) for item in value):
            return WORDS
    return None


def table_of(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """The columns that the rows fill. A value that fits none goes into `other_fields`."""
    types = dict(zip(schema.names, schema.types, strict=True))
    names = set(chain.from_iterable(rows))
    others = defaultdict[int, dict[str, Any]](dict)
    if unknown := names - types.keys():
        for place, row in enumerate(rows):
            if found := {n: row[n] for n in row.keys() & unknown if row[n] is not None}:
                others[place] = found
    columns = {name: [row.get(name) for row in rows] for name in types if name in names}
    for name in columns.keys() - OWN_NAMES:
        values, kind = columns[name], types[name]
        if set(map(type, values)) - {type(None), _ALWAYS_FITTING.get(kind)}:
            for place, value in enumerate(values):
                if not _fits(value, kind):
                    others[place][name], values[place] = value, None
    if others:
        earlier = columns.setdefault(_OTHER, [None] * len(rows))
        for place, values_left in others.items():
            earlier[place] = _merged(earlier[place], dict(sorted(values_left.items())))
    return pa.table({n: pa.array(values, types.get(n, _STRING)) for n, values in columns.items()})


def fitted(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly this schema. A column that it can't hold goes into `other_fields`."""
    unknown = [name for name in table.column_names if not _casts(table[name], schema, name)]
    filled = [name for name in unknown if table[name].null_count < len(table)]
    kept = table.drop_columns(unknown)
    if filled:
        if _OTHER not in schema.names:
            raise ContentError("it has values that fit no column that the corpus started with")
        earlier = kept[_OTHER].to_pylist() if _OTHER in kept.column_names else [None] * len(table)
        others = map(_merged, earlier, table.select(filled).to_pylist())
        kept = with_columns(kept, **{_OTHER: pa.array(others, _STRING)})
    return conformed(kept, schema)


def _casts(column: pa.ChunkedArray, schema: pa.Schema, name: str) -> bool:
    try:
        column.cast(schema.field(name).type)
    except (KeyError, pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return False
    return True


def _merged(earlier: object, values: dict[str, Any]) -> str:
    return json_text(values if earlier is None else values | {_OTHER: earlier})


def _fits(value: Any, wanted: pa.DataType) -> bool:
    if value is None:
        return True
    kind = type_of(value)
    if kind is _INTEGER and wanted == _FLOAT:
        return bool(abs(value) <= _LARGEST_EXACT)
    return bool(kind is not None and kind == wanted)
