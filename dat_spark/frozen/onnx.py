"""A Hugging Face token classifier, exported once and run by ONNX Runtime, with no PyTorch."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.text.labels import Span, entity_spans
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter, library
from dat_spark.frozen.hugging_face import pinned
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.onnx_export import Export, exported
from dat_spark.frozen.transformer import Classifier, Transformer

_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")
_BATCH_SUBWORDS = 256
# Of the spans or tags that the original and int8 give on a sample. A few may differ by chance.
_MOST_DIFFERING_SHARE, _DIFFERING_BY_CHANCE = 0.05, 6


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
        return cls(str(copy), layer, details["revision"], Export.of(copy, details)).loaded()

    def save_copy(self, copy: Path) -> dict[str, Any]:
        export: Export = self.payload
        export.graph.tofile(copy)
        return export.details | {"revision": self.revision}

    @property
    def requirements(self) -> list[str]:
        return ["onnxruntime", "tokenizers"]

    def classifier(self) -> Classifier:
        export: Export = self.payload
        runtime = library("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        # Spark sets this to the task's cores. 0 means all of the machine's.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0").split(",")[0])
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The int8 products have no kernel for a GPU.
        wanted = _PROVIDERS[self.is_int8 :]
        providers = [name for name in wanted if name in runtime.get_available_providers()]
        session = runtime.InferenceSession(export.graph.tobytes(), options, providers)
        labels, network = LabelSet(export.label_names), partial(_logits, session)
        return Classifier(export.subwords, labels, network, export.identity, _BATCH_SUBWORDS)


class OnnxInt8(Onnx):
    prefix = "onnx-int8"
    is_int8 = True

    def checked_on(self, sample: Callable[[], list[list[str]]]) -> Adapter:
        """The float model, if the answers on the user's own text differ too much from its."""
        original = Onnx(self.name, None, self.revision, exported(self.name, str(self.revision)))
        original, sentences = replace(original, label_names=self.label_names), sample()
        theirs, ours = (set(self._found(tagger(sentences))) for tagger in (original, self))
        differing, total = len(theirs ^ ours), len(theirs) + len(ours)
        if differing > _MOST_DIFFERING_SHARE * total + _DIFFERING_BY_CHANCE:
            message = (
                f"in int8, {differing / total:.0%} of the answers of {self.name} change on "
                f"{len(sentences)} sentences of this text, so it runs in float, which is slower"
            )
            warnings.warn(message, DatSparkWarning, stacklevel=2)
            return original
        return self

    def _found(self, sentences: list[list[str]]) -> Iterator[tuple[int, Span]]:
        for number, labels in enumerate(sentences):
            tags = (Span(place, place + 1, tag) for place, tag in enumerate(labels))
            for span in entity_spans(labels) if self.model.labels.marks_spans else tags:
                yield number, span


def _logits(session: Any, ids: Ints, mask: Ints) -> Floats:
    inputs = {"input_ids": ids, "attention_mask": mask}
    # A network that never reads the mask is exported without it.
    logits: Floats = session.run(None, {i.name: inputs[i.name] for i in session.get_inputs()})[0]
    return logits
