"""Turn an ONNX graph's matrix products into int8 ones.

ONNX Runtime's own dynamic quantisation scales a whole batch by its largest value. One outlier then
coarsens every token, and a sentence's answer depends on its batch. Here each token has its own
scale, as each output column of the weights has.
"""

from typing import Any

import numpy as np

from dat_spark.frozen.adapter import library

# Weights use 7 bits, since processors without VNNI add pairs of products in 16.
_LARGEST_WEIGHT, _LARGEST_VALUE = 63, 127
_ZERO_POINT = 128
# The classifier's head is too small to gain from it, and decides the most.
_FEWEST_COLUMNS = 128
_SMALLEST_SCALE = 1e-12


def quantised(serialised: bytes) -> bytes:
    onnx = library("onnx", "onnx")
    model = onnx.load_from_string(serialised)
    graph, node = model.graph, onnx.helper.make_node
    stored = {tensor.name: tensor for tensor in graph.initializer}
    constants: dict[str, Any] = {
        "int8/step": np.float32(1 / _LARGEST_VALUE),
        "int8/zero": np.uint8(_ZERO_POINT),
        "int8/smallest": np.float32(_SMALLEST_SCALE),
    }
    nodes, scaled = [], set()
    for old in graph.node:
        weights = stored.get(old.input[1]) if old.op_type == "MatMul" else None
        if weights is None or len(weights.dims) != 2 or weights.dims[1] < _FEWEST_COLUMNS:
            nodes.append(old)
            continue
        (x, w), (y,) = old.input, old.output
        matrix = onnx.numpy_helper.to_array(weights)
        scales = np.maximum(np.abs(matrix).max(axis=0), _SMALLEST_SCALE) / _LARGEST_WEIGHT
        constants[f"{w}/int8"] = np.rint(matrix / scales).astype(np.int8)
        constants[f"{w}/scales"] = scales.astype(np.float32)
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

    used = {name for kept in nodes for name in kept.input}
    tensors = [tensor for name, tensor in stored.items() if name in used]
    tensors += [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    result = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors),
        opset_imports=[*model.opset_import, onnx.helper.make_opsetid("com.microsoft", 1)],
        ir_version=model.ir_version,
    )
    return bytes(result.SerializeToString())
