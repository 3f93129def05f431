"""Users' Arrow columns in types that Spark has too, so that both engines give the same rows."""

import warnings

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.tabular.values import json_text
from dat_spark.errors import DatSparkWarning

_WIDER = {
    **dict.fromkeys((pa.uint8(), pa.uint16(), pa.uint32()), pa.int64()),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys((pa.large_binary(), pa.binary_view()), pa.binary()),
}
_SPARK_HAS = (
    *(pa.types.is_boolean, pa.types.is_signed_integer, pa.types.is_floating),
    *(pa.types.is_decimal128, pa.types.is_date32, pa.types.is_binary),
)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


def portable_type(kind: pa.DataType) -> pa.DataType:
    """No large, dictionary or unsigned forms, and no nanoseconds. What Spark lacks is a string."""
    if isinstance(kind, pa.BaseExtensionType):
        return portable_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return portable_type(kind.value_type)
    if pa.types.is_map(kind):
        return pa.map_(portable_type(kind.key_type), portable_type(kind.item_type))
    if any(is_list(kind) for is_list in _LISTS):
        return pa.list_(portable_type(kind.value_type))
    if pa.types.is_struct(kind) and kind.num_fields:
        return pa.struct((field.name, portable_type(field.type)) for field in kind)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    return _WIDER.get(kind) or (kind if any(has(kind) for has in _SPARK_HAS) else pa.string())


def portable(table: pa.Table) -> pa.Table:
    """The table in portable types."""
    columns = list(map(_portable_column, table.column_names, table.columns))
    return pa.table(columns, table.column_names)


def _portable_column(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = portable_type(column.type)
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        cut = column.cast(options=pc.CastOptions(kind, allow_time_truncate=True))
        message = f"the times in {name!r} are cut to microseconds, which is all that Spark holds"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
        return cut
    except pa.ArrowNotImplementedError:
        values = column.to_pylist()
        if kind == pa.string():
            values = [None if value is None else json_text(value) for value in values]
        return pa.chunked_array([pa.array(values, kind)])
