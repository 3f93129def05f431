"""Export a token classifier to ONNX, and keep the result in the user's cache folder."""

import hashlib
import io
import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pooch
from filelock import FileLock
from numpy.typing import NDArray

from dat_spark._util.progress import report
from dat_spark.errors import DatSparkError, ModelError, SetupError
from dat_spark.frozen.adapter import library, not_loaded
from dat_spark.frozen.hugging_face import downloaded, identity_of, label_names
from dat_spark.frozen.quantisation import quantised
from dat_spark.frozen.subwords import Frame, Subwords

# Part of each cached file's name. Raise it when an export would differ.
_VERSION = 2
_OPSET = 17
_INPUTS = ["input_ids", "attention_mask"]
# Between the logits of PyTorch and of the export.
_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Export:
    # An array, which is shipped with no copy. Each worker's session still makes its own.
    graph: NDArray[np.uint8]
    subwords: Subwords
    label_names: list[str]
    identity: str | None

    @classmethod
    def of(cls, graph: Path, details: Mapping[str, Any]) -> Self:
        subwords = Subwords(Frame(*details["frame"]), details["tokeniser"], details.get("space"))
        return cls(
            np.fromfile(graph, np.uint8), subwords, details["labels"], details.get("identity")
        )

    @property
    def details(self) -> dict[str, Any]:
        return _details(self.subwords, self.label_names, self.identity)


def exported(name: str, revision: str, is_int8: bool = False) -> Export:
    key = hashlib.sha256(f"{_VERSION} {name} {revision}".encode()).hexdigest()[:24]
    folder = Path(pooch.os_cache("dat_spark"), "onnx", key)
    details, graph, int8 = (folder / file for file in ("details.json", "float.onnx", "int8.onnx"))
    try:
        if not (_is_whole(details) and _is_whole(graph)):
            report(f"Exporting {name} to ONNX, once, into {folder}")
            for file, content in zip((graph, details), _export(name, revision), strict=True):
                _write(file, content)
        if is_int8 and not _is_whole(int8):
            _write(int8, quantised(graph.read_bytes()))
    except DatSparkError:
        raise
    except Exception as error:
        raise not_loaded(f"onnx:{name}", error) from error
    return Export.of(int8 if is_int8 else graph, json.loads(details.read_bytes()))


def _details(subwords: Subwords, labels: list[str], identity: str | None) -> dict[str, Any]:
    details = {"frame": subwords.frame, "tokeniser": subwords.definition, "space": subwords.space}
    return details | {"labels": labels, "identity": identity}


def _export(name: str, revision: str) -> tuple[bytes, bytes]:
    torch = library("torch", "onnx")
    library("onnx", "onnx")
    network, tokeniser = downloaded(name, revision, attn_implementation="eager")
    subwords = Subwords.of(tokeniser, network.config)
    if subwords.definition is None:
        raise ModelError(f"the tokeniser of {name} can't run without transformers; use hf:{name}")

    class Logits(torch.nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.network = network.float()

        def forward(self, ids: Any, mask: Any) -> Any:
            return self.network(input_ids=ids, attention_mask=mask).logits

    def example(rows: int, width: int) -> tuple[Any, Any]:
        ids = torch.arange(rows * width).reshape(rows, width) % network.config.vocab_size
        return ids, (torch.arange(width) < width - torch.arange(rows)[:, None]).long()

    module, graph = Logits().eval(), io.BytesIO()
    axes = {array: {0: "sentences", 1: "subwords"} for array in [*_INPUTS, "logits"]}
    options = {"input_names": _INPUTS, "output_names": ["logits"], "dynamic_axes": axes}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module, example(2, 8), graph, opset_version=_OPSET, dynamo=False, **options
        )
        # Tracing can fix a size or a branch in silence, so the export is tried on another shape.
        ids, mask = example(3, 13)
        session = library("onnxruntime", "onnx").InferenceSession(graph.getvalue())
        given = dict(zip(_INPUTS, (ids.numpy(), mask.numpy()), strict=True))
        logits = session.run(None, {i.name: given[i.name] for i in session.get_inputs()})[0]
        if np.abs(logits - module(ids, mask).numpy())[mask.numpy() > 0].max() > _TOLERANCE:
            raise ModelError(f"{name} gives other answers once exported to ONNX; use hf:{name}")
    details = _details(subwords, label_names(network.config), identity_of(network))
    return graph.getvalue(), json.dumps(details).encode()


def _is_whole(file: Path) -> bool:
    """A copied or restored cache may be cut short, so each file's size is noted beside it."""
    try:
        return file.with_suffix(".size").read_text() == str(file.stat().st_size)
    except OSError:
        return False


def _write(file: Path, content: bytes) -> None:
    """Two jobs may export at once, and neither must see half a file."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            # The draft has one name, so the next export replaces what a killed one left.
            draft = file.with_suffix(".draft")
            draft.write_bytes(content)
            draft.replace(file)
            file.with_suffix(".size").write_text(str(len(content)))
    except OSError as error:
        raise SetupError(
            f"the cache of ONNX models, {file.parent}, can't be written ({error.strerror}); "
            "set XDG_CACHE_HOME to a folder with room"
        ) from error
