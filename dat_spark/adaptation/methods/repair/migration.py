"""Bring the tables of a repair model of an earlier format version up to date."""

import pyarrow as pa


def migrated(tables: dict[str, pa.Table], version: int) -> dict[str, pa.Table]:
    if version > 2:
        return tables
    return tables | {"edges": pa.table({"may_start": ["$£€¥@"], "may_end": [".)%"]})}
