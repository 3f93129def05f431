"""An ONNX graph with its weights apart, and the same graph with int8 matrix products."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from dat_spark.frozen.adapter import library

# The runtime reads smaller tensors, such as shapes, while it loads the definition.
_FEWEST_VALUES = 1024
_DEFINITION = "definition"

# NumPy arrays by name.
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Graph:
    """The weights are arrays, which Spark's workers map from one file and the runtime borrows.

    They could not lie in the definition anyway, since one ONNX message can't hold over 2 GiB.
    """

    definition: bytes
    weights: Arrays

    @classmethod
    def of(cls, model: Any, tensors: Arrays) -> Self:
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
    def of_arrays(cls, arrays: Arrays) -> Self:
        weights = dict(arrays)
        return cls(weights.pop(_DEFINITION).tobytes(), weights)

    @property
    def arrays(self) -> Arrays:
        """The form in which it is stored."""
        return {_DEFINITION: np.frombuffer(self.definition, np.uint8), **self.weights}

    def session(self, providers: list[Any], **settings: str) -> Any:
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
        session = runtime.InferenceSession(self.definition, options, providers)
        session.borrowed_weights = values
        return session


_LARGEST_VALUE, _ZERO_POINT = 127, 128
# The classifier's head is too small to gain from it, and decides the most.
_FEWEST_COLUMNS = 128
_SMALLEST_SCALE = 1e-12
_PROBE = """<ir_version: 8, opset_import: ["": 13]>
probe () => (int32[1, 1] y) { y = MatMulInteger(x, w) }"""
_PROBE_SIZE = 64


def overflow_probe() -> bytes:
    """A graph that `overflows` can run where the package onnx is not installed."""
    model = library("onnx.parser", "onnx").parse_model(_PROBE)
    inputs = np.full((1, _PROBE_SIZE), 255, np.uint8)
    weights = np.full((_PROBE_SIZE, 1), _LARGEST_VALUE, np.int8)
    return Graph.of(model, {"x": inputs, "w": weights}).definition


@cache
def overflows(probe: bytes) -> bool:
    """Whether this processor adds pairs of products in 16 bits, as one without VNNI does."""
    (product,) = Graph(probe, {}).session(["CPUExecutionProvider"]).run(None, {})
    return bool(product.item() != 255 * _LARGEST_VALUE * _PROBE_SIZE)


def quantised(original: Graph, bits: int) -> Graph:
    """The graph with int8 matrix products.

    ONNX Runtime's own dynamic quantisation scales a whole batch by its largest value. One outlier
    then coarsens every token, and a sentence's answer depends on its batch. Here each token has its
    own scale, as each output column of the weights has.
    """
    onnx = library("onnx", "onnx")
    model, node = onnx.load_from_string(original.definition), onnx.helper.make_node
    small = [tensor for tensor in model.graph.initializer if tensor.name not in original.weights]
    tensors = {t.name: onnx.numpy_helper.to_array(t) for t in small} | original.weights
    tensors |= {
        "int8/step": np.array(1 / _LARGEST_VALUE, np.float32),
        "int8/zero": np.array(_ZERO_POINT, np.uint8),
        "int8/smallest": np.array(_SMALLEST_SCALE, np.float32),
    }
    nodes, scaled = [], set()
    for old in model.graph.node:
        matrix = tensors.get(old.input[1]) if old.op_type == "MatMul" else None
        if matrix is None or matrix.ndim != 2 or matrix.shape[1] < _FEWEST_COLUMNS:
            nodes.append(old)
            continue
        (x, w), (y,) = old.input, old.output
        scales = np.maximum(np.abs(matrix).max(axis=0), _SMALLEST_SCALE) / (2 ** (bits - 1) - 1)
        tensors[f"{w}/int8"] = np.rint(matrix / scales).astype(np.int8)
        tensors[f"{w}/scales"] = scales.astype(np.float32)
        if x not in scaled:
            scaled.add(x)
            nodes += [
                node("Abs", [x], [f"{x}/size"]),
                node("ReduceMax", [f"{x}/size"], [f"{x}/largest"], axes=[-1]),
                node("Max", [f"{x}/largest", "int8/smallest"], [f"{x}/scale"]),
                node("Div", [x, f"{x}/scale"], [f"{x}/unit"]),
                node("QuantizeLinear", [f"{x}/unit", "int8/step", "int8/zero"], [f"{x}/int8"]),
            ]
        factors = [f"{x}/int8", f"{w}/int8", "int8/step", f"{w}/scales", "int8/zero"]
        nodes += [
            node("MatMulIntegerToFloat", factors, [f"{y}/unit"], domain="com.microsoft"),
            node("Mul", [f"{y}/unit", f"{x}/scale"], [y]),
        ]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.opset_import.add(domain="com.microsoft", version=1)
    return Graph.of(model, tensors)
