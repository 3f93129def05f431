"""The texts inside a table's columns, however deeply they are nested, and the table with others."""

import json
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from dat_spark.corpus.schema import OTHER_FIELDS


class Cell(NamedTuple):
    row: int
    column: str
    # The name of the innermost field that holds the text, which hints at what it is.
    heading: str
    text: str


def cells_of(table: pa.Table) -> list[Cell]:
    """Every string, key and number of a table, as text."""
    cells: list[Cell] = []

    def note(cell: Cell) -> str:
        cells.append(cell)
        return cell.text

    _rewritten(table, note)
    return cells


def with_texts(table: pa.Table, texts: Iterable[str]) -> pa.Table:
    """The table with a new text for each of its `cells_of`.

    The types stay, so a number or a binary value whose text has changed becomes null.
    """
    remaining = iter(texts)
    return _rewritten(table, lambda _: next(remaining))


def _rewritten(table: pa.Table, rewrite: Callable[[Cell], str]) -> pa.Table:
    for place, field in enumerate(table.schema):
        if pa.types.is_temporal(field.type):
            continue
        old = table[place].to_pylist()
        new = [
            _walk(v, Cell(row, field.name, field.name, ""), rewrite) for row, v in enumerate(old)
        ]
        if new != old:
            table = table.set_column(place, field.with_nullable(True), pa.array(new, field.type))
    return table


def _walk(value: Any, place: Cell, rewrite: Callable[[Cell], str]) -> Any:
    is_json = place.column == OTHER_FIELDS[0].name
    match value:
        case str() if is_json and place.heading == place.column and (fields := _object(value)):
            new = _walk(fields, place._replace(heading=""), rewrite)
            return value if new == fields else json.dumps(new, ensure_ascii=False)
        case str():
            return rewrite(place._replace(text=value))
        case int() | float() | Decimal() | bytes():
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            text = "" if isinstance(value, bool) else text.removesuffix(".0")
            return value if rewrite(place._replace(text=text)) == text else None
        case dict() if is_json:
            return _entries(value.items(), place, rewrite)
        case dict():  # A struct, whose keys belong to the schema.
            return {k: _walk(v, place._replace(heading=k), rewrite) for k, v in value.items()}
        case [tuple(), *_]:  # A map.
            return list(_entries(value, place, rewrite).items())
        case list():
            return [_walk(item, place, rewrite) for item in value]
    return value


def _entries(
    pairs: Iterable[tuple[Any, Any]], place: Cell, rewrite: Callable[[Cell], str]
) -> dict[Any, Any]:
    """Keys must be distinct and not null, so one that would not be gets its entry's number."""
    entries: dict[Any, Any] = {}
    for number, (old, value) in enumerate(pairs):
        key = _walk(old, place._replace(heading=""), rewrite)
        if key is None or key in entries:
            key = f"{key} {number}" if isinstance(old, str) else type(old)(number)
        entries[key] = _walk(value, place._replace(heading=str(old)), rewrite)
    return entries


def _object(text: str) -> dict[str, Any] | None:
    """A user's own column of this name need not hold JSON."""
    try:
        return found if isinstance(found := json.loads(text), dict) else None
    except ValueError:
        return None
