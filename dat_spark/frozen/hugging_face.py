"""A Hugging Face token classifier. A word has the label of its first sub-word."""

from typing import Any, NamedTuple

from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter, library

_SUBWORDS_A_BATCH = 4096
# Where a model states no limit, or counts positions that it keeps for itself.
_USUAL_WINDOW, _RESERVED_POSITIONS = 512, 2


class Loaded(NamedTuple):
    tokeniser: Any
    classifier: Any
    window: int


class HuggingFace(Adapter):
    def load(self) -> Loaded:
        torch, transformers = (library(name, "transformers") for name in ("torch", "transformers"))
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = transformers.AutoConfig.from_pretrained(self.name)
        # Any other would be given a head with random weights.
        if not any("TokenClassification" in name for name in config.architectures or []):
            raise ModelError(f"{self.name} is not a token classifier")
        tokeniser = transformers.AutoTokenizer.from_pretrained(self.name, add_prefix_space=True)
        classifier = transformers.AutoModelForTokenClassification.from_pretrained(self.name)
        positions = getattr(config, "max_position_embeddings", _USUAL_WINDOW)
        window = min(tokeniser.model_max_length, positions - _RESERVED_POSITIONS)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        return Loaded(tokeniser, classifier.to(device).eval(), window)

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        """A long sentence is read in windows that overlap, and a word where it is most central."""
        tokeniser, classifier, window = self.model
        labels = [[""] * len(words) for words in sentences]
        if not any(sentences):
            return labels
        windows = tokeniser(
            self._readable(sentences),
            is_split_into_words=True,
            truncation=True,
            max_length=window,
            stride=window // 4,
            return_overflowing_tokens=True,
        )
        margins: dict[tuple[int, int], int] = {}
        for number, predicted in enumerate(self._predict(windows)):
            sentence, words = (
                windows["overflow_to_sample_mapping"][number],
                windows.word_ids(number),
            )
            for place, word in enumerate(words):
                if word is None or (place and word == words[place - 1]):
                    continue
                # A later window may open in the middle of a word.
                opens = place == 0 or words[place - 1] is None
                margin = 0 if opens else min(place, len(words) - place)
                if margin > margins.get((sentence, word), -1):
                    margins[sentence, word] = margin
                    labels[sentence][word] = classifier.config.id2label[predicted[place]]
        return labels

    def _readable(self, sentences: list[list[str]]) -> list[list[str]]:
        """A word of which the tokeniser keeps nothing would get no label."""
        tokeniser = self.model.tokeniser
        distinct = list({word for words in sentences for word in words})
        pieces = tokeniser(distinct, add_special_tokens=False, verbose=False)["input_ids"]
        blank = {word for word, ids in zip(distinct, pieces, strict=True) if not ids}
        unknown = tokeniser.unk_token or "?"
        return [[unknown if word in blank else word for word in words] for words in sentences]

    def _predict(self, windows: Any) -> list[list[int]]:
        """Windows of like length share a batch, so that little is padding."""
        tokeniser, classifier, _ = self.model
        names = [name for name in tokeniser.model_input_names if name in windows]
        lengths = list(map(len, windows["input_ids"]))
        waiting = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        predicted: list[list[int]] = [[] for _ in lengths]
        while waiting:
            size = max(1, _SUBWORDS_A_BATCH // max(lengths[waiting[0]], 1))
            numbers, waiting = waiting[:size], waiting[size:]
            rows = {name: [windows[name][number] for number in numbers] for name in names}
            batch = tokeniser.pad(rows, padding_side="right", return_tensors="pt")
            with library("torch", "transformers").inference_mode():
                best = classifier(**batch.to(classifier.device)).logits.argmax(dim=-1).tolist()
            for number, row in zip(numbers, best, strict=True):
                predicted[number] = row
        return predicted
