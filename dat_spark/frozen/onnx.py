"""A Hugging Face token classifier, exported once and run by ONNX Runtime, with no PyTorch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.text.labels import Span, entity_spans
from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import library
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

    is_int8: ClassVar[bool] = False

    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        library("onnxruntime", "onnx")
        name, revision = pinned(name)
        return cls(name, layer, revision, exported(name, revision, cls.is_int8)).loaded()

    def load(self) -> Classifier:
        export: Export = self.payload
        runtime = library("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        # Spark sets this to the task's cores. 0 means all of the machine's.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0").split(",")[0])
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The int8 products have no kernel for a GPU.
        wanted = _PROVIDERS[self.is_int8 :]
        providers = [name for name in wanted if name in runtime.get_available_providers()]
        session = runtime.InferenceSession(export.graph.tobytes(), options, providers)
        labels = LabelSet(export.label_names)
        return Classifier(export.subwords, labels, partial(_logits, session), _BATCH_SUBWORDS)


class OnnxInt8(Onnx):
    is_int8 = True

    def check(self, sample: list[list[str]]) -> None:
        """Refuse to run if the answers on the user's own text differ too much from float's."""
        original = Onnx(self.name, None, self.revision, exported(self.name, str(self.revision)))
        theirs, ours = (set(self._found(tagger(sample))) for tagger in (original, self))
        differing, total = len(theirs ^ ours), len(theirs) + len(ours)
        if differing > _MOST_DIFFERING_SHARE * total + _DIFFERING_BY_CHANCE:
            raise ModelError(
                f"in int8, {differing / total:.0%} of the answers of {self.name} change on "
                f"{len(sample)} sentences of this text; use onnx:{self.name}"
            )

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
