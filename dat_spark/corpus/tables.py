"""Turn a user's table (Arrow, Parquet, Delta or a DataFrame) into sentences, a column at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, whole
from dat_spark.corpus.columns import Columns
from dat_spark.corpus.languages import is_wanted
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import BadRecordError, Rejected, Tally
from dat_spark.corpus.schema import WORDS, conformed, with_columns
from dat_spark.corpus.sentences import split_documents


def sentence_fields(schema: pa.Schema, options: ReadOptions) -> list[pa.Field]:
    columns = Columns.of(schema.names, options)
    for name, role in columns.names.items():
        kind = _plain(schema.field(name).type)
        is_listed = role != "text" and pa.types.is_list(kind)
        if role in ("tokens", "labels", "text") and kind != pa.string() and not is_listed:
            raise BadRecordError(f"the column {name!r} holds {kind}, not words or text")
    return columns.fields({field.name: _plain(field.type) for field in schema})


def sentences_of(
    rows: pa.Table, name: str, first: int, options: ReadOptions, tally: Tally
) -> pa.Table:
    """The sentences of rows `first` and on of the table `name`. Bad rows are left in the tally."""
    columns = Columns.of(rows.column_names, options)
    schema = pa.schema(sentence_fields(rows.schema, options))
    places = np.arange(rows.num_rows) + first
    ids = rows[columns.id_column].cast(pa.string()) if columns.id_column else None
    if ids is None or ids.null_count:
        numbered = pc.binary_join_element_wise(name, pa.array(places).cast(pa.string()), "#")
        ids = numbered if ids is None else pc.coalesce(ids, numbered)
    rows = with_columns(rows.rename_columns(list(columns.names.values())), document_id=ids)
    if not columns.is_raw:
        listed = {
            role: _listed(rows[role]) for role in ("tokens", "labels") if role in schema.names
        }
        rows = with_columns(rows, **listed)
        if "sentence_index" not in rows.column_names:
            rows = rows.append_column("sentence_index", pa.array(np.zeros(len(places), np.int64)))

    is_kept = np.ones(rows.num_rows, bool)
    for reason, is_bad in _faults(rows, columns.is_raw, options).items():
        tally.rejected += [Rejected(int(place), reason) for place in places[is_bad & is_kept]]
        is_kept &= ~is_bad
    sound = int(is_kept.sum())
    if options.languages and "language" in rows.column_names:
        is_kept &= [is_wanted(stated, options.languages) for stated in rows["language"].to_pylist()]
    tally.accepted += int(is_kept.sum())
    tally.filtered += sound - int(is_kept.sum())
    rows = rows if is_kept.all() else rows.filter(is_kept)
    return conformed(
        split_documents(rows, options.tokenisation) if columns.is_raw else rows, schema
    )


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type as Spark has it: no large, dictionary or unsigned forms, no nanoseconds."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return pa.string()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.int64() if pa.types.is_unsigned_integer(kind) else kind


def _listed(column: pa.ChunkedArray) -> pa.Array:
    if _plain(column.type) == pa.string():
        column = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(column.cast(pa.string())))
    return whole(column.cast(WORDS))


def _faults(rows: pa.Table, is_raw: bool, options: ReadOptions) -> dict[str, Bools]:
    def where(condition: pa.ChunkedArray) -> Bools:
        return np.array(condition.fill_null(False), bool)

    if is_raw:
        limit = options.max_document_bytes
        sizes = pc.binary_length(rows["text"].cast(pa.string()))
        return {Rejected.too_large(0, limit).reason: where(pc.greater(sizes, limit))}
    lengths = pc.list_value_length(rows["tokens"])
    limit = options.max_sentence_tokens
    faults = {
        "it has no words": where(lengths.is_null()),
        Rejected.too_long(0, limit).reason: where(pc.greater(lengths, limit)),
    }
    for role in {"tokens", "labels"} & set(rows.column_names):
        lists = whole(rows[role])
        if lists.flatten().null_count:
            parents = pc.list_parent_indices(lists).filter(lists.flatten().is_null())
            faults[f"one of its {role} is null"] = np.isin(np.arange(len(lists)), parents)
    if "labels" in rows.column_names:
        differs = pc.not_equal(lengths, pc.list_value_length(rows["labels"]))
        faults["its labels are not as many as its words"] = where(differs)
    return faults
