"""A Hugging Face token classifier, run by PyTorch."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import absolute, digest, library, not_loaded
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.protocol import SUPPORTED
from dat_spark.frozen.transformer import Classifier, Subwords, Transformer

_GPU_BATCH_SUBWORDS = 16_384


class HuggingFace(Transformer):
    prefix = "hf"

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
            transformers = library("transformers", "transformers")
            tokeniser = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return cls(name, None, uuid4().hex, (network, tokeniser)).loaded()

    def save_copy(self, copy: Path) -> dict[str, Any]:
        for part in self.payload or downloaded(self.name, self.revision):
            part.save_pretrained(copy)  # As safetensors, even if the original is a pickle.
        return {}

    @property
    def requirements(self) -> list[str]:
        return ["torch", "transformers"]

    def classifier(self) -> Classifier:
        torch = library("torch", "transformers")
        network, tokeniser = self.payload or downloaded(self.name, self.revision)
        if self.payload is None and torch.cuda.is_available():
            network.to("cuda")
        parts = (
            Subwords.of(tokeniser, network.config),
            LabelSet(label_names(network.config)),
            partial(_logits, torch, network.eval()),
            lambda: network.get_input_embeddings().weight.detach().float().cpu().numpy(),
            identity_of(network),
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
    # Left unset, transformers asks on standard input whether to run the model's own code.
    where = {"trust_remote_code": False} | ({} if Path(name).is_dir() else {"revision": revision})
    _require_classifier(name, transformers.AutoConfig.from_pretrained(name, **where).architectures)
    network, loading = transformers.AutoModelForTokenClassification.from_pretrained(
        name, output_loading_info=True, **where, **options
    )
    if missing := sorted(loading["missing_keys"]):
        raise ModelError(
            f"{name} has no weights for {missing[0]}, which would be drawn at random; if its head "
            "is of its own making, load it in a function and name that as the tagger"
        )
    return network, transformers.AutoTokenizer.from_pretrained(name, **where)


def identity_of(network: Any) -> str:
    """The signs of the head's weights, which any training changes and no rounding does."""
    matrices = [weights for weights in network.parameters() if weights.dim() == 2]
    heads = [weights for weights in matrices if len(weights) == network.config.num_labels]
    signs = (heads or matrices)[-1].detach().signbit().cpu().numpy()
    return digest(np.packbits(signs).tobytes())


def label_names(config: Any) -> list[str]:
    return [str(config.id2label[number]) for number in range(config.num_labels)]


def _require_classifier(name: str, architectures: list[str] | None) -> None:
    """Any other model would be given a head with random weights."""
    if not any("TokenClassification" in kind for kind in architectures or []):
        raise ModelError(f"{name} is not a token classifier; {SUPPORTED}")


def _logits(torch: Any, network: Any, ids: Ints, mask: Ints) -> Floats:
    ids_there, mask_there = (torch.from_numpy(array).to(network.device) for array in (ids, mask))
    with torch.inference_mode():
        outputs = network(input_ids=ids_there, attention_mask=mask_there)
    logits: Floats = outputs.logits.float().cpu().numpy()
    return logits
