"""A frozen model that keeps its answers on disk, so that ablations cost only what they change."""

import hashlib
import pickle
import sqlite3
from collections.abc import Callable
from functools import cache
from pathlib import Path

from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.protocol import Answer, TextAnswer
from dat_spark.frozen.specs import load_tagger


def _passed_on(name: str) -> property:
    return property(lambda self: getattr(self.model, name))


class CachedTagger(Adapter):
    """`name` is the SPEC, and `payload` the folder of the cache."""

    is_pretrained = True
    # All that it was asked for, cached or not.
    tokens_asked = 0

    identity, output, labels, reads_text = map(
        _passed_on, ["identity", "output", "labels", "reads_text"]
    )
    word_counts, reads_subwords = map(_passed_on, ["word_counts", "reads_subwords"])

    @classmethod
    def of(cls, spec: str, folder: Path = Path(".cache/answers")) -> "CachedTagger":
        return cls(spec, payload=folder)

    def word_vectors(self):
        return self.model.word_vectors()

    def load(self) -> Adapter:
        return load_tagger(self.name)

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [answer.labels for answer in self.answers(sentences)]

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        CachedTagger.tokens_asked += sum(map(len, sentences))
        return self._looked_up(sentences, lambda new: self.model.answers(new))

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        return self._looked_up(texts, lambda new: self.model.text_answers(new))

    def _looked_up(self, inputs: list, ask: Callable[[list], list]) -> list:
        store, keys = _opened(self.name, self.payload), list(map(ascii, inputs))
        query = "select answer from answers where input = ?"
        found = {key: row[0] for key in keys if (row := store.execute(query, [key]).fetchone())}
        if new := {key: given for key, given in zip(keys, inputs, strict=True) if key not in found}:
            found |= zip(new, map(pickle.dumps, ask(list(new.values()))), strict=True)
            with store:
                store.executemany(
                    "replace into answers values (?, ?)", [(k, found[k]) for k in new]
                )
        return [pickle.loads(found[key]) for key in keys]


@cache
def _opened(spec: str, folder: Path) -> sqlite3.Connection:
    folder.mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(folder / hashlib.sha256(spec.encode()).hexdigest()[:16], timeout=60)
    store.execute("create table if not exists answers (input text primary key, answer blob)")
    return store
