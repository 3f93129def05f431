"""Open a model from a folder, a run or the registry. Asking again for the same one costs little."""

import os
import tempfile
from functools import lru_cache
from typing import TYPE_CHECKING

from dat_spark.adaptation.model import Model
from dat_spark.errors import ConfigError
from dat_spark.io.location import Entry, Location, PathLike
from dat_spark.io.stored import MANIFEST
from dat_spark.tracking.client import connect, patient
from dat_spark.tracking.loader import MODEL_FOLDER
from dat_spark.tracking.registry import Alias, explained

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

_MODELS_KEPT = 4


def load_model(location: PathLike) -> Model:
    """An alias is looked up on every call, and a folder is read again if a file has changed."""
    location = os.fspath(location)
    if not location.startswith(("runs:/", "models:/")):
        folder = Location.of(location)
        if (folder / MODEL_FOLDER).is_folder():
            return load_model(folder / MODEL_FOLDER)
        return _opened(location, _contents(folder))
    with explained(location):
        store = connect().tracking_uri
        if location.startswith("runs:/"):
            return _downloaded(location, store)
        version = _version(location)
        # Unity Catalog keeps its own copy, and the run behind a version may be out of reach.
        uri = f"models:/{version.name}/{version.version}"
        return _downloaded(uri, (store, version.creation_timestamp))


def _contents(folder: Location) -> tuple[bytes | Entry, ...]:
    """With the manifest itself, since a store may keep times only to the second."""
    try:
        return ((folder / MANIFEST).read_bytes(), *folder.children())
    except OSError:  # `Model.load` names the cause.
        return ()


@lru_cache(_MODELS_KEPT)
def _opened(folder: str, cache_key: object) -> Model:
    return Model.load(folder)


def _version(location: str) -> "ModelVersion":
    if "@" in location:
        alias = Alias.parse(location)
        return connect().get_model_version_by_alias(alias.model, alias.name)
    name, _, version = location.removeprefix("models:/").strip("/").rpartition("/")
    if not name or not version.isdecimal():
        raise ConfigError(f"{location}: write models:/NAME@ALIAS or models:/NAME/VERSION")
    return connect().get_model_version(name, version)


@lru_cache(_MODELS_KEPT)
def _downloaded(uri: str, cache_key: object) -> Model:
    """Only the tables are fetched: none of the logged code is run."""
    from mlflow.artifacts import download_artifacts

    with tempfile.TemporaryDirectory() as scratch, patient():
        return Model.load(download_artifacts(f"{uri.rstrip('/')}/{MODEL_FOLDER}", dst_path=scratch))
