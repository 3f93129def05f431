"""Our int8 beside that of other runtimes, on the network alone, with the same batches."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import messy_corpora, news_corpus
from benchmarks.speed.timing import best_times
from benchmarks.speed.transformer import INT8, TRANSFORMER
from dat_spark.frozen.specs import as_tagger

# From a batch of sub-word ids, with no padding, to their logits.
Network = Callable[[np.ndarray], np.ndarray]

_BATCH_SUBWORDS = 256


def int8_peers(setup: Setup) -> Results:
    """Sub-words a second, and how many labels of names differ from float, or with the batch."""
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    sentences = [words for corpus in messy_corpora(setup) for words in corpus.items[::25]]
    texts = map(" ".join, [*sentences, *news_corpus(setup, "test").items[::10]])
    encoded = sorted(AutoTokenizer.from_pretrained(TRANSFORMER)(list(texts))["input_ids"], key=len)
    batches = []
    for length, same in groupby(encoded, len):
        ids = np.array(list(same))
        batches += np.array_split(ids, min(-(-len(ids) * length // _BATCH_SUBWORDS), len(ids)))
    original = AutoModelForTokenClassification.from_pretrained(TRANSFORMER).eval()
    networks = dict(_networks(original, setup.new_folder()))

    def labels(network: Network, inputs: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([network(ids).argmax(axis=2).ravel() for ids in inputs])

    times = best_times({name: partial(labels, own, batches) for name, own in networks.items()}, 1)
    exact = labels(networks["ONNX Runtime, float"], batches)
    names = np.count_nonzero(exact != original.config.label2id["O"])

    def row(name: str) -> Row:
        found = labels(networks[name], batches)
        alone = labels(networks[name], [ids[None] for batch in batches for ids in batch])
        changed = (100 * np.count_nonzero(found != other) / names for other in (exact, alone))
        return [name, round(len(exact) / times[name]), *changed]

    header = ["", "sub-words a second", "differ from float %", "depend on the batch %"]
    yield Table(f"{names:,} sub-words of names", header, map(row, networks))


def _networks(original: Any, folder: Path) -> Iterator[tuple[str, Network]]:
    # OpenVINO and NNCF report their use to their makers, unless this package is missing.
    sys.modules["openvino_telemetry"] = None
    import ctranslate2
    import nncf
    import onnx
    import onnxruntime
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    exact, ours = as_tagger(f"onnx:{TRANSFORMER}"), as_tagger(INT8)
    for name, adapter in (("ONNX Runtime, float", exact), ("ours", ours)):
        yield name, lambda ids, run=adapter.model.network: run(ids, np.ones_like(ids), False)[0]

    graph, path = exact.payload.graph, str(folder / "float.onnx")
    model = onnx.load_from_string(graph.definition)
    for tensor in (each for each in model.graph.initializer if each.name in graph.weights):
        tensor.CopyFrom(onnx.numpy_helper.from_array(graph.weights[tensor.name], tensor.name))
    del model.graph.output[1:]
    onnx.save(model, path)

    def inputs(ids: np.ndarray) -> dict[str, np.ndarray]:
        return {"input_ids": ids, "attention_mask": np.ones_like(ids)}

    # With 7 bits, sums do not overflow on a processor that has no VNNI.
    is_reduced, dynamic = ours.payload.details["bits"] == 7, str(folder / "int8.onnx")
    quantize_dynamic(path, dynamic, ["MatMul"], per_channel=True, reduce_range=is_reduced)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(dynamic, options)
    yield "ONNX Runtime's own", lambda ids: session.run(None, inputs(ids))[0]

    compressed = nncf.compress_weights(openvino.Core().read_model(path))
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(compressed, "CPU", settings)
    yield "OpenVINO", lambda ids: compiled(inputs(ids))[0]

    converter = ctranslate2.converters.TransformersConverter(TRANSFORMER)
    converted = converter.convert(str(folder / "ctranslate2"), quantization="int8")
    encoder = ctranslate2.Encoder(converted, compute_type="int8", intra_threads=1)
    weight, bias = (each.detach().numpy() for each in original.classifier.parameters())

    def by_ctranslate2(ids: np.ndarray) -> np.ndarray:
        return np.array(encoder.forward_batch(ids.tolist()).last_hidden_state) @ weight.T + bias

    yield "CTranslate2", by_ctranslate2
