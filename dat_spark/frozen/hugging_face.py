"""A Hugging Face token classifier, run by PyTorch."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from dat_spark._util.arrays import Floats, Ints
from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import absolute, library, not_loaded
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.subwords import Subwords
from dat_spark.frozen.transformer import Classifier, Transformer

_GPU_BATCH_SUBWORDS = 16_384


class HuggingFace(Transformer):
    @classmethod
    def open(cls, name: str, layer: str | None) -> Self:
        library("torch", "transformers")
        name, revision = pinned(name)
        return cls(name, layer, revision).loaded()

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a pipeline, a model, or a pair of a model and its tokeniser."""
        if hasattr(given, "tokenizer"):
            given = given.model, given.tokenizer
        network, tokeniser = given if isinstance(given, tuple) else (given, None)
        name = network.config.name_or_path or type(network).__name__
        _require_classifier(name, [type(network).__name__])
        if tokeniser is None:
            tokeniser = library("transformers", "transformers").AutoTokenizer.from_pretrained(name)
        return cls(name, None, uuid4().hex, (network, tokeniser)).loaded()

    def load(self) -> Classifier:
        torch = library("torch", "transformers")
        network, tokeniser = self.payload or downloaded(self.name, self.revision)
        if self.payload is None and torch.cuda.is_available():
            network.to("cuda")
        parts = (
            Subwords.of(tokeniser, network.config),
            LabelSet(label_names(network.config)),
            partial(_logits, torch, network.eval()),
        )
        is_on_gpu = network.device.type == "cuda"
        return Classifier(*parts, _GPU_BATCH_SUBWORDS) if is_on_gpu else Classifier(*parts)


def pinned(spec: str) -> tuple[str, str]:
    """The model that `NAME` or `NAME@REVISION` means now, so that all executors run that one."""
    if (folder := Path(absolute(spec))).is_dir():
        files = sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in folder.iterdir())
        return str(folder), hashlib.sha256(repr(files).encode()).hexdigest()
    name, _, revision = spec.partition("@")
    hub = library("huggingface_hub", "transformers")
    try:
        file = hub.hf_hub_download(name, "config.json", revision=revision or None)
    except Exception as error:
        raise not_loaded(name, error) from error
    # The hub's cache keeps a revision's files in a folder named by its commit.
    return name, Path(file).parent.name


def downloaded(name: str, revision: str | None, **options: Any) -> tuple[Any, Any]:
    """The network and its tokeniser."""
    transformers = library("transformers", "transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    where = {} if Path(name).is_dir() else {"revision": revision}
    _require_classifier(name, transformers.AutoConfig.from_pretrained(name, **where).architectures)
    return (
        transformers.AutoModelForTokenClassification.from_pretrained(name, **where, **options),
        transformers.AutoTokenizer.from_pretrained(name, **where),
    )


def label_names(config: Any) -> list[str]:
    return [str(config.id2label[number]) for number in range(config.num_labels)]


def _require_classifier(name: str, architectures: list[str] | None) -> None:
    """Any other model would be given a head with random weights."""
    if not any("TokenClassification" in own for own in architectures or []):
        raise ModelError(f"{name} is not a token classifier")


def _logits(torch: Any, network: Any, ids: Ints, mask: Ints) -> Floats:
    ids_there, mask_there = (torch.from_numpy(own).to(network.device) for own in (ids, mask))
    with torch.inference_mode():
        outputs = network(input_ids=ids_there, attention_mask=mask_there)
    logits: Floats = outputs.logits.float().cpu().numpy()
    return logits
