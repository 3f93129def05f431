"""MLflow's model registry: versions that are known to load, and aliases that can be rolled back."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from dat_spark._util.redaction import redacted
from dat_spark.adaptation.model import Model
from dat_spark.errors import ConfigError, DatSparkError, ModelError, SetupError
from dat_spark.tracking.client import LOCAL_STORE, connect
from dat_spark.tracking.pyfunc import RUN_FOLDER, require_servable, upload
from dat_spark.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow.entities.model_registry import RegisteredModel

_REFERENCE = re.compile(r"(?:models:/)?([^@/:]+)(?:@([\w-]+))?", re.ASCII)
_RESERVED_ALIAS = re.compile(r"latest|v\d+", re.IGNORECASE)
_REFUSALS = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND")
_VERSIONS_REMEMBERED = 100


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
            registered = _registered(self.model)
        version = registered.aliases.get(self.name) if registered else None
        return None if version is None else int(version)

    def promote(self, version: int) -> None:
        with explained(str(self)):
            past = self._past()
            connect().set_registered_model_alias(self.model, self.name, str(version))
            self._remember(past if past[-1:] == [version] else [*past, version])

    def roll_back(self) -> int:
        """Point to the version before the current one, passing over any that was deleted."""
        if (current := self.version()) is None:
            raise ModelError(f"{self}: there is no such alias in {_store()}")
        with explained(str(self)):
            past = self._past()
            while past and (past[-1] == current or not self._exists(past[-1])):
                past.pop()
            if not past:
                raise ModelError(f"{self} is version {current}, and has no earlier one to go to")
            # In this order, a command that is killed between the two can be given again.
            self._remember(past)
            connect().set_registered_model_alias(self.model, self.name, str(past[-1]))
        return past[-1]

    @property
    def _tag(self) -> str:
        return f"dat_spark.history.{self.name}"

    def _past(self) -> list[int]:
        """Oldest first, up to the current version, even if another tool has set that."""
        registered = connect().get_registered_model(self.model)
        past: list[int] = json.loads(registered.tags.get(self._tag, "[]"))
        current = registered.aliases.get(self.name)
        return past if current is None or past[-1:] == [int(current)] else [*past, int(current)]

    def _remember(self, past: list[int]) -> None:
        kept = json.dumps(past[-_VERSIONS_REMEMBERED:])
        connect().set_registered_model_tag(self.model, self._tag, kept)

    def _exists(self, version: int) -> bool:
        with _unless_missing():
            return bool(connect().get_model_version(self.model, str(version)))
        return False


def parse_reference(text: str) -> tuple[str, str | None]:
    """The two parts of `NAME` or `NAME@ALIAS`."""
    match = _REFERENCE.fullmatch(text.strip())
    if match is None or {"'", '"'} & set(text):
        raise ConfigError(f"{text!r} is not a name with an alias, such as genes@production")
    if match[2] and _RESERVED_ALIAS.fullmatch(match[2]):
        raise ConfigError(f"MLflow keeps the alias {match[2]!r} for itself; choose another")
    return match[1], match[2]


def register_model(model: Model, name: str, run: Run) -> int:
    """The version that holds this model. A new one is logged in `run`, and loaded back first."""
    if run.client is None:
        raise SetupError(f"registering needs MLflow at {_store()}, and this job is not tracked")
    with explained(f"models:/{name}"):
        query = f"name = '{name}' and tags.model_id = '{model.id}'"
        if same := run.client.search_model_versions(query):
            return int(same[0].version)
        source = f"runs:/{run.id}/{RUN_FOLDER}"
        if not run.client.list_artifacts(run.id, RUN_FOLDER):
            upload(run.client, run.id, model)
        require_servable(source, model)
        if _registered(name) is None:
            run.client.create_registered_model(name)
        created = run.client.create_model_version(name, source, run.id, {"model_id": model.id})
    return int(created.version)


@contextmanager
def explained(location: str) -> Iterator[None]:
    """Turn MLflow's failures into ours: a `SetupError` if trying again later may help."""
    try:
        yield
    except DatSparkError:
        raise
    except Exception as error:
        cause = redacted(str(error)).partition("\n")[0][:300]
        if getattr(error, "error_code", None) in _REFUSALS or isinstance(error, FileNotFoundError):
            raise ModelError(f"{location} in {_store()}: {cause}") from error
        raise SetupError(f"{location}: MLflow at {_store()} failed: {cause}") from error


def _registered(name: str) -> "RegisteredModel | None":
    with _unless_missing():
        return connect().get_registered_model(name)
    return None


@contextmanager
def _unless_missing() -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise


def _store() -> str:
    return redacted(os.environ.get("MLFLOW_TRACKING_URI", LOCAL_STORE))
