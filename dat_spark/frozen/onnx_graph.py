"""An ONNX graph with its weights apart, since one ONNX message can't hold over 2 GiB."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from dat_spark.frozen.adapter import library

# The runtime reads smaller tensors, such as shapes, while it loads the definition.
_FEWEST_VALUES = 1024
_DEFINITION = "definition"


@dataclass(frozen=True)
class Graph:
    """The weights are arrays, which Spark's workers map from one file and the runtime borrows."""

    definition: bytes
    weights: dict[str, NDArray[Any]]

    @classmethod
    def of(cls, model: Any, tensors: dict[str, NDArray[Any]]) -> Self:
        """From a `ModelProto`, whose initialisers are replaced by those `tensors` that it uses."""
        onnx, weights = library("onnx", "onnx"), {}
        used = {name for node in model.graph.node for name in node.input}
        del model.graph.initializer[:]
        for name, values in tensors.items():
            if name not in used:
                continue
            if values.size < _FEWEST_VALUES:
                model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
                continue
            kind, weights[name] = onnx.helper.np_dtype_to_tensor_dtype(values.dtype), values
            tensor = model.graph.initializer.add(name=name, dims=values.shape, data_type=kind)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
        return cls(model.SerializeToString(), weights)

    @classmethod
    def read(cls, file: Path) -> Self:
        """A file that is cut short or damaged raises `BadZipFile`."""
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            arrays = dict(stored)
        return cls(arrays.pop(_DEFINITION).tobytes(), arrays)

    def write(self, file: BinaryIO) -> None:
        arrays: dict[str, Any] = {_DEFINITION: np.frombuffer(self.definition, np.uint8)}
        arrays |= self.weights
        np.savez(file, **arrays)

    def parsed(self) -> tuple[Any, dict[str, NDArray[Any]]]:
        """The reverse of `of`."""
        onnx = library("onnx", "onnx")
        model = onnx.load_from_string(self.definition)
        small = [tensor for tensor in model.graph.initializer if tensor.name not in self.weights]
        return model, {t.name: onnx.numpy_helper.to_array(t) for t in small} | self.weights

    def session(self, providers: list[str], **settings: str) -> Any:
        runtime = library("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        # Spark sets this to the task's cores. 0 means all of the machine's.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or 0)
        for name, value in ({"intra_op.allow_spinning": "0"} | settings).items():
            options.add_session_config_entry(f"session.{name}", value)
        values = list(map(runtime.OrtValue.ortvalue_from_numpy, self.weights.values()))
        if values:
            options.add_external_initializers(list(self.weights), values)
        for name, value in zip(self.weights, values, strict=True):
            options.add_initializer(name, value)
        available = [name for name in providers if name in runtime.get_available_providers()]
        session = runtime.InferenceSession(self.definition, options, available)
        session.borrowed_weights = values
        return session
