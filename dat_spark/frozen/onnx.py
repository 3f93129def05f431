"""A Hugging Face token classifier, exported once and run by ONNX Runtime, with no PyTorch."""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from dat_spark.corpus.text.labels import Span, entity_spans
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter, digest, library
from dat_spark.frozen.hugging_face import pinned
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.onnx_cache import Cache
from dat_spark.frozen.onnx_export import Export, exported, logits_of
from dat_spark.frozen.onnx_graph import Graph
from dat_spark.frozen.protocol import Answer
from dat_spark.frozen.transformer import Classifier, Transformer

_GPU, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_BATCH_SUBWORDS = 256
# The F1 that int8 may be expected to lose. A small sample counts as if it had this many answers.
_MOST_LOSS, _FEWEST_ANSWERS = 0.02, 200


@dataclass(frozen=True)
class Onnx(Transformer):
    """Its payload is the `Export`."""

    prefix = "onnx"
    is_int8: ClassVar[bool] = False

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        library("onnxruntime", "onnx")
        name, revision = pinned(name)
        return cls(name, layer, revision, exported(name, revision, cls.is_int8)).loaded()

    @classmethod
    def open_copy(cls, copy: Path, details: Mapping[str, Any], layer: str | None) -> Self:
        # A copy of format version 1 is one ONNX file, with its weights inside.
        graph = Graph.read(copy) if "bits" in details else Graph(copy.read_bytes(), {})
        return cls(str(copy), layer, details["revision"], Export.of(graph, details)).loaded()

    def save_copy(self, copy: Path) -> dict[str, Any]:
        export: Export = self.payload
        with copy.open("wb") as file:
            export.graph.write(file)
        return export.details | {"revision": self.revision}

    @property
    def requirements(self) -> list[str]:
        return ["onnxruntime", "tokenizers"]

    def classifier(self) -> Classifier:
        export: Export = self.payload
        # The int8 products have no kernel for a GPU.
        providers = [_CPU] if self.is_int8 else [_GPU, _CPU]
        # The precise kernel takes twice the time or more, so it runs only where sums overflow.
        session = export.graph.session(providers, x64quantprecision=str(int(export.overflows)))
        return Classifier(
            export.subwords,
            LabelSet(export.label_names),
            partial(logits_of, session),
            lambda: max(export.graph.weights.values(), key=len, default=np.empty(0)),
            export.identity,
            _BATCH_SUBWORDS,
        )


class OnnxInt8(Onnx):
    prefix = "onnx-int8"
    is_int8 = True

    def checked_on(self, sample: Callable[[], list[list[str]]]) -> Adapter:
        """The float model, if int8 costs too much on the user's own text."""
        revision, sentences = str(self.revision), sample()

        @cache
        def original() -> Adapter:
            adapter = Onnx(self.name, None, revision, exported(self.name, revision))
            return replace(adapter, label_names=self.label_names)

        key = digest(json.dumps([sentences, self.label_names, self.payload.bits]).encode())
        loss = Cache(self.name, revision).value(
            f"check-{key}", lambda: self._loss(original().answers(sentences), self(sentences))
        )
        if loss <= _MOST_LOSS:
            return self
        message = (
            f"in int8, {self.name} would lose about {100 * loss:.0f} points of F1 on this text, "
            "so it runs in float, which is slower"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)
        return original()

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
