"""Choose the adapter for a SPEC or a loaded model. docs/taggers.md describes the SPECs."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dat_spark.errors import ConfigError, ModelError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.crf import Crf, CrfAdapter
from dat_spark.frozen.description import Description
from dat_spark.frozen.ensemble import Ensemble, by_name
from dat_spark.frozen.function import Function, with_label_names
from dat_spark.frozen.hugging_face import HuggingFace
from dat_spark.frozen.multilingual import Multilingual
from dat_spark.frozen.onnx import Onnx, OnnxInt8
from dat_spark.frozen.spacy import Spacy
from dat_spark.frozen.texts import Texts
from dat_spark.frozen.udpipe import UDPipe
from dat_spark.io.location import Location
from dat_spark.io.stored import MANIFEST

ADAPTERS: dict[str, type[Adapter]] = {
    adapter.prefix: adapter
    for adapter in (HuggingFace, Onnx, OnnxInt8, Spacy, UDPipe, CrfAdapter, Function, Texts)
}
_CODE = {Function.prefix, Texts.prefix}
_KIND_OF_FOLDER = {MANIFEST: "crf", "config.cfg": "spacy", "config.json": "hf"}
_WITH_LANGUAGE = re.compile(r"([a-z]{2,3}(?:-\w+)?)=(.+)")
_SPACY_PACKAGE = re.compile(r"[a-z]{2,3}_\w+_(sm|md|lg|trf)")


def load_tagger(spec: str) -> Adapter:
    """The model that a SPEC names. It is loaded now, so that a mistake shows before the work."""
    if named := re.fullmatch(r"(.+)#([^#/,]+(?:,[^#/,]+)+)", spec):
        tagger, names = load_tagger(named[1]), [name.strip() for name in named[2].split(",")]
        return replace(
            with_label_names(tagger, names), spec=tagger.spec and f"{tagger.spec}#{named[2]}"
        )
    name, _, layer = spec.rpartition("#") if re.search(r"#\w+$", spec) else (spec, "", "")
    kind, _, rest = name.partition(":")
    if kind in ADAPTERS and rest:
        name = rest
    else:
        kind = _kind_of(name)
    layers = ADAPTERS[kind].layers
    if layer and layer not in layers:
        choices = f"; choose from {', '.join(layers)}" if layers else ""
        raise ConfigError(f"the tagger {name} has no layer {layer!r}{choices}")
    tagger = ADAPTERS[kind].open(name, layer or None)
    if kind == Function.prefix and isinstance(tagger.model, Texts):
        return Texts.open(name, None)
    spec = f"{kind}:{tagger.name}" + f"#{layer}" * bool(layer)
    return tagger if kind in _CODE else replace(tagger, spec=spec)


def remembered(described: Sequence[Description]) -> Adapter | None:
    """The frozen models that a model names, or None if one of them is code.

    A model may come from anyone, so it can't name a function, or a package that is no spaCy model.
    """
    for description in described:
        kind, _, name = (description.spec or "").partition("#")[0].partition(":")
        is_import = kind == Spacy.prefix and not Path(name).is_absolute()
        if kind not in ADAPTERS.keys() - _CODE or not name:
            return None
        if is_import and name not in {each.name for each in entry_points(group="spacy_models")}:
            raise ModelError(
                f"the model needs the spaCy pipeline {name}; install it, or give --tagger"
            )
    if len(described) > 1:
        return Ensemble.of({each.name: each.spec for each in described}, as_tagger)
    return as_tagger(described[0].spec) if described else None


def as_tagger(tagger: Any) -> Adapter:
    """From a SPEC, a function, a spaCy pipeline, or a transformers pipeline or model.

    A list of these is one ensemble. A mapping has one, or a list, for each language.
    """
    if isinstance(tagger, Mapping):
        return Multilingual.of({language: as_tagger(each) for language, each in tagger.items()})
    if specs := specs_in(tagger):
        return _of_specs(specs)
    if isinstance(tagger, list):
        if not tagger:
            raise ConfigError("the list of taggers is empty")
        given = [t if isinstance(t, str | os.PathLike) else as_tagger(t) for t in tagger]
        return as_tagger(given[0]) if len(given) == 1 else Ensemble.of(by_name(given), as_tagger)
    return tagger if isinstance(tagger, Ensemble | Multilingual) else _adapter(tagger).accounted()


def _adapter(tagger: Any) -> Adapter:
    if isinstance(tagger, Adapter):
        return tagger
    if isinstance(tagger, Crf):
        return CrfAdapter.of(tagger)
    # By the names of its classes, so that neither library is imported for nothing.
    first = tagger[0] if isinstance(tagger, tuple) and tagger else tagger
    libraries = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}
    if "spacy" in libraries:
        return Spacy.of(tagger)
    if "transformers" in libraries:
        return HuggingFace.of(tagger)
    if not callable(tagger):
        raise ConfigError(f"the tagger is a {type(tagger).__name__}, not a function or a SPEC")
    return Function.of(tagger)


def specs_in(tagger: Any) -> list[str]:
    """Empty unless it is a SPEC or a list of them."""
    if isinstance(tagger, Mapping):
        each = {language: specs_in(given) for language, given in tagger.items()}
        named = [f"{language}={spec}" for language, specs in each.items() for spec in specs]
        return named if all(each.values()) else []
    given = tagger if isinstance(tagger, list) else [tagger]
    are_specs = all(isinstance(each, str | os.PathLike) for each in given)
    return list(map(os.fspath, given)) if are_specs else []


def by_language(specs: Sequence[str]) -> dict[str, list[str]]:
    """Of SPECs such as `de=de_core_news_sm`. Empty if none names a language."""
    found: dict[str, list[str]] = {}
    for named in filter(None, map(_WITH_LANGUAGE.fullmatch, specs)):
        found.setdefault(named[1], []).append(named[2])
    if 0 < sum(map(len, found.values())) < len(specs):
        raise ConfigError(
            "name the language of every --tagger, as in en=en_core_web_sm, or of none"
        )
    return found


def _of_specs(specs: list[str]) -> Adapter:
    if languages := by_language(specs):
        return as_tagger(languages)
    if len(specs) > 1:
        return Ensemble.of(by_name(specs), as_tagger)
    return load_tagger(specs[0]).accounted()


def _kind_of(name: str) -> str:
    path = Path(name).expanduser()
    if not name.strip():
        raise ConfigError("the tagger's name is empty")
    if not (place := Location.of(name)).is_local:
        if not (place / MANIFEST).exists():
            raise ModelError(f"{name}: only a saved CRF is read from a store; download any other")
        return "crf"
    if path.is_dir():
        for marker, kind in _KIND_OF_FOLDER.items():
            if (path / marker).exists():
                return kind
        raise ModelError(f"{name} is not a tagger: it has none of {', '.join(_KIND_OF_FOLDER)}")
    if path.suffix.lower() == ".udpipe":
        return "udpipe"
    if path.is_file():
        raise ModelError(f"{name} is not a tagger; for a function in it, write {name}:FUNCTION")
    if ":" in name:
        return "python"
    if name.startswith((".", "/", "~")):
        raise ModelError(f"{name}: no such tagger (no file or folder is there)")
    is_installed = name.isidentifier() and find_spec(name) is not None
    return "spacy" if is_installed or _SPACY_PACKAGE.fullmatch(name) else "hf"
