"""Turn an ONNX graph's matrix products into int8 ones.

ONNX Runtime's own dynamic quantisation scales a whole batch by its largest value. One outlier then
coarsens every token, and a sentence's answer depends on its batch. Here each token has its own
scale, as each output column of the weights has.
"""

from functools import cache

import numpy as np

from dat_spark.frozen.adapter import library
from dat_spark.frozen.onnx_graph import Graph

_LARGEST_VALUE, _ZERO_POINT = 127, 128
# The classifier's head is too small to gain from it, and decides the most.
_FEWEST_COLUMNS = 128
_SMALLEST_SCALE = 1e-12
_PROBE_SIZE = 64


def overflow_probe() -> bytes:
    """A graph that `overflows` can run where the package onnx is not installed."""
    onnx = library("onnx", "onnx")
    helper = onnx.helper
    factors = {
        "x": np.full((1, _PROBE_SIZE), 255, np.uint8),
        "w": np.full((_PROBE_SIZE, 1), _LARGEST_VALUE, np.int8),
    }
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", list(factors), ["y"])],
        "overflow",
        [],
        [helper.make_tensor_value_info("y", onnx.TensorProto.INT32, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return Graph.of(model, factors).definition


@cache
def overflows(probe: bytes) -> bool:
    """Whether this processor adds pairs of products in 16 bits, as one without VNNI does."""
    (product,) = Graph(probe, {}).session(["CPUExecutionProvider"]).run(None, {})
    return bool(product.item() != 255 * _LARGEST_VALUE * _PROBE_SIZE)


def quantised(original: Graph, bits: int) -> Graph:
    onnx = library("onnx", "onnx")
    (model, tensors), node = original.parsed(), onnx.helper.make_node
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
    graph = model.graph
    result = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output),
        opset_imports=[*model.opset_import, onnx.helper.make_opsetid("com.microsoft", 1)],
        ir_version=model.ir_version,
    )
    return Graph.of(result, tensors)
