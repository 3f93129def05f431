"""Open a model from a folder, a run or the registry. Asking again for the same one costs little."""

import os
import tempfile
from functools import lru_cache

from dat_spark.adaptation.model import Model
from dat_spark.errors import ConfigError
from dat_spark.io.atomic import PathLike, local_path
from dat_spark.tracking.client import connect
from dat_spark.tracking.pyfunc import MODEL_FOLDER
from dat_spark.tracking.registry import Alias, explained

_MODELS_KEPT = 4


def load_model(location: PathLike) -> Model:
    """An alias is looked up on every call, and a folder is read again if a file has changed."""
    location = os.fspath(location)
    if not location.startswith(("runs:/", "models:/")):
        folder = local_path(location)
        if (folder / MODEL_FOLDER).is_dir():
            return load_model(folder / MODEL_FOLDER)
        return _opened(location, _stamps(location))
    with explained(location):
        store = connect().tracking_uri
        return _downloaded(
            store, _source(location) if location.startswith("models:/") else location
        )


def _stamps(folder: str) -> frozenset[tuple[int, ...]]:
    try:
        found = [file.stat() for file in local_path(folder).iterdir()]
    except OSError:  # `Model.load` names the cause.
        return frozenset()
    return frozenset((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in found)


@lru_cache(_MODELS_KEPT)
def _opened(folder: str, stamps: object) -> Model:
    return Model.load(folder)


def _source(location: str) -> str:
    """Where the files of a registered version are."""
    if "@" in location:
        alias = Alias.parse(location)
        return str(connect().get_model_version_by_alias(alias.model, alias.name).source)
    name, _, version = location.removeprefix("models:/").strip("/").rpartition("/")
    if not name or not version.isdecimal():
        raise ConfigError(f"{location}: write models:/NAME@ALIAS or models:/NAME/VERSION")
    return str(connect().get_model_version(name, version).source)


@lru_cache(_MODELS_KEPT)
def _downloaded(store: str, source: str) -> Model:
    """Only the tables are fetched: none of the logged code is run."""
    from mlflow.artifacts import download_artifacts

    with tempfile.TemporaryDirectory() as scratch:
        uri = f"{source.rstrip('/')}/{MODEL_FOLDER}"
        return Model.load(download_artifacts(uri, dst_path=scratch, tracking_uri=store))
