"""Cut words and raw text into a transformer's sub-words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import regex

from dat_spark.corpus.text.tokeniser import UNSPACED
from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import library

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
