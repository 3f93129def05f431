"""Export a token classifier to ONNX."""

import inspect
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock

from dat_spark._util.arrays import Floats, Ints
from dat_spark._util.progress import report
from dat_spark.errors import DatSparkError, ModelError
from dat_spark.frozen.adapter import library, not_loaded
from dat_spark.frozen.hugging_face import downloaded, identity_of, label_names
from dat_spark.frozen.onnx_cache import Cache
from dat_spark.frozen.onnx_graph import Graph
from dat_spark.frozen.quantisation import overflow_probe, overflows, quantised
from dat_spark.frozen.subwords import Frame, Subwords

_OPSET = 17
_INPUTS = ["input_ids", "attention_mask"]
# Between the logits of PyTorch and of the export.
_TOLERANCE = 1e-2
_OPTIONAL = ("identity", "bits", "probe")


@dataclass(frozen=True)
class Export:
    graph: Graph
    subwords: Subwords
    label_names: list[str]
    identity: str | None
    # Of int8 weights.
    bits: int | None = None
    # With 8 bits, the `overflow_probe` in hexadecimal.
    probe: str | None = None

    @classmethod
    def of(cls, graph: Graph, details: Mapping[str, Any]) -> Self:
        subwords = Subwords(Frame(*details["frame"]), details["tokeniser"], details.get("space"))
        return cls(graph, subwords, details["labels"], *map(details.get, _OPTIONAL))

    @property
    def details(self) -> dict[str, Any]:
        words = self.subwords
        details = {"frame": words.frame, "tokeniser": words.definition, "space": words.space}
        return details | {
            "labels": self.label_names,
            **{name: getattr(self, name) for name in _OPTIONAL},
        }

    @property
    def overflows(self) -> bool:
        """An executor or a server may lack the VNNI of the machine that chose 8 bits."""
        return self.probe is not None and overflows(bytes.fromhex(self.probe))


def exported(name: str, revision: str, is_int8: bool = False) -> Export:
    """From the cache, if it is there."""
    kept = Cache(name, revision)

    @cache
    def export() -> Export:
        report(f"Exporting {name} to ONNX, once, into {kept.folder}")
        try:
            return _export(name, revision, kept.folder)
        except DatSparkError:
            raise
        except Exception as error:
            raise not_loaded(f"onnx:{name}", error) from error

    def original() -> Graph:
        return kept.graph("float", lambda: export().graph)

    details = kept.value("details", lambda: export().details)
    if not is_int8:
        return Export.of(original(), details)
    bits = 7 if overflows(probe := overflow_probe()) else 8
    graph = kept.graph(f"int{bits}", lambda: quantised(original(), bits))
    return Export.of(graph, details | {"bits": bits, "probe": probe.hex() if bits == 8 else None})


def _export(name: str, revision: str, folder: Path) -> Export:
    torch, onnx = library("torch", "onnx"), library("onnx", "onnx")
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

    module = Logits().eval()
    axes = {array: {0: "sentences", 1: "subwords"} for array in [*_INPUTS, "logits"]}
    options: dict[str, Any] = {"input_names": _INPUTS, "output_names": ["logits"]}
    # PyTorch before 2.5 has only the exporter that traces.
    if "dynamo" in inspect.signature(torch.onnx.export).parameters:
        options["dynamo"] = False
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The weights of a model over 2 GiB are written as files beside this one.
        with _scratch(folder) as file:
            torch.onnx.export(
                module, example(2, 8), file, opset_version=_OPSET, dynamic_axes=axes, **options
            )
            model = onnx.load(file)
        tensors = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
        graph = Graph.of(model, tensors)
        # Tracing can fix a size or a branch in silence, so the export is tried on another shape.
        ids, mask = example(3, 13)
        logits = logits_of(graph.session(["CPUExecutionProvider"]), ids.numpy(), mask.numpy())
        if np.abs(logits - module(ids, mask).numpy())[mask.numpy() > 0].max() > _TOLERANCE:
            raise ModelError(f"{name} gives other answers once exported to ONNX; use hf:{name}")
    return Export(graph, subwords, label_names(network.config), identity_of(network))


def logits_of(session: Any, ids: Ints, mask: Ints) -> Floats:
    inputs = dict(zip(_INPUTS, (ids, mask), strict=True))
    # A network that never reads the mask is exported without it.
    logits: Floats = session.run(None, {i.name: inputs[i.name] for i in session.get_inputs()})[0]
    return logits


@contextmanager
def _scratch(folder: Path) -> Iterator[str]:
    """It has one name, so the next export removes what a killed one left."""
    scratch = folder / "exporting"
    with FileLock(scratch.with_suffix(".lock")):
        scratch.mkdir(exist_ok=True)
        try:
            yield str(scratch / "model.onnx")
        finally:
            shutil.rmtree(scratch)
