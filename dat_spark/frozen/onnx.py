"""A Hugging Face token classifier or encoder, exported once and run by ONNX Runtime."""

import json
import shutil
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np
import pooch
from filelock import FileLock

from dat_spark._util.arrays import Floats, Ints
from dat_spark._util.progress import report
from dat_spark.corpus.text.labels import Span, entity_spans
from dat_spark.errors import ModelError, SetupError, warn
from dat_spark.frozen.adapter import Adapter, digest, library, not_loaded
from dat_spark.frozen.devices import gpu_number, without_gpu
from dat_spark.frozen.hugging_face import downloaded, identity_of, label_names, outputs_of, pinned
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.onnx_graph import Arrays, Graph, overflow_probe, overflows, quantised
from dat_spark.frozen.protocol import Answer
from dat_spark.frozen.transformer import Classifier, Frame, Subwords, Transformer

_GPU, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_BATCH_SUBWORDS = 256
# The F1 that int8 may be expected to lose. A small sample counts as if it had this many answers.
_MOST_LOSS, _FEWEST_ANSWERS = 0.02, 200
# A check that loses under half of that, on at least half as many answers, holds for any text.
_CLEAR_LOSS, _CLEAR_ANSWERS = _MOST_LOSS / 2, _FEWEST_ANSWERS / 2
_OPSET = 17
_INPUTS = ["input_ids", "attention_mask"]
# Between the logits of PyTorch and of the export.
_TOLERANCE = 1e-2
# Part of the name of each folder in the cache. Raise it when an export would differ.
_CACHE_VERSION = 5


class Export(NamedTuple):
    graph: Graph
    details: Mapping[str, Any]
    """JSON values: the `frame`, `tokeniser` and `space` of `Subwords`, `labels` and `identity`.

    With int8 weights also their `bits`, and with 8 bits the `overflow_probe` in hexadecimal.
    """


@dataclass(frozen=True)
class Onnx(Transformer):
    """Its payload is the `Export`."""

    prefix = "onnx"
    is_int8: ClassVar[bool] = False

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        library("onnxruntime", "onnx")
        name, revision = pinned(name)
        return cls(name, layer, revision, exported(name, revision, layer, cls.is_int8)).loaded()

    @classmethod
    def open_copy(cls, copy: Path, details: Mapping[str, Any], layer: str | None) -> Self:
        # A copy of format version 1 is one ONNX file, with its weights inside.
        graph = Graph.of_arrays(_read(copy)) if "bits" in details else Graph(copy.read_bytes(), {})
        return cls(str(copy), layer, details["revision"], Export(graph, details)).loaded()

    def save_copy(self, copy: Path) -> dict[str, Any]:
        with copy.open("wb") as file:
            np.savez(file, **self.payload.graph.arrays)
        return {"bits": None, **self.payload.details, "revision": self.revision}

    @property
    def requirements(self) -> list[str]:
        """The module comes in several distributions, such as onnxruntime-gpu."""
        return [max(packages_distributions()["onnxruntime"]), "tokenizers"]

    def classifier(self) -> Classifier:
        graph, details = self.payload
        # An executor or a server may lack the VNNI of the machine that chose 8 bits. The precise
        # kernel takes twice the time or more, so it runs only where sums overflow.
        is_precise = bool(probe := details.get("probe")) and overflows(bytes.fromhex(probe))
        # The int8 products have no kernel for a GPU.
        can_use_gpu = (
            _GPU in library("onnxruntime", "onnx").get_available_providers() and not self.is_int8
        )

        @lru_cache(maxsize=1)
        def session_on(gpu: int | None) -> Any:
            providers = [_CPU] if gpu is None else [(_GPU, {"device_id": gpu}), _CPU]
            return graph.session(providers, x64quantprecision=str(int(is_precise)))

        def session() -> Any:
            return session_on(gpu_number() if can_use_gpu else None)

        return Classifier(
            Subwords(Frame(*details["frame"]), details["tokeniser"], details.get("space")),
            LabelSet(details["labels"]),
            lambda ids, mask, wants_states: _run(session(), ids, mask, wants_states),
            lambda: max(graph.weights.values(), key=len, default=np.empty(0)),
            details.get("identity"),
            lambda: _GPU in session().get_providers(),
            _BATCH_SUBWORDS,
            # Copies that earlier releases logged give only logits.
            has_states=len(session_on(None).get_outputs()) > 1,
        )


class OnnxInt8(Onnx):
    prefix = "onnx-int8"
    is_int8 = True

    def checked_on(self, sample: Callable[[], list[list[str]]]) -> Adapter:
        """The float model, if int8 costs too much on the user's own text."""
        revision, variant = str(self.revision), [self.label_names, self.payload.details["bits"]]
        passed = _entry(self.name, revision, f"passed-{digest(json.dumps(variant).encode())}")
        if self.is_encoder or passed.exists():
            return self
        sentences = sample()

        @cache
        def original() -> Adapter:
            adapter = Onnx(self.name, None, revision, exported(self.name, revision))
            return replace(adapter, label_names=self.label_names)

        @without_gpu()
        def checked(_: Path) -> Arrays:
            answers = original().answers(sentences)
            loss = self._loss(answers, self(sentences))
            expected = sum(sum((answer.probabilities or {}).values()) for answer in answers)
            if loss <= _CLEAR_LOSS and expected >= _CLEAR_ANSWERS:
                passed.touch()
            return {"loss": loss}

        key = json.dumps([sentences, *variant])
        loss = _cached(self.name, revision, f"check-{digest(key.encode())}", checked)["loss"]
        if loss <= _MOST_LOSS:
            return self
        warn(
            f"in int8, {self.name} would lose about {100 * loss:.0f} points of F1 on this text, "
            "so it runs in float, which is slower"
        )
        return original().accounted()

    def _loss(self, original: list[Answer], labels: list[list[str]]) -> float:
        """In expected F1 by the original's probabilities, so changing a toss-up costs nothing."""

        def expected_f1(sentences: list[list[str]]) -> float:
            right = total = 0.0
            for answer, tags in zip(original, sentences, strict=True):
                probabilities = answer.probabilities or {}
                plain = {Span(place, place + 1, tag) for place, tag in enumerate(tags)}
                spans = entity_spans(tags) if self.output == "spans" else plain
                right += sum(probabilities.get(span, 0.0) for span in spans)
                total += len(spans) + sum(probabilities.values())
            return 2 * right / max(total, 2 * _FEWEST_ANSWERS)

        return expected_f1([answer.labels for answer in original]) - expected_f1(labels)


def exported(name: str, revision: str, layer: str | None = None, is_int8: bool = False) -> Export:
    """From the cache, if it is there."""

    def in_float(scratch: Path) -> Arrays:
        report(f"Exporting {name} to ONNX, once, into {scratch.parent}")
        try:
            graph, details = _export(name, revision, layer, scratch)
        except Exception as error:
            raise not_loaded(f"onnx:{name}", error) from error
        return graph.arrays | {"details": json.dumps(details)}

    def in_int8(_: Path) -> Arrays:
        graph, details = exported(name, revision, layer)
        details = {**details, "bits": bits, "probe": probe.hex() if bits == 8 else None}
        return quantised(graph, bits).arrays | {"details": json.dumps(details)}

    kind = f"{layer}-" if layer else ""
    if is_int8:
        bits = 7 if overflows(probe := overflow_probe()) else 8
        arrays = _cached(name, revision, f"{kind}int{bits}", in_int8)
    else:
        arrays = _cached(name, revision, f"{kind}float", in_float)
    details = json.loads(str(arrays.pop("details")))
    return Export(Graph.of_arrays(arrays), details)


def _export(name: str, revision: str, layer: str | None, scratch: Path) -> Export:
    torch, onnx = library("torch", "onnx"), library("onnx", "onnx")
    network, tokeniser = downloaded(name, revision, layer, attn_implementation="eager")
    subwords = Subwords.of(tokeniser, network.config)
    if subwords.definition is None:
        raise ModelError(f"the tokeniser of {name} can't run without transformers; use hf:{name}")

    class Outputs(torch.nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.network = network.float()

        def forward(self, ids: Any, mask: Any) -> Any:
            return tuple(outputs_of(self.network, ids, mask, wants_states=True))

    def example(rows: int, width: int) -> tuple[Any, Any]:
        ids = torch.arange(rows * width).reshape(rows, width) % network.config.vocab_size
        return ids, (torch.arange(width) < width - torch.arange(rows)[:, None]).long()

    module = Outputs().eval()
    outputs = ["logits", *(f"states_{n}" for n in range(len(module(*example(2, 8))) - 1))]
    axes = {array: {0: "sentences", 1: "subwords"} for array in [*_INPUTS, *outputs]}
    options = {"input_names": _INPUTS, "output_names": outputs, "dynamic_axes": axes}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The weights of a model over 2 GiB are written as files beside this one.
        file = str(scratch / "model.onnx")
        torch.onnx.export(
            module, example(2, 8), file, opset_version=_OPSET, dynamo=False, **options
        )
        model = onnx.load(file)
        tensors = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
        graph = Graph.of(model, tensors)
        # Tracing can fix a size or a branch in silence, so the export is tried on another shape.
        ids, mask = example(3, 13)
        (logits,) = _run(graph.session([_CPU]), ids.numpy(), mask.numpy(), wants_states=False)
        if np.abs(logits - module(ids, mask)[0].numpy())[mask.numpy() > 0].max() > _TOLERANCE:
            raise ModelError(f"{name} gives other answers once exported to ONNX; use hf:{name}")
    words = {"frame": subwords.frame, "tokeniser": subwords.definition, "space": subwords.space}
    head = {"labels": label_names(network), "identity": identity_of(network)}
    return Export(graph, {**words, **head})


def _run(session: Any, ids: Ints, mask: Ints, wants_states: bool) -> list[Floats]:
    inputs = dict(zip(_INPUTS, (ids, mask), strict=True))
    # A network that never reads the mask is exported without it.
    read = {each.name: inputs[each.name] for each in session.get_inputs()}
    return list(session.run(None if wants_states else ["logits"], read))


def _entry(name: str, revision: str, entry: str) -> Path:
    """A file of a model's folder in the user's cache."""
    key = digest(f"{_CACHE_VERSION} {name} {revision}".encode())
    return Path(pooch.os_cache("dat_spark"), "onnx", key, entry)


def _cached(name: str, revision: str, entry: str, make: Callable[[Path], Arrays]) -> Arrays:
    """The arrays of an entry. If it is missing, `make` is given a folder to work in."""
    file = _entry(name, revision, f"{entry}.npz")
    # A copied or restored cache may be cut short.
    with suppress(OSError, ValueError, BadZipFile):
        return _read(file)
    # Two jobs may write at once, and neither must see half a file. The scratch folder has one
    # name, so the next job removes what a killed one left.
    scratch = file.with_suffix(".draft")
    try:
        with FileLock(file.with_suffix(".lock")), ExitStack() as cleanup:
            scratch.mkdir(exist_ok=True)
            cleanup.callback(shutil.rmtree, scratch)
            np.savez(scratch / file.name, **(arrays := make(scratch)))
            (scratch / file.name).replace(file)
    except OSError as error:
        raise SetupError(
            f"the cache of ONNX models, {file.parent}, can't be written ({error.strerror}); "
            "set XDG_CACHE_HOME to a folder with room"
        ) from error
    return arrays


def _read(file: Path) -> Arrays:
    """Each job of a program opens its frozen model anew, and they share one copy of the weights."""
    return dict(_read_once(file, file.stat().st_mtime_ns))


@lru_cache(maxsize=2)
def _read_once(file: Path, _modified: int) -> Arrays:
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
        return dict(stored)
