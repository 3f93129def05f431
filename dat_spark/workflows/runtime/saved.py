"""A job's saved models. None is replaced if its answers, labels or patterns would be lost."""

import os
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.model import FORMAT, Model
from dat_spark.adaptation.parts.review.sheet import ANSWERS
from dat_spark.errors import ConfigError, ModelError, OutputError
from dat_spark.io.atomic import protect
from dat_spark.io.location import Location, PathLike
from dat_spark.io.stored import MANIFEST
from dat_spark.tracking.registry import load

_STATED = ("answers", "labels", "label_map", "patterns")


def as_model(model: Model | PathLike) -> Model:
    """A saved model becomes an input of the running job."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise ConfigError(f"the model is a {type(model).__name__}, not a Model or its path")
    protect([model])
    return load(model)


def stated_in(model: Model | PathLike | None) -> dict[str, pa.Table]:
    """By table. A folder is read even if its other tables are damaged."""
    if isinstance(model, Model):
        return {name: table for name in _STATED if (table := getattr(model, name))}
    try:
        return {} if model is None else FORMAT.some_tables(model, _STATED)
    except ModelError as error:
        message = f"{error}; it holds a person's work, so move the folder away to go on"
        raise ModelError(message) from error


def require_kept(folder: PathLike, model: Model | None = None) -> None:
    """Refuse to save over a model whose answers or labelled sentences the new one lacks."""
    old, new = stated_in(folder), stated_in(model)
    for name, column in (("answers", "phrase"), ("labels", "tokens")):
        had, has = (
            set(map(tuple, tables[name][column].to_pylist() if name in tables else ()))
            for tables in (old, new)
        )
        if had - has:
            raise OutputError(
                f"{folder} has {name} that the new model lacks, so it is not replaced; choose "
                "another folder, or move this one away"
            )


def is_model(given: Any) -> bool:
    if isinstance(given, str | os.PathLike):
        return (Location.of(given) / MANIFEST).entry() is not None
    return isinstance(given, Model)


def with_answers(model: Model, sheet: Any, encoding: str = "utf-8") -> Model:
    """`Model.reviewed`, if there is a sheet. Answers from another model may have any type."""
    if sheet is None:
        return model
    is_stored = isinstance(sheet, pa.Table) and sheet.column_names == ANSWERS.names
    types = sheet["answer"].drop_null().to_pylist() if is_stored else []
    return model.reviewed(sheet, types, encoding)
