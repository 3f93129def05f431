"""A frozen model that keeps its answers on disk, so that ablations cost only what they change."""

import hashlib
import pickle
import sqlite3
from functools import cache
from pathlib import Path

from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.protocol import Answer
from dat_spark.frozen.specs import load_tagger


class CachedTagger(Adapter):
    """`name` is the SPEC, and `payload` the folder of the cache."""

    is_pretrained = True
    # All that it was asked for, cached or not.
    tokens_asked = 0

    @classmethod
    def of(cls, spec: str, folder: Path) -> "CachedTagger":
        return cls(spec, payload=folder)

    def load(self) -> Adapter:
        return load_tagger(self.name)

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [answer.labels for answer in self.answers(sentences)]

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        CachedTagger.tokens_asked += sum(map(len, sentences))
        store, known = _opened(self.name, self.payload)
        keys = ["\n".join(words) for words in sentences]
        new = {key: words for key, words in zip(keys, sentences, strict=True) if key not in known}
        if new:
            known.update(zip(new, self.model.answers(list(new.values())), strict=True))
            with store:
                rows = [(key, pickle.dumps(known[key])) for key in new]
                store.executemany("replace into answers values (?, ?)", rows)
        return [known[key] for key in keys]


@cache
def _opened(spec: str, folder: Path) -> tuple[sqlite3.Connection, dict[str, Answer]]:
    folder.mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(folder / hashlib.sha256(spec.encode()).hexdigest()[:16], timeout=60)
    store.execute("create table if not exists answers (sentence text primary key, answer blob)")
    rows = store.execute("select * from answers")
    return store, {sentence: pickle.loads(answer) for sentence, answer in rows}
