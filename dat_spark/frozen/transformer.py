"""A transformer token classifier, on any runtime. A word has the label of its first sub-word."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from dat_spark._util.arrays import Floats, Ints, offsets_of
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.protocol import Answer, TextAnswer
from dat_spark.frozen.subwords import Subwords, Words
from dat_spark.frozen.word_counts import counts_by_rank

# From padded ids and their attention mask to logits.
Network = Callable[[Ints, Ints], Floats]


class Window(NamedTuple):
    """The outputs at `places` of `ids` are those of the words from `first_word` on."""

    ids: list[int]
    places: Ints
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
    # Sub-words in a batch: few enough to stay in a processor's cache, or enough to fill a GPU.
    batch_subwords: int = 1024

    def answers(self, sentences: list[Words], temperature: float) -> list[Answer]:
        logits = self.logits(sentences)
        weights = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
        probabilities = weights / weights.sum(axis=1, keepdims=True)
        return self.labels.answers(probabilities, list(map(len, sentences)))

    def logits(self, sentences: list[Words]) -> Floats:
        """A row for each word. Windows of like length share a batch, so that little is padding."""
        firsts = offsets_of(np.array(list(map(len, sentences)), np.int64)).tolist()
        windows = list(chain.from_iterable(map(self._windows, sentences, firsts)))
        windows.sort(key=lambda window: len(window.ids), reverse=True)
        logits, done = np.zeros((firsts[-1], len(self.labels.names)), np.float32), 0
        while done < len(windows):
            width = len(windows[done].ids)
            batch = windows[done : done + max(1, self.batch_subwords // width)]
            ids = np.full((len(batch), width), self.subwords.frame.padding, np.int64)
            mask = np.zeros_like(ids)
            for row, window in enumerate(batch):
                ids[row, : len(window.ids)], mask[row, : len(window.ids)] = window.ids, 1
            for outputs, (_, places, first) in zip(self.network(ids, mask), batch, strict=True):
                logits[first : first + len(places)] = outputs[places]
            done += len(batch)
        return logits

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
            places = bounds[done:last] - bounds[start] + len(frame.prefix)
            yield Window(ids, places, first_word + done)
            done = int(last)


@dataclass(frozen=True)
class Transformer(Adapter):
    # In place of those in its configuration.
    label_names: tuple[str, ...] = field(default=(), kw_only=True)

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
        return classifier.answers(classifier.subwords.of_words(sentences), self.temperature)

    @cached_property
    def word_counts(self) -> Mapping[str, int]:
        return counts_by_rank(list(self.model.subwords.whole_words()))

    def word_vectors(self) -> tuple[list[str], Floats] | None:
        classifier: Classifier = self.model
        ids, table = classifier.subwords.whole_words(), classifier.embeddings()
        if not ids or len(table) <= max(ids.values()):
            return None
        return list(ids), table[list(ids.values())]

    @property
    def reads_text(self) -> bool:
        return bool(self.model.subwords.definition and self.model.labels.marks_spans)

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        classifier: Classifier = self.model
        starts, ends, words = zip(*classifier.subwords.of_texts(texts), strict=True)
        return list(
            map(TextAnswer, starts, ends, classifier.answers(list(words), self.temperature))
        )
