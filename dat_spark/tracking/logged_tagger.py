"""A copy of a frozen model inside a logged model, so that a server needs no download or export."""

import json
from pathlib import Path

from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.specs import ADAPTERS, load_tagger

_VERSION = 2
_DETAILS, _COPY = "tagger.json", "copy"


def save_tagger(spec: str, folder: Path) -> list[str]:
    """Copy the model that a SPEC names, and give the packages that it needs."""
    load_tagger(spec)
    name, *suffixes = spec.split("#")
    tagger = load_tagger(name)
    folder.mkdir()
    details = {"format_version": _VERSION, "kind": tagger.prefix, "suffixes": suffixes}
    (folder / _DETAILS).write_text(json.dumps(details | tagger.save_copy(folder / _COPY)))
    return tagger.requirements


def open_tagger(folder: Path) -> Adapter:
    details = json.loads((folder / _DETAILS).read_text())
    if details["format_version"] > _VERSION:
        raise ModelError(f"{folder} was logged by a newer dat_spark; upgrade dat_spark")
    layer = next((suffix for suffix in details["suffixes"] if "," not in suffix), None)
    names = [
        n.strip() for suffix in details["suffixes"] if "," in suffix for n in suffix.split(",")
    ]
    tagger = ADAPTERS[details["kind"]].open_copy(folder / _COPY, details, layer)
    return tagger.with_label_names(names) if names else tagger
