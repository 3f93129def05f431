"""Labelled sentences as a model keeps them, so that it can be learned again without their file."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous, hash_strings
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.documents import needed_columns

_LABEL_MAP = pa.schema({"old": pa.string(), "new": pa.string()})


def label_tables(parts: Sequence[pa.Table], renames: Mapping[str, str]) -> dict[str, pa.Table]:
    """Where two parts have the same sentence, the later holds. `renames` has lower-case keys."""
    kept, taken = [], np.empty(0, np.int64)
    for part in reversed(parts):
        keys = sentence_keys(part)
        # A stated language decides which frozen model a sentence teaches.
        further = [name for name in ("labels", "language") if name in part.column_names]
        kept.append(
            part.select(needed_columns(part.schema) + further).filter(~np.isin(keys, taken))
        )
        taken = np.append(taken, keys)
    rows = pa.concat_tables(kept[::-1], promote_options="permissive").combine_chunks()
    if "document_id" in rows.column_names:
        # The ids may be paths, on which a model must not depend.
        numbers = contiguous(rows["document_id"]).dictionary_encode().indices
        rows = with_columns(rows, document_id=numbers.cast(pa.string()))
    return {"labels": rows, "label_map": label_map_table(renames)}


def label_map_table(renames: Mapping[str, str]) -> pa.Table:
    return pa.table([list(renames), list(renames.values())], schema=_LABEL_MAP)


def renames_in(tables: Mapping[str, pa.Table]) -> dict[str, str]:
    rows = tables.get("label_map", _LABEL_MAP.empty_table()).to_pylist()
    return {row["old"]: row["new"] for row in rows}


def sentence_keys(rows: pa.Table) -> Ints:
    """A hash of each row's characters, however they were cut into tokens."""
    return hash_strings(pc.binary_join(contiguous(rows["tokens"]), "").fill_null(""))
