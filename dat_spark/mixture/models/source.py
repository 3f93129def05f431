"""The mixable model of one source corpus, and the folder that holds several."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.errors import ModelError
from dat_spark.io.atomic import PathLike, local_path
from dat_spark.io.stored import MANIFEST, Format

FORMAT = Format("mixable model", 1)


@dataclass(frozen=True)
class SourceModel:
    name: str
    sentences: pa.Table
    """What it was trained on: divergence is measured against it, and resampling draws from it."""
    parameters: pa.Table
    teachers: tuple[str, ...] = ()
    """The sources that labelled `sentences`, if they are model-labelled."""

    def labels(self, column: str) -> list[str]:
        """The distinct `labels` or `relations`."""
        return list(pc.unique(pc.list_flatten(self.sentences[column])).to_pylist())

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        details = {
            "name": self.name,
            "model_labelled": bool(self.teachers),
            "teachers": self.teachers,
        }
        tables = {"sentences": self.sentences, "parameters": self.parameters}
        FORMAT.save(path, details, tables, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        stored = FORMAT.load(path)
        name, teachers = stored.details["name"], tuple(stored.details["teachers"])
        return cls(name, stored.tables["sentences"], stored.tables["parameters"], teachers)


def load_models(folder: PathLike) -> dict[str, SourceModel]:
    """The models in a folder's subfolders, in order of name."""
    manifests = local_path(folder).glob(f"[!.]*/{MANIFEST}")
    models = sorted((SourceModel.load(path.parent) for path in manifests), key=lambda m: m.name)
    if not models:
        raise ModelError(f"{folder}: no mixable models here; `dat-spark mixture train` makes them")
    by_name = {model.name: model for model in models}
    if len(by_name) < len(models):
        raise ModelError(f"{folder}: two models have the same name; remove the copy")
    return by_name
