"""Read and check a list of patterns."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.rescorers.patterns.matching import HIDE, PATTERNS, compiled
from dat_spark.corpus.tabular.sheets import named_rows
from dat_spark.corpus.text.labels import OUTSIDE, is_outside
from dat_spark.errors import InputError
from dat_spark.io.location import PathLike

# A file with the columns `type` and `pattern` or `phrase`, or pairs of an expression and a type.
Patterns = PathLike | Mapping[str, str] | Iterable[tuple[str, str]]

_BOUNDARY_OUTSIDE_ASCII = re.compile(r"\\b[^\x00-\x7f]|[^\x00-\x7f]\\b")


def read_patterns(given: Patterns, encoding: str = "utf-8") -> pa.Table:
    if isinstance(given, str | os.PathLike):
        return pa.Table.from_pylist(list(_file_rows(given, encoding)), PATTERNS)
    rows = []
    for number, entry in enumerate(given.items() if isinstance(given, Mapping) else given, 1):
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise InputError(f"patterns, entry {number}: expected a pattern and its type")
        rows.append(pattern_row(*entry, origin=f"patterns, entry {number}"))
    return pa.Table.from_pylist(rows, PATTERNS)


def pattern_tables(patterns: pa.Table) -> dict[str, pa.Table | None]:
    """For `Model.with_tables`. `hidden` changes the views, so it outlasts `Model.before`."""
    hides = pc.any(pc.equal(patterns["type"], HIDE)).as_py()
    return {"patterns": patterns if len(patterns) else None, "hidden": patterns if hides else None}


def joined_patterns(earlier: pa.Table, later: pa.Table) -> pa.Table:
    """A pattern that is in both keeps its place, and gets its later type."""
    rows = {(r["pattern"], r["is_phrase"]): r for r in earlier.to_pylist() + later.to_pylist()}
    return pa.Table.from_pylist(list(rows.values()), PATTERNS)


def pattern_row(pattern: Any, kind: Any, origin: str, is_phrase: bool = False) -> dict[str, Any]:
    import re2

    if not isinstance(pattern, str) or not pattern.strip():
        raise InputError(f"{origin}: the pattern is missing, or is not text")
    if not isinstance(kind, str) or len(kind.split()) != 1:
        raise InputError(f"{origin}: {pattern!r} needs a type such as ORG, or O, or hide")
    try:
        is_empty = compiled(pattern, is_phrase).fullmatch("")
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise InputError(
            f"{origin}: {pattern!r} is not a pattern that RE2 reads ({cause}); it has no "
            "look-around and no back-references"
        ) from error
    if is_empty:
        raise InputError(f"{origin}: {pattern!r} matches empty text; write + in place of *")
    if not is_phrase and _BOUNDARY_OUTSIDE_ASCII.search(pattern):
        raise InputError(f"{origin}: \\b knows only ASCII letters; give {pattern!r} as a phrase")
    kind = OUTSIDE if is_outside(kind) else HIDE if kind.lower().strip() == HIDE else kind.strip()
    return {"pattern": pattern, "is_phrase": is_phrase, "type": kind}


def _file_rows(path: PathLike, encoding: str) -> Iterator[dict[str, Any]]:
    for number, cells in named_rows(path, ["type"], encoding, min_columns=2):
        pattern, phrase, kind = (
            str(cell) if type(cell) is int else cell
            for cell in (cells.get(name, "") for name in ("pattern", "phrase", "type"))
        )
        origin = f"{path}, line {number}"
        if bool(pattern) == bool(phrase):
            raise InputError(
                f"{origin}: fill in either the column 'pattern' or the column 'phrase'"
            )
        yield pattern_row(pattern or phrase, kind, origin, is_phrase=bool(phrase))
