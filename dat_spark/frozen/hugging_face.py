"""A Hugging Face token classifier or encoder, run by PyTorch."""

import hashlib
from copy import deepcopy
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import absolute, digest, library, not_loaded
from dat_spark.frozen.devices import gpu_number
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.protocol import SUPPORTED
from dat_spark.frozen.transformer import ENCODER, Classifier, Subwords, Transformer, read_layers

# The layer that sums up a whole text. It is never run, and a checkpoint may lack it.
_POOLER = "pooler"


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
        for part in self.payload or downloaded(self.name, self.revision, self.layer):
            part.save_pretrained(copy)  # As safetensors, even if the original is a pickle.
        return {}

    @property
    def requirements(self) -> list[str]:
        return ["torch", "transformers"]

    def classifier(self) -> Classifier:
        torch = library("torch", "transformers")
        network, tokeniser = self.payload or downloaded(self.name, self.revision, self.layer)
        # On a processor, half precision is several times slower, and answers vary by batch.
        if network.dtype in (torch.float16, torch.bfloat16) and network.device.type == "cpu":
            network = (deepcopy(network) if self.payload else network).float()
        network.eval()

        def device() -> Any:
            """A network that the user has loaded stays where it is."""
            if self.payload:
                return network.device
            has_gpu = (number := gpu_number()) is not None and torch.cuda.is_available()
            return torch.device("cuda", number) if has_gpu else torch.device("cpu")

        def run(ids: Ints, mask: Ints, wants_states: bool) -> list[Floats]:
            if network.device != (place := device()):
                network.to(place)
            ids, mask = (torch.from_numpy(array).to(place) for array in (ids, mask))
            with torch.inference_mode():
                outputs = outputs_of(network, ids, mask, wants_states)
            return [tensor.float().cpu().numpy() for tensor in outputs]

        return Classifier(
            Subwords.of(tokeniser, network.config),
            LabelSet(label_names(network)),
            run,
            lambda: network.get_input_embeddings().weight.detach().float().cpu().numpy(),
            identity_of(network),
            lambda: bool(device().type == "cuda"),
        )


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


def downloaded(
    name: str, revision: str | None, layer: str | None, **options: Any
) -> tuple[Any, Any]:
    """The network and its tokeniser. An encoder has no head."""
    transformers = library("transformers", "transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Left unset, transformers asks on standard input whether to run the model's own code.
    where = {"trust_remote_code": False} | ({} if Path(name).is_dir() else {"revision": revision})
    config = transformers.AutoConfig.from_pretrained(name, **where)
    if layer != ENCODER:
        _require_classifier(name, config.architectures)
    elif config.is_encoder_decoder:
        raise ModelError(f"{name} has a decoder too; give an encoder such as BERT or MiniLM")
    kind = transformers.AutoModel if layer else transformers.AutoModelForTokenClassification
    network, loading = kind.from_pretrained(name, output_loading_info=True, **where, **options)
    if missing := sorted(key for key in loading["missing_keys"] if _POOLER not in key):
        raise ModelError(
            f"{name} has no weights for {missing[0]}, which would be drawn at random; if its head "
            "is of its own making, load it in a function and name that as the tagger"
        )
    return network, transformers.AutoTokenizer.from_pretrained(name, **where)


def identity_of(network: Any) -> str:
    """The signs of the head's weights, which any training changes and no rounding does.

    An encoder's last matrix stands in for a head.
    """
    named = network.named_parameters()
    matrices = [weights for name, weights in named if weights.dim() == 2 and _POOLER not in name]
    heads = [weights for weights in matrices if len(weights) == len(label_names(network))]
    signs = (heads or matrices)[-1].detach().signbit().cpu().numpy()
    return digest(np.packbits(signs).tobytes())


def label_names(network: Any) -> list[str]:
    if network.base_model is network:
        return [OUTSIDE]
    return [str(network.config.id2label[number]) for number in range(network.config.num_labels)]


def outputs_of(network: Any, ids: Any, mask: Any, wants_states: bool) -> list[Any]:
    """The tensors that a `Network` gives."""
    outputs = network(input_ids=ids, attention_mask=mask, output_hidden_states=wants_states)
    # An encoder has the one label O, for which any number serves as the logit.
    logits = outputs.logits if "logits" in outputs else outputs.last_hidden_state[..., :1]
    return [logits, *read_layers(outputs.hidden_states)] if wants_states else [logits]


def _require_classifier(name: str, architectures: list[str] | None) -> None:
    """Any other model would be given a head with random weights."""
    if not any("TokenClassification" in kind for kind in architectures or []):
        raise ModelError(f"{name} is not a token classifier; {SUPPORTED}")
