"""Which job wrote a table, told from its columns, so that only that job replaces it."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark.io.location import Entry, Location

DELTA_LOG = "_delta_log"

# The first that fits decides. Release 1 left no other mark on its tables.
_KINDS = {
    "the sentences of stream": {"document_id", "batch_id", "delivery_id"},
    "the result of tag": {"document_id", "model_id", "predicted_labels"},
    "the entities of tag": {"document_id", "model_id", "first_token"},
    "the result of translate": {"document_id", "model_id", "translation"},
    "the result of mixture": {"document_id", "mixture"},
    "a list of rejected records": {"file", "place", "reason"},
}
_PART = re.compile(r"part-\d+.*\.parquet")
# What Hadoop and its relatives leave beside the parts, and our own drafts.
_MARKER = re.compile(r"_SUCCESS|_(started|committed)_\d+|\..*\.crc|\.dat-[0-9a-f]+|\.DS_Store")


def kind_objection(old: Collection[str], new: Collection[str]) -> str | None:
    """Why a table with the columns `old` may not be replaced by one with `new`."""
    old_kind, new_kind = (_kind(set(names)) for names in (old, new))
    if old_kind is None:
        return None if set(old) == set(new) else "is a table that this job did not write"
    return None if old_kind == new_kind else f"is {old_kind}, which this job does not write"


def names_objection(names: Collection[str]) -> str | None:
    """Why a folder with these entries is not a Parquet table of ours."""
    if DELTA_LOG in names:
        return "is a Delta table, and this job writes plain Parquet (see --output-format)"
    others = [name for name in names if not (_PART.fullmatch(name) or _MARKER.fullmatch(name))]
    return f"is a folder of other things, such as {others[0]}" if others else None


def parquet_objection(new: Collection[str] | None, folder: Location, _: list[Entry]) -> str | None:
    """With `new` None, the columns of the result are not yet known."""
    held = folder.children()
    if reason := names_objection([entry.location.name for entry in held]):
        return reason
    parts = [entry for entry in held if _PART.fullmatch(entry.location.name)]
    if folders := [entry.location.name for entry in parts if entry.is_folder]:
        return f"is a folder of other things, such as {folders[0]}"
    # A table's parts share their columns. The two ends show most strays.
    for entry in {*parts[:1], *parts[-1:]} if new is not None else ():
        try:
            with entry.location.open() as file:
                old = pq.read_schema(file).names
        except pa.ArrowInvalid:
            return f"holds {entry.location.name}, which is not Parquet"
        if reason := kind_objection(old, new or ()):
            return reason
    return None


def delta_objection(new: Collection[str] | None, folder: Location, held: list[Entry]) -> str | None:
    """Spark checks the columns of a Delta table. Only a local Parquet table can turn into one."""
    if (folder / DELTA_LOG).is_folder():
        return None
    return parquet_objection(new, folder, held) if folder.is_local else "is not a Delta table"


def _kind(names: set[str]) -> str | None:
    return next((kind for kind, columns in _KINDS.items() if columns <= names), None)
