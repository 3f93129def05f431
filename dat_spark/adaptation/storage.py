"""A model as a tree of JSON values and a set of tables, and back.

The tree follows the fields of the dataclasses. Reading builds only the types that those fields
declare, and the parts that the catalogue lists, so a stored model can name no code.
"""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pkgutil import resolve_name
from types import UnionType
from typing import Any, Self, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
from pydantic import BaseModel

from dat_spark.adaptation.catalogue import PARTS
from dat_spark.adaptation.part import Part
from dat_spark.errors import ModelError

_hints = cache(get_type_hints)


def taken_apart(model: Any, whole: bool = True) -> tuple[dict[str, Any], dict[str, pa.Table]]:
    """A table is named after its first field, and kept once however many hold it.

    Unless `whole`, the fields that decide no answer are left out.
    """
    tables, names = dict[str, pa.Table](), dict[int, str]()

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, pa.Table):
            if id(value) not in names:
                taken = sum(other.partition("-")[0] == name for other in tables)
                names[id(value)] = f"{name}-{taken + 1}" if taken else name
                tables[names[id(value)]] = value
            return names[id(value)]
        if is_dataclass(value):
            own = (each.name for each in fields(value) if whole or each.compare)
            tree = {field: plain(getattr(value, field), field) for field in own}
            return {"part": value.name, **tree} if isinstance(value, Part) else tree
        if isinstance(value, Mapping):
            return {key: plain(entry, name) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [plain(entry, name) for entry in value]
        return value.model_dump() if isinstance(value, BaseModel) else value

    return plain(model, ""), tables


def put_together(root: type, tree: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> Any:
    """The reverse of `taken_apart`. Equal dataclasses become one, and so share what they build."""
    built = dict[tuple[type, str], Any]()

    def of_type(kind: Any, value: Any) -> Any:
        origin, arguments = get_origin(kind), get_args(kind)
        if value is None or kind is Any:
            return value
        if origin in (Union, UnionType):
            return of_type(arguments[0], value)
        if origin in (dict, Mapping):
            return {key: of_type(arguments[1], entry) for key, entry in value.items()}
        if origin in (list, tuple):
            return origin(of_type(arguments[0], entry) for entry in value)
        if kind is pa.Table:
            return tables[value]
        if kind is Self or is_dataclass(kind):
            return of_dataclass(
                _part(value["part"]) if "part" in value else root if kind is Self else kind, value
            )
        return kind(**value) if isinstance(value, dict) else value

    def of_dataclass(kind: Any, value: Mapping[str, Any]) -> Any:
        if (key := (kind, json.dumps(value))) not in built:
            own = {
                name: of_type(_hints(kind)[name], v) for name, v in value.items() if name != "part"
            }
            built[key] = kind(**own)
        return built[key]

    return of_dataclass(root, tree)


def _part(name: str) -> Any:
    if (home := PARTS.get(name, (None, None))[0]) is None:
        raise ModelError(f"the model needs the part {name!r}; upgrade dat_spark")
    return resolve_name(home)
