"""MLflow's model registry: versions that are known to load, and aliases that can be rolled back.

Unity Catalog is the strictest registry, so all requests keep to its rules: one condition in a
search, none of `. , - = / :` in a tag's key, and short values.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Self, TypeVar

from dat_spark._util.redaction import redacted
from dat_spark.adaptation.model import Model
from dat_spark.errors import ConfigError, DatSparkError, ModelError, SetupError
from dat_spark.io.location import Entry, Location, PathLike
from dat_spark.io.stored import MANIFEST
from dat_spark.tracking.client import (
    cause_of,
    connect,
    impatient,
    is_unity_catalog,
    patient,
    store_name,
)
from dat_spark.tracking.pyfunc import MODEL_FOLDER, Specs, require_servable, run_folder, upload
from dat_spark.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

Found = TypeVar("Found")

_REFERENCE = re.compile(r"(?:models:/)?([^@/:]+)(?:@([\w-]+))?", re.ASCII)
_RESERVED_ALIAS = re.compile(r"latest|v\d+", re.IGNORECASE)
_MISSING = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
_REFUSALS = (*_MISSING, "INVALID_PARAMETER_VALUE")
_TAGGER_TAG = "served_tagger"
_LONGEST_TAG = 250
_VERSIONS_REMEMBERED = 100

_MODELS_KEPT = 4


@dataclass(frozen=True)
class Alias:
    """`model@name`. A tag of the registered model lists the versions that it has pointed to."""

    model: str
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        model, name = parse_reference(text)
        if name is None:
            raise ConfigError(f"{text!r} has no alias; write it as in {model}@production")
        return cls(model, name)

    def __str__(self) -> str:
        return f"models:/{self.model}@{self.name}"

    def version(self) -> int | None:
        """None if there is no such model or alias yet."""
        with explained(str(self)):
            registered = _unless_missing(connect().get_registered_model, self.model)
            return self._version_in(registered) if registered else None

    def promote(self, version: int, grounds: Mapping[str, str] | None = None) -> None:
        """`grounds`, such as the score and the reason, become the version's tags and text."""
        with explained(str(self)):
            past = self._past()
            self._describe(version, grounds or {})
            connect().set_registered_model_alias(self.model, self.name, str(version))
            self._remember(past if past[-1:] == [version] else [*past, version])

    def roll_back(self) -> int:
        """Point to the version before the current one, passing over any that was deleted."""
        if (current := self.version()) is None:
            raise ModelError(f"{self}: there is no such alias in {store_name()}")
        with explained(str(self)):
            past, version_of = self._past(), partial(connect().get_model_version, self.model)
            while past and (past[-1] == current or not _unless_missing(version_of, str(past[-1]))):
                past.pop()
            if not past:
                raise ModelError(f"{self} is version {current}, and has no earlier one to go to")
            # In this order, a command that is killed between the two can be given again.
            self._remember(past)
            connect().set_registered_model_alias(self.model, self.name, str(past[-1]))
        return past[-1]

    @property
    def _tag(self) -> str:
        return f"dat_spark_past_versions_{self.name.replace('-', '__')}"

    def _version_in(self, registered: "RegisteredModel") -> int | None:
        version = registered.aliases.get(self.name)
        if version is None and is_unity_catalog():  # It may keep an alias in lower case.
            version = registered.aliases.get(self.name.lower())
        return None if version is None else int(version)

    def _past(self) -> list[int]:
        """Oldest first, up to the current version, even if another tool has set that."""
        registered = connect().get_registered_model(self.model)
        of_release_1 = registered.tags.get(f"dat_spark.history.{self.name}", "")
        past = list(map(int, re.findall(r"\d+", registered.tags.get(self._tag, of_release_1))))
        current = self._version_in(registered)
        return past if current is None or past[-1:] == [current] else [*past, current]

    def _remember(self, past: list[int]) -> None:
        kept = " ".join(map(str, past[-_VERSIONS_REMEMBERED:]))
        if len(kept) > _LONGEST_TAG and is_unity_catalog():
            kept = kept[-_LONGEST_TAG:].partition(" ")[2]
        connect().set_registered_model_tag(self.model, self._tag, kept)

    def _describe(self, version: int, grounds: Mapping[str, str]) -> None:
        if not grounds:
            return
        client, texts = connect(), {name: redacted(text) for name, text in grounds.items()}
        for name, text in texts.items():
            client.set_model_version_tag(
                self.model, str(version), name, text[:_LONGEST_TAG].strip()
            )
        listed = "; ".join(f"{name}: {text}" for name, text in texts.items())
        line = f"Promoted to @{self.name} ({listed})."
        earlier = client.get_model_version(self.model, str(version)).description or ""
        if line not in earlier:
            client.update_model_version(self.model, str(version), f"{earlier}\n\n{line}".strip())


def parse_reference(text: str) -> tuple[str, str | None]:
    """The two parts of `NAME` or `NAME@ALIAS`."""
    match = _REFERENCE.fullmatch(text.strip())
    if match is None or {"'", '"'} & set(text):
        raise ConfigError(f"{text!r} is not a name with an alias, such as genes@production")
    if match[2] and _RESERVED_ALIAS.fullmatch(match[2]):
        raise ConfigError(f"MLflow keeps the alias {match[2]!r} for itself; choose another")
    return match[1], match[2]


def register_model(model: Model, name: str, run: Run, tagger: Specs = None) -> int:
    """The version that holds this model. A new one is logged in `run`, and loaded back first.

    With the SPEC of a tagger it is always a new one, since a SPEC may stand for other weights now.
    """
    if not run.logs_text:
        raise ConfigError("--no-log-text keeps models out of MLflow, so none can be registered")
    run.require_recorded("registering")
    with explained(f"models:/{name}"):
        client = connect()
        is_new = _unless_missing(client.get_registered_model, name) is None
        if not (is_new or tagger) and (same := _version_holding(model, name)) is not None:
            return same
        source = f"runs:/{run.id}/{run_folder(tagger)}"
        if not client.list_artifacts(run.id, run_folder(tagger)):
            upload(client, run.id, model, tagger)
        require_servable(source, model)
        if is_new:
            client.create_registered_model(name)
        served = {_TAGGER_TAG: str(tagger)[-_LONGEST_TAG:]} if tagger else {}
        tags = {"model_id": model.id} | served
        with patient():  # Unity Catalog copies the whole model in this call.
            created = client.create_model_version(name, source, run.id, tags)
    return int(created.version)


def holds_tagger(name: str, version: int) -> bool:
    with explained(f"models:/{name}/{version}"):
        return _TAGGER_TAG in connect().get_model_version(name, str(version)).tags


def _version_holding(model: Model, name: str) -> int | None:
    client, token = connect(), None
    while True:
        page = client.search_model_versions(f"name = '{name}'", page_token=token)
        for found in page:
            # Unity Catalog's search leaves out the tags.
            whole = client.get_model_version(name, found.version) if is_unity_catalog() else found
            is_same = whole.tags.get("model_id") == model.id and _TAGGER_TAG not in whole.tags
            if is_same and whole.status == "READY":
                return int(whole.version)
        if not (token := page.token):
            return None


@contextmanager
def explained(location: str) -> Iterator[None]:
    """Turn MLflow's failures into ours: a `SetupError` if trying again later may help."""
    try:
        with impatient():
            yield
    except DatSparkError:
        raise
    except Exception as error:
        cause = cause_of(error)
        if getattr(error, "error_code", None) in _REFUSALS or isinstance(error, FileNotFoundError):
            raise ModelError(f"{location} in {store_name()}: {cause}") from error
        raise SetupError(f"{location}: MLflow at {store_name()} failed: {cause}") from error


def _unless_missing(get: Callable[..., Found], *keys: str) -> Found | None:
    from mlflow.exceptions import MlflowException

    try:
        return get(*keys)
    except MlflowException as error:
        if error.error_code not in _MISSING:
            raise
        return None


def load(path: PathLike) -> Model:
    """Open a saved model. Asking again for the same one costs little.

    An alias is looked up on every call, and a folder is read again if a file has changed.

    Args:
        path: A folder, `runs:/ID/model`, `models:/NAME@ALIAS` or `models:/NAME/3`.

    Example:
        >>> load("models:/genes@champion").translate([["BRCA1", "binds"]])  # doctest: +SKIP
    """
    location = os.fspath(path)
    if not location.startswith(("runs:/", "models:/")):
        folder = Location.of(location)
        if (folder / MODEL_FOLDER).is_folder():
            return load(folder / MODEL_FOLDER)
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
