"""A copy of a frozen model inside a logged model, so that a server needs no download or export."""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from dat_spark.adaptation.model import Model
from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.ensemble import Ensemble, by_name
from dat_spark.frozen.function import with_label_names
from dat_spark.frozen.multilingual import Multilingual
from dat_spark.frozen.specs import ADAPTERS, as_tagger, by_language, load_tagger

_VERSION = 2
_DETAILS, _COPY = "tagger.json", "copy"


def save_taggers(specs: Sequence[str], folder: Path, model: Model) -> list[str]:
    """Copy the frozen models that the model needs, and give the packages that they need."""
    if languages := by_language(specs):
        folder.mkdir()
        details = {"format_version": _VERSION, "languages": list(languages)}
        (folder / _DETAILS).write_text(json.dumps(details))
        copies = (
            save_taggers(own, folder / language, model.for_language(language))
            for language, own in languages.items()
        )
        return sorted(set(chain.from_iterable(copies)))
    if len(specs) == 1:
        return save_tagger(specs[0], folder)
    kept = {n: s for n, s in by_name(specs).items() if n not in model.left_out}
    folder.mkdir()
    (folder / _DETAILS).write_text(json.dumps({"format_version": _VERSION, "members": list(kept)}))
    copies = (save_tagger(spec, folder / str(n)) for n, spec in enumerate(kept.values()))
    return sorted(set(chain.from_iterable(copies)))


def save_tagger(spec: str, folder: Path) -> list[str]:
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
    if languages := details.get("languages"):
        return Multilingual.of({language: open_tagger(folder / language) for language in languages})
    if names := details.get("members"):
        members = {name: open_tagger(folder / str(number)) for number, name in enumerate(names)}
        return Ensemble.of(members, as_tagger)
    layer = next((suffix for suffix in details["suffixes"] if "," not in suffix), None)
    names = [
        n.strip() for suffix in details["suffixes"] if "," in suffix for n in suffix.split(",")
    ]
    tagger = ADAPTERS[details["kind"]].open_copy(folder / _COPY, details, layer)
    return with_label_names(tagger, names) if names else tagger
