"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
from pathlib import Path

import pyarrow as pa

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(table: pa.Table, path: Path) -> None:
    """Text that could be read as a formula gets a leading apostrophe. Numbers are left alone."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(inert, table.column_names))
        for batch in table.to_batches(10_000):
            writer.writerows(map(inert, row.values()) for row in batch.to_pylist())


def inert(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return "'" + value
    return value
