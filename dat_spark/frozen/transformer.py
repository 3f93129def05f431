"""A transformer token classifier or encoder, on any runtime.

A word has the label of its first sub-word. Its vector is the mean of its sub-words' hidden states.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import regex

from dat_spark._util.arrays import Floats, Ints, offsets_of
from dat_spark.corpus.text.tokeniser import UNSPACED
from dat_spark.errors import ConfigError, ModelError
from dat_spark.frozen.adapter import Adapter, library
from dat_spark.frozen.devices import GPU_BATCH_SUBWORDS
from dat_spark.frozen.marginals import LabelSet, softmax
from dat_spark.frozen.protocol import Answer, Output, Projection, TextAnswer
from dat_spark.frozen.word_counts import counts_by_rank

# The sub-word ids of each word of one sentence.
Words = list[list[int]]

# Where a model states no limit, or counts positions that it keeps for itself.
_USUAL_WINDOW, _RESERVED_POSITIONS = 512, 2
# Only a word's first sub-word is labelled, and a hash or a blob can have thousands.
_MOST_SUBWORDS = 64
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
_MARKS = regex.compile(r"\pM+")
_IN_A_WORD = regex.compile(r"[\pL\pN\pM]")


class Frame(NamedTuple):
    """What the model wants around a sequence, and the most sub-words that fit between."""

    prefix: list[int]
    suffix: list[int]
    padding: int
    unknown: int
    window: int


@dataclass(frozen=True)
class Subwords:
    """It has the JSON `definition` of a fast tokeniser, or the `encode` of one in Python."""

    frame: Frame
    definition: str | None = None
    # What goes before a word that is given by itself. With None, a space if that marks a word.
    space: str | None = None
    encode: Callable[[str], list[int]] | None = None

    @classmethod
    def of(cls, tokeniser: Any, config: Any) -> Self:
        """From the tokeniser and configuration of a transformers model."""
        bare, framed = (tokeniser.encode("a", add_special_tokens=flag) for flag in (False, True))
        if not bare or bare[0] not in framed:
            raise ModelError(f"the tokeniser of {config.name_or_path} has no vocabulary")
        prefix = framed[: framed.index(bare[0])]
        suffix = framed[len(prefix) + len(bare) :]
        # XLNet says that it has -1 positions.
        positions = max(getattr(config, "max_position_embeddings", 0) or 0, 0) or _USUAL_WINDOW
        window = min(tokeniser.model_max_length, positions - _RESERVED_POSITIONS)
        unknown = bare[0] if tokeniser.unk_token_id is None else tokeniser.unk_token_id
        # GPT-2 has no padding token. Any will do, as it is masked.
        padding = unknown if tokeniser.pad_token_id is None else tokeniser.pad_token_id
        frame = Frame(prefix, suffix, padding, unknown, window - len(prefix) - len(suffix))
        if tokeniser.is_fast:
            # RoBERTa's and GPT-2's classes are meant to be given `add_prefix_space` for split
            # words. A tokeniser with no class of its own, as ModernBERT's, takes them as they are.
            space = "" if type(tokeniser).__name__ in _GENERIC_CLASSES else None
            return cls(frame, tokeniser.backend_tokenizer.to_str(), space)
        return cls(frame, encode=lambda word: tokeniser.encode(word, add_special_tokens=False))

    def of_words(self, sentences: list[list[str]]) -> list[Words]:
        """A word of which the tokeniser keeps nothing is unknown, so that it gets a label."""
        distinct = list({word for words in sentences for word in words})
        if self.encode is None:
            texts = [self._space + word for word in distinct]
            found = [encoding.ids for encoding in self._tokeniser.encode_batch(texts, False, False)]
        else:
            found = list(map(self.encode, distinct))
        longest = min(_MOST_SUBWORDS, self.frame.window // 4)
        ids = {
            word: pieces[:longest] or [self.frame.unknown]
            for word, pieces in zip(distinct, found, strict=True)
        }
        return [[ids[word] for word in words] for words in sentences]

    def whole_words(self) -> dict[str, int]:
        """The id of each that is one sub-word, in the order of ids, which mostly is frequency."""
        if self.definition is None:
            return {}
        ids = [[number] for number in range(self._tokeniser.get_vocab_size())]
        words = list(dict.fromkeys(text.strip() for text in self._tokeniser.decode_batch(ids)))
        words = [word for word in words if word.isalpha()]
        encodings = self._tokeniser.encode_batch([f" {word}" for word in words], False, False)
        pairs = zip(words, encodings, strict=True)
        return {word: found.ids[0] for word, found in pairs if len(found.ids) == 1}

    def of_texts(self, texts: list[str]) -> list[tuple[list[int], list[int], Words]]:
        """The start, end and sub-words of each word, as the tokeniser finds them."""
        encodings = self._tokeniser.encode_batch(texts, False, False)
        return list(map(self._words_of, texts, encodings))

    def _words_of(self, text: str, encoding: Any) -> tuple[list[int], list[int], Words]:
        starts, ends, words, before = list[int](), list[int](), Words(), None
        longest = min(_MOST_SUBWORDS, self.frame.window // 4)
        is_plain = self._finds_words and text.isascii()
        for piece, word, (start, end) in zip(
            encoding.ids, encoding.word_ids, encoding.offsets, strict=True
        ):
            start = end - len(text[start:end].lstrip())
            goes_on = word == before and (is_plain or starts[-1] == ends[-1])
            if not is_plain and start < end:
                goes_on |= bool(words) and self._joins(text, ends[-1], start, word == before)
                end = _after_marks(text, end)  # A normaliser may have dropped them.
            if not goes_on:
                starts.append(start)
                ends.append(end)
                words.append([piece])
            else:
                starts[-1] = start if starts[-1] == ends[-1] else starts[-1]
                ends[-1] = end
                words[-1] += [piece][: longest - len(words[-1])]
            before = word
        return starts, ends, words

    def _joins(self, text: str, end: int, start: int, is_one_word: bool) -> bool:
        """Whether two sub-words are parts of a word, given whether the tokeniser says so."""
        last, first = text[end - 1], text[start]
        if start < end:
            return True
        if UNSPACED.match(first) or UNSPACED.match(last):
            return False
        is_same_kind = bool(_IN_A_WORD.match(last)) == bool(_IN_A_WORD.match(first))
        if start == end and is_same_kind:
            return is_one_word or _after_marks(last, 0) > 0
        return is_one_word and self._finds_words

    @cached_property
    def _tokeniser(self) -> Any:
        tokeniser = library("tokenizers", "transformers").Tokenizer.from_str(self.definition)
        tokeniser.no_truncation()
        tokeniser.no_padding()
        return tokeniser

    @cached_property
    def _finds_words(self) -> bool:
        """SentencePiece takes `Berlin.` for one word, and Llama's tokeniser a whole text."""
        splitter = self._tokeniser.pre_tokenizer
        return splitter is not None and len(splitter.pre_tokenize_str("a, b.")) >= 4

    @cached_property
    def _space(self) -> str:
        """A byte-level tokeniser knows the start of a word by the space before it."""
        if self.space is not None:
            return self.space
        alone, together = (self._tokeniser.encode(t, None, False, False).ids for t in ("a", "a a"))
        return "" if together[-len(alone) :] == alone else " "


def _after_marks(text: str, place: int) -> int:
    """Where the combining marks that start at this place end."""
    marks = _MARKS.match(text, place)
    return marks.end() if marks else place


# From padded ids and their attention mask to logits, and if asked to some layers' hidden states.
Network = Callable[[Ints, Ints, bool], Sequence[Floats]]

# The layer of a SPEC, as in NAME#encoder, that opens a model without its head.
ENCODER = "encoder"
# The hidden states of so many layers are read. Stored weights rely on which those are.
_LAYERS_READ = 4


def read_layers(states: Sequence[Any]) -> list[Any]:
    """Evenly spaced, from the embeddings to the last layer."""
    return [
        states[n]
        for n in np.unique(np.linspace(0, len(states) - 1, _LAYERS_READ).round().astype(int))
    ]


class Window(NamedTuple):
    """Word `first_word + i` has the sub-words `ids[bounds[i]:bounds[i + 1]]`."""

    ids: list[int]
    bounds: Ints
    first_word: int


@dataclass(frozen=True)
class Classifier:
    subwords: Subwords
    labels: LabelSet
    network: Network
    # Gives the table of the sub-words' vectors.
    embeddings: Callable[[], Floats]
    # None for a copy that was logged without it.
    identity: str | None
    # Whether the network would run on a GPU if it were called now.
    is_on_gpu: Callable[[], bool]
    # Sub-words in a batch on a processor: few enough to stay in its cache.
    batch_subwords: int = 1024
    has_states: bool = True

    def answers(
        self, sentences: list[Words], temperature: float, projection: Projection | None = None
    ) -> list[Answer]:
        lengths = list(map(len, sentences))
        firsts = offsets_of(np.array(lengths, np.int64)).tolist()
        logits, vectors = np.zeros((firsts[-1], len(self.labels.names)), np.float32), None
        for batch, (outputs, *states) in self._batches(sentences, firsts, projection is not None):
            if projection is not None:
                projected = _projected(states, projection)
                if vectors is None:
                    vectors = np.zeros((len(logits), projected.shape[2]), np.float32)
            for row, (_, bounds, first) in enumerate(batch):
                words = slice(first, first + len(bounds) - 1)
                logits[words] = outputs[row, bounds[:-1]]
                if vectors is not None:
                    sums = np.add.reduceat(projected[row, : bounds[-1]], bounds[:-1])
                    vectors[words] = sums / np.diff(bounds)[:, None]
        answers = self.labels.answers(softmax(logits / temperature), lengths)
        if vectors is None:
            return answers
        own = (vectors[first:stop] for first, stop in pairwise(firsts))
        return [answer._replace(vectors=rows) for answer, rows in zip(answers, own, strict=True)]

    def _batches(
        self, sentences: list[Words], firsts: list[int], wants_states: bool
    ) -> Iterator[tuple[list[Window], Sequence[Floats]]]:
        """Windows of like length share a batch, so that little is padding."""
        windows = list(chain.from_iterable(map(self._windows, sentences, firsts)))
        windows.sort(key=lambda window: len(window.ids), reverse=True)
        done, most = 0, GPU_BATCH_SUBWORDS if self.is_on_gpu() else self.batch_subwords
        while done < len(windows):
            width = len(windows[done].ids)
            batch = windows[done : done + max(1, most // width)]
            ids = np.full((len(batch), width), self.subwords.frame.padding, np.int64)
            mask = np.zeros_like(ids)
            for row, window in enumerate(batch):
                ids[row, : len(window.ids)], mask[row, : len(window.ids)] = window.ids, 1
            yield batch, self.network(ids, mask, wants_states)
            done += len(batch)

    def _windows(self, words: Words, first_word: int) -> Iterator[Window]:
        """A long sentence is read in windows that overlap, and a word where it is most central."""
        frame = self.subwords.frame
        bounds = offsets_of(np.array(list(map(len, words)), np.int64))
        margin, done = frame.window // 8, 0
        while done < len(words):
            start = np.searchsorted(bounds, bounds[done] - margin)
            stop = np.searchsorted(bounds, bounds[start] + frame.window, side="right") - 1
            last = stop if stop == len(words) else np.searchsorted(bounds, bounds[stop] - margin)
            ids = [*frame.prefix, *chain.from_iterable(words[start:stop]), *frame.suffix]
            places = bounds[done : last + 1] - bounds[start] + len(frame.prefix)
            yield Window(ids, places, first_word + done)
            done = int(last)


def _projected(states: Sequence[Floats], projection: Projection) -> Floats:
    """A vector for each sub-word of a batch."""
    joined = np.concatenate(states, axis=2)
    if projection.matrix is None:
        return joined
    flat = joined.reshape(-1, joined.shape[2]) @ projection.matrix
    return np.asarray(flat.reshape(*joined.shape[:2], -1))


@dataclass(frozen=True)
class Transformer(Adapter):
    # In place of those in its configuration.
    label_names: tuple[str, ...] = field(default=(), kw_only=True)

    layers = (ENCODER,)
    is_pretrained = numbers_its_labels = reads_subwords = True

    @abstractmethod
    def classifier(self) -> Classifier: ...

    def load(self) -> Classifier:
        if not self.label_names:
            return self.classifier()
        unnamed: Classifier = replace(self, label_names=()).model
        return replace(unnamed, labels=LabelSet(self.label_names))

    def with_label_names(self, names: list[str]) -> Adapter:
        if len(self.labels) != len(names):
            count = len(self.labels)
            raise ConfigError(f"{self.name} has {count} labels, and {len(names)} names are given")
        return replace(self, label_names=tuple(names))

    @property
    def identity(self) -> str | None:
        classifier: Classifier = self.model
        return classifier.identity

    @property
    def labels(self) -> Sequence[str]:
        return list(self.model.labels.names)

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [answer.labels for answer in self.answers(sentences)]

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        classifier: Classifier = self.model
        words = classifier.subwords.of_words(sentences)
        return classifier.answers(words, self.temperature, self.projection)

    @property
    def is_encoder(self) -> bool:
        return self.layer == ENCODER

    @property
    def has_vectors(self) -> bool:
        return bool(self.model.has_states)

    @property
    def output(self) -> Output:
        return "spans" if self.is_encoder else super().output

    @cached_property
    def word_counts(self) -> Mapping[str, int]:
        # A tokeniser lists its alphabet first, however rare each letter is.
        return counts_by_rank([word for word in self.model.subwords.whole_words() if len(word) > 1])

    def word_vectors(self) -> tuple[list[str], Floats] | None:
        classifier: Classifier = self.model
        ids, table = classifier.subwords.whole_words(), classifier.embeddings()
        if not ids or len(table) <= max(ids.values()):
            return None
        return list(ids), table[list(ids.values())]

    @property
    def reads_text(self) -> bool:
        # An encoder reads our sentences, so a word has one vector whether its text came raw or not.
        finds_entities = self.model.labels.marks_spans and not self.is_encoder
        return bool(self.model.subwords.definition and finds_entities)

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        classifier: Classifier = self.model
        starts, ends, words = zip(*classifier.subwords.of_texts(texts), strict=True)
        answers = classifier.answers(list(words), self.temperature, self.projection)
        return list(map(TextAnswer, starts, ends, answers))
