"""A copy of a frozen model inside a logged model, so that a server needs no download or export."""

import json
import shutil
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np

from dat_spark.errors import ConfigError, ModelError
from dat_spark.frozen.adapter import library
from dat_spark.frozen.crf import Crf
from dat_spark.frozen.function import Function
from dat_spark.frozen.hugging_face import HuggingFace, downloaded
from dat_spark.frozen.named_labels import with_label_names
from dat_spark.frozen.onnx import Onnx, OnnxInt8
from dat_spark.frozen.onnx_export import Export
from dat_spark.frozen.protocol import Tagger
from dat_spark.frozen.spacy import Spacy
from dat_spark.frozen.specs import load_tagger
from dat_spark.frozen.subwords import Frame, Subwords
from dat_spark.frozen.udpipe import UDPipe

_VERSION = 1
_DETAILS, _COPY = "tagger.json", "copy"
_ONNX = {"onnx": Onnx, "onnx-int8": OnnxInt8}


def save_tagger(spec: str, folder: Path) -> list[str]:
    """Copy the model that a SPEC names, and give the packages that it needs."""
    load_tagger(spec)
    name, *suffixes = spec.split("#")
    tagger, copy = load_tagger(name), folder / _COPY
    folder.mkdir()
    details: dict[str, object] = {"format_version": _VERSION, "suffixes": suffixes}
    if isinstance(tagger, Onnx):
        export: Export = tagger.payload
        export.graph.tofile(copy)
        kind, needs = "onnx-int8" if tagger.is_int8 else "onnx", ["onnxruntime", "tokenizers"]
        details |= {"frame": export.subwords.frame, "tokeniser": export.subwords.definition}
        details |= {"labels": export.label_names, "revision": tagger.revision}
    elif isinstance(tagger, HuggingFace):
        for part in downloaded(tagger.name, tagger.revision):
            part.save_pretrained(copy)  # As safetensors, even if the original is a pickle.
        kind, needs = "hf", ["torch", "transformers"]
    elif isinstance(tagger, Spacy):
        library("spacy", "spacy").load(tagger.name).to_disk(copy)
        kind, needs = "spacy", ["spacy"]
    elif isinstance(tagger, Crf):
        tagger.save(copy)
        kind, needs = "crf", []
    elif isinstance(tagger, UDPipe):
        shutil.copyfile(tagger.name, copy)
        kind, needs = "udpipe", ["ufal.udpipe"]
    elif isinstance(tagger, Function):
        kind, (needs, details["function"]) = "python", _save_function(tagger, copy)
    else:
        raise ConfigError(f"the tagger {spec} can't be logged with a model")
    (folder / _DETAILS).write_text(json.dumps(details | {"kind": kind}))
    return needs


def open_tagger(folder: Path) -> Tagger:
    details, copy = json.loads((folder / _DETAILS).read_text()), folder / _COPY
    if details["format_version"] > _VERSION:
        raise ModelError(f"{folder} was logged by a newer dat_spark; upgrade dat_spark")
    kind, suffixes = details["kind"], details["suffixes"]
    if kind not in _ONNX:
        name = details["function"].format(copy=copy) if kind == "python" else copy
        return load_tagger("#".join([f"{kind}:{name}", *suffixes]))
    subwords = Subwords(Frame(*details["frame"]), details["tokeniser"])
    export = Export(np.fromfile(copy, np.uint8), subwords, details["labels"])
    tagger = _ONNX[kind](str(copy), None, details["revision"], export).loaded()
    names = [name.strip() for suffix in suffixes for name in suffix.split(",")]
    return with_label_names(tagger, names) if names else tagger


def _save_function(tagger: Function, copy: Path) -> tuple[list[str], str]:
    """A file is copied, without what it imports. An installed package becomes a requirement."""
    where, _, function = tagger.name.rpartition(":")
    if where.endswith(".py"):
        shutil.copyfile(tagger.folder / Path(where).expanduser(), copy.with_suffix(".py"))
        return [], f"{{copy}}.py:{function}"
    if not (needs := packages_distributions().get(where.partition(".")[0])):
        raise ConfigError(
            f"{where} is not an installed package, so a server could not import it; name its "
            f"file, as in FILE.py:{function}"
        )
    return needs, tagger.name
