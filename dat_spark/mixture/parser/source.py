"""The mixable model of one source corpus, and the folder that holds several."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.errors import ModelError
from dat_spark.io.location import Location, PathLike
from dat_spark.io.stored import MANIFEST, Format, content_id
from dat_spark.mixture.parser.parameters import LABELLER, TAGGER, labels_in

FORMAT = Format("mixable model", 2)
SHARED_FORMAT = Format("shared model", 1)

# No source's folder has a dot in its name.
_SHARED_PREFIX = "shared."
_PART_OF = {"labels": TAGGER, "relations": LABELLER}


@dataclass(frozen=True)
class SharedModel:
    """Trained on several treebanks together. It is stored once, beside their corrections."""

    id: str
    sources: tuple[str, ...]
    parameters: pa.Table

    @classmethod
    def of(cls, sources: Iterable[str], parameters: pa.Table) -> Self:
        names = tuple(sources)
        return cls(content_id({"sources": names}, {"parameters": parameters}), names, parameters)

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return {column: labels_in(self.parameters, part) for column, part in _PART_OF.items()}

    def save_in(self, folder: Location) -> None:
        place = folder / f"{_SHARED_PREFIX}{self.id}"
        if not (place / MANIFEST).exists():
            SHARED_FORMAT.save(place, {"sources": self.sources}, {"parameters": self.parameters})

    @classmethod
    def load_from(cls, folder: Location, id: str) -> Self:
        stored = SHARED_FORMAT.load(folder / f"{_SHARED_PREFIX}{id}")
        return cls(id, tuple(stored.details["sources"]), stored.tables["parameters"])


@dataclass(frozen=True)
class SourceModel:
    name: str
    sentences: pa.Table
    """What it was trained on: divergence is measured against it, and resampling draws from it."""
    parameters: pa.Table
    """Its correction to `shared`, or the whole model if it was trained separately."""
    teachers: tuple[str, ...] = ()
    """The sources that labelled `sentences`, if they are model-labelled."""
    shared: SharedModel | None = None

    def labels(self, column: str) -> list[str]:
        """The distinct `labels` or `relations` that it can give."""
        seen = pc.unique(pc.list_flatten(self.sentences[column])).to_pylist()
        learned = labels_in(self.parameters, _PART_OF[column])
        return sorted({*seen, *learned, *(self.shared.labels[column] if self.shared else ())})

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """The shared model is saved beside `path`, unless it is there."""
        details = {
            "name": self.name,
            "model_labelled": bool(self.teachers),
            "teachers": self.teachers,
            "shared": self.shared and self.shared.id,
        }
        FORMAT.require_free(path, overwrite)
        if self.shared:
            self.shared.save_in(Location.of(path).parent)
        tables = {"sentences": self.sentences, "parameters": self.parameters}
        FORMAT.save(path, details, tables, overwrite)

    @classmethod
    def load(cls, path: PathLike, loaded: dict[str, SharedModel] | None = None) -> Self:
        """`loaded` has the shared models that were read before, by id, and gets this one's."""
        stored, loaded = FORMAT.load(path), {} if loaded is None else loaded
        name, teachers = stored.details["name"], tuple(stored.details["teachers"])
        if (id := stored.details.get("shared")) and id not in loaded:
            loaded[id] = SharedModel.load_from(Location.of(path).parent, id)
        shared = loaded[id] if id else None
        return cls(name, stored.tables["sentences"], stored.tables["parameters"], teachers, shared)


def model_folders(folder: PathLike) -> dict[str, Location]:
    """Where each source is, in order of name. A missing folder has none."""
    places = [entry.location.parent for entry in Location.of(folder).glob(f"*/{MANIFEST}")]
    places = [place for place in places if not place.name.startswith((".", _SHARED_PREFIX))]
    by_name = {FORMAT.manifest(place)["details"]["name"]: place for place in places}
    if len(by_name) < len(places):
        raise ModelError(f"{folder}: two models have the same name; remove the copy")
    return dict(sorted(by_name.items()))


def folder_for(folder: PathLike, name: str) -> Location:
    """The subfolder of a new source, whatever signs its name has."""
    return Location.of(folder) / quote(name, safe="").replace(".", "%2E")


def load_models(folder: PathLike) -> dict[str, SourceModel]:
    """The models in a folder's subfolders, in order of name."""
    shared: dict[str, SharedModel] = {}
    models = {name: SourceModel.load(at, shared) for name, at in model_folders(folder).items()}
    if not models:
        raise ModelError(f"{folder}: no mixable models here; `dat-spark mixture train` makes them")
    return models


def save_models(folder: PathLike, models: Mapping[str, SourceModel]) -> None:
    """Add or replace these sources, and remove a shared model that only the replaced ones used.

    A shared model is named after its content, so the folder can be loaded at every step.
    """
    places, used_before = model_folders(folder), _shared_in_use(folder)
    for name, model in models.items():
        model.save(places.get(name) or folder_for(folder, name), overwrite=True)
    for id in used_before - _shared_in_use(folder):
        (Location.of(folder) / f"{_SHARED_PREFIX}{id}").remove()


def common_shared(models: Iterable[SourceModel]) -> SharedModel | None:
    """The shared model, if all of these have the same one."""
    by_id = {model.shared and model.shared.id: model.shared for model in models}
    return next(iter(by_id.values())) if len(by_id) == 1 else None


def _shared_in_use(folder: PathLike) -> set[str]:
    details = (FORMAT.manifest(place)["details"] for place in model_folders(folder).values())
    return {id for each in details if (id := each.get("shared")) and id.isalnum()}
