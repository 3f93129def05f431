"""A source, its frozen yardstick and a labelled target, and what each method makes of them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import pyarrow as pa
from harness import CORPORA, yardstick

import dat_spark
from dat_spark.evaluation.metrics.bootstrap import paired_bootstrap
from dat_spark.evaluation.metrics.scores import Scorer

Sentences = list[list[str]]

GENES = [f"genes/{name}" for name in ("mouse", "bacteria", "human")]
DISEASES = [f"diseases/{name}" for name in ("genetics", "toxicology")]
TERMS = {
    task: [f"terms/{task}/{name}" for name in names]
    for task, names in {
        "chemicals": ("toxicology", "cancer"),
        "cells": ("cancer", "mouse"),
        "organisms": ("bacteria", "cancer"),
    }.items()
}
TAGGED = [("pos/ptb/web", "pos/ptb/biomedical"), ("pos/upos/web", "pos/upos/tweets")]
NAMES = {
    "wikigold": "names/wikigold.conll.txt",
    "wnut17": "names/wnut17/wnut17train.conll",
    "sec": "names/sec/FIN5.txt",
    "pud": "names/en_pud-ud-test.iob2",
} | {
    topic: f"names/crossner/{topic}.conll"
    for topic in ("ai", "literature", "music", "politics", "science")
}
# The types that all of `NAMES` share. Any other counts as no entity.
_SHARED_TYPES = {
    fine: coarse
    for coarse, kinds in {
        "PER": "PER person politician scientist writer researcher musicalartist",
        "LOC": "LOC location country",
        "ORG": "ORG organisation corporation group band politicalparty university",
    }.items()
    for fine in kinds.split()
}
_GENE_LIKE = re.compile(r"[a-zA-Z].*[A-Z0-9]")
_LOW_MARGINAL = 0.02


def shared_types(labels: Sequence[str]) -> list[str]:
    return [x[:2] + _SHARED_TYPES[x[2:]] if x[2:] in _SHARED_TYPES else "O" for x in labels]


@cache
def corpus(name: str) -> pa.Table:
    table = dat_spark.read(CORPORA / NAMES.get(name, f"{name}.conll")).select(["tokens", "labels"])
    if name not in NAMES:
        return table
    return table.set_column(1, "labels", [list(map(shared_types, table["labels"].to_pylist()))])


def zipped(words: Sentences, labels: Sentences) -> list[list[tuple[str, str]]]:
    return [list(zip(*pair, strict=True)) for pair in zip(words, labels, strict=True)]


@cache
def frozen(sources: tuple[str, ...]):
    rows = pa.concat_tables(map(corpus, sources))
    return yardstick().FrozenCrf(zipped(*rows.to_pydict().values()))


@lru_cache(maxsize=500_000)
def _labels(sources: tuple[str, ...], words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(frozen(sources).tag(list(words)))


@dataclass(frozen=True)
class Result:
    score: float
    rewritten: float
    low: float
    high: float

    def cells(self) -> list[str]:
        return [
            f"{self.score:.1f}",
            f"{self.low:+.1f} to {self.high:+.1f}",
            f"{self.rewritten:.1f}",
        ]


@dataclass(frozen=True)
class Pair:
    sources: tuple[str, ...]
    target: str

    def __str__(self) -> str:
        short = [
            re.sub(r"^(genes|diseases|pos|terms)/|/a$", "", n) for n in (*self.sources, self.target)
        ]
        return f"{' + '.join(short[:-1])} to {short[-1]}"

    @cached_property
    def rows(self) -> pa.Table:
        return corpus(self.target)

    @cached_property
    def words(self) -> Sentences:
        return self.rows["tokens"].to_pylist()

    @cached_property
    def gold(self) -> Sentences:
        return self.rows["labels"].to_pylist()

    @cached_property
    def before(self) -> Sentences:
        return self.tagger(self.words)

    @cached_property
    def unadapted(self) -> float:
        return self.score(self.before)

    def tagger(self, sentences: Sentences) -> Sentences:
        return [list(_labels(self.sources, tuple(words))) for words in sentences]

    def score(self, predicted: Sentences) -> float:
        return yardstick().score(zipped(self.words, self.gold), predicted)

    def learn(self, target: object = ..., **settings: object) -> dat_spark.Model:
        """By default from the target's words. Its labels are never passed."""
        text = self.rows.select(["tokens"]) if target is ... else target
        return dat_spark.learn(list(map(corpus, self.sources)), text, **settings)

    def after(self, translate: Callable[[Sentences], Sentences]) -> Result:
        translation, tag = translate(self.words), frozen(self.sources).tag
        rows = list(zip(self.words, translation, self.before, strict=True))
        predicted = [labels if new == old else tag(new) for old, new, labels in rows]
        changed = [a != b for old, new, _ in rows for a, b in zip(old, new, strict=True)]
        scorer = Scorer(self.gold)
        gain = paired_bootstrap(scorer.statistics(self.before), scorer.statistics(predicted))
        return Result(self.score(predicted), 100 * sum(changed) / len(changed), gain.low, gain.high)

    def adapted(self, target: object = ..., **settings: object) -> Result:
        return self.after(self.learn(target, **settings).translate)

    def by_regex(self) -> float:
        """Each unknown word that looks like a gene becomes the commonest one-word entity."""
        words, labels = pa.concat_tables(map(corpus, self.sources)).to_pydict().values()
        known = {word for sentence in words for word in sentence}
        [(name, _)] = Counter(
            sentence[start]
            for sentence, own in zip(words, labels, strict=True)
            for start, end, _ in yardstick()._spans(own)
            if end == start + 1
        ).most_common(1)
        return self.after(
            lambda text: [
                [name if w not in known and _GENE_LIKE.search(w) else w for w in s] for s in text
            ]
        ).score

    def by_low_threshold(self) -> float:
        """The yardstick itself, with an entity label wherever one has a small marginal."""
        crf, predicted = frozen(self.sources)._tagger, []
        labels = [label for label in crf.labels() if label != "O"]
        for words in self.words:
            crf.set(yardstick()._features(words))
            best = [max((crf.marginal(x, i), x) for x in labels) for i in range(len(words))]
            predicted.append([label if chance > _LOW_MARGINAL else "O" for chance, label in best])
        return self.score(predicted)

    def by_self_training(self) -> float:
        source = zipped(*pa.concat_tables(map(corpus, self.sources)).to_pydict().values())
        retrained = yardstick().FrozenCrf(source + zipped(self.words, self.before))
        return self.score(list(map(retrained.tag, self.words)))
