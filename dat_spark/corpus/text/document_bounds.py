"""Which rows of sentences belong to one document, so that no batch cuts one."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous
from dat_spark.corpus.schema import BATCH_SENTENCES, OWN_FIELDS

# Rows may lack `space_before`. More characters than this between two then end a document.
_LONGEST_UNKNOWN_GAP = 2


def column_of(rows: pa.Table, name: str) -> pa.Array:
    """One of our columns, or nulls if the rows lack it."""
    if name not in rows.column_names:
        return pa.nulls(len(rows), OWN_FIELDS[name].type)
    return contiguous(rows[name]).cast(OWN_FIELDS[name].type)


def has_offsets(rows: pa.Table) -> Bools:
    """Which rows came as raw text, and not as tokens."""
    columns = [column_of(rows, name).is_valid() for name in ("text", "starts", "ends")]
    return np.asarray(np.array(columns, bool).reshape(3, len(rows)).all(axis=0))


def gaps_before(rows: pa.Table) -> Ints:
    """The characters between each row and the row before it, or -1 where a document opens."""
    gaps = np.full(len(rows), -1)
    if len(rows) < 2 or "text_start" not in rows.column_names:
        return gaps
    starts, ids = column_of(rows, "text_start"), column_of(rows, "document_id").fill_null("")
    ends = pc.add(starts, pc.utf8_length(column_of(rows, "text")))
    distances = pc.subtract(starts[1:], ends[:-1]).fill_null(-1).to_numpy()
    stated = pc.utf8_length(column_of(rows, "space_before")[1:]).fill_null(-1).to_numpy()
    # Such rows do not say where their document ends either, so its length is bounded here.
    is_cut = column_of(rows, "sentence_index")[1:].fill_null(1).to_numpy() % BATCH_SENTENCES == 0
    is_next = np.where(
        stated < 0, (distances <= _LONGEST_UNKNOWN_GAP) & ~is_cut, distances == stated
    )
    is_raw = has_offsets(rows)
    is_next &= is_raw[1:] & is_raw[:-1] & np.array(pc.equal(ids[1:], ids[:-1]), bool)
    is_next &= np.array(column_of(rows, "space_after")[:-1].is_null(), bool)
    gaps[1:] = np.where(is_next, np.maximum(distances, -1), -1)
    return gaps


def between_documents(rows: pa.Table, cuts: Ints) -> Ints:
    """Each row number moved on to where the next document opens, or to the end."""
    openings = np.append(np.flatnonzero(gaps_before(rows) < 0), len(rows))
    return np.asarray(openings[np.searchsorted(openings, cuts)])


def whole_documents(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, with a document that a batch leaves unfinished moved into the next."""
    unfinished: list[pa.Table] = []
    for batch in batches:
        rows = pa.concat_tables([*unfinished, batch])
        last = rows[-1:] if len(rows) else rows
        if not has_offsets(last).any() or column_of(last, "space_after")[0].is_valid:
            unfinished = []
            yield rows
        else:
            opening = np.flatnonzero(gaps_before(rows) < 0)[-1]
            unfinished = [rows[opening:]]
            yield rows[:opening]
    yield from unfinished
