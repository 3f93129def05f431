"""The plain type of a setting, from which its flag and its Spark ML param are made."""

from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic.fields import FieldInfo


def value_type(field: FieldInfo) -> Any:
    """A type such as `int` or a `Literal`; None if the setting takes values of several."""
    is_union = get_origin(field.annotation) in (Union, UnionType)
    members = get_args(field.annotation) if is_union else [field.annotation]
    kinds = [get_args(m)[0] if get_origin(m) is Annotated else m for m in members]
    kinds = [kind for kind in kinds if kind is not NoneType]
    return kinds[0] if len(kinds) == 1 else None
