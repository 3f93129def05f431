"""Lists that were written into one cell, by JSON, Python, NumPy or Spark."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from dat_spark.corpus.reading.records import BadRecordError

# Tokenised text may start with a bracket too, but has a space after it.
_WRITTEN_LIST = re.compile(
    r"""(?:array\()?\[(?:u?["']\S|["'] ["']|np\.|\{|\[["'\d]|\(["'\d]|\]$)"""
)
_NUMBERS = re.compile(r"(?:array\()?\[\s*-?\d")
_ITEM = re.compile(
    r"""\s*+(?:np\.\w+\()?u?('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++)(?:\.0?)?\)?\s*+,?"""
)
_BRACKETS = re.compile(r"(?:array\()?\[(.*)\](?:,\s*dtype=\S+)?\)?", re.DOTALL)
_SPARK_LIST = re.compile(r"\[[^\s\"']\S*(?<=,)(?: \S++(?<=,))*+ \S++(?<=\])")
_SHORTENED = re.compile(r"\s*\.\.\.")


def is_written_list(cell: str) -> bool:
    return _WRITTEN_LIST.match(cell) is not None


def items_of(cell: str, what: str, may_be_numbers: bool = False) -> list[Any]:
    """The items of a list in a cell, or else its words between spaces."""
    cell = cell.strip()
    if not cell.startswith(("[", "array([")):
        return cell.split()
    if not (is_written_list(cell) or (may_be_numbers and _NUMBERS.match(cell))):
        return cell[1:-1].split(", ") if _SPARK_LIST.fullmatch(cell) else cell.split()
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    if not (inside := _BRACKETS.fullmatch(cell)):
        raise BadRecordError(f"its {what} are a list that is cut off")
    try:
        if inside[1].startswith(("{", "[", "(")):
            return list(ast.literal_eval(f"[{inside[1]}]"))
        return _flat_items(inside[1].rstrip(), what)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise BadRecordError(f"its {what} are not a valid JSON, Python or NumPy list") from error


def _flat_items(text: str, what: str) -> list[Any]:
    """NumPy writes no commas, so Python's parser would join its strings into one."""
    items, place = [], 0
    while place < len(text):
        if _SHORTENED.match(text, place):
            raise BadRecordError(f"its {what} were shortened with ... when written; use JSON lists")
        if not (found := _ITEM.match(text, place)):
            raise ValueError(text)
        item, place = found[1], found.end()
        is_plain_string = item[0] in "'\"" and "\\" not in item
        items.append(item[1:-1] if is_plain_string else ast.literal_eval(item))
    return items
