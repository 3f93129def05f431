"""Pairs of labelled domains: a CRF is trained on one, and adapted to the other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

import dat_spark
from benchmarks.adapting import f1
from benchmarks.benchmark import Setup
from benchmarks.corpora import Tokenised, labels_of, spans_of
from benchmarks.crf import FrozenCrf, Sentences

PAPER = {"method": "paper", "top_k": "all"}
_NAME_CORPORA = (
    "wikigold.conll.txt",
    "wnut17/wnut17train.conll",
    "sec/FIN5.txt",
    "en_pud-ud-test.iob2",
    "crossner/*.conll",
)
# The types that all of those corpora share. Any other counts as no entity.
_SHARED_TYPES = {
    fine: coarse
    for coarse, kinds in {
        "PER": "PER person politician scientist writer researcher musicalartist",
        "LOC": "LOC location country",
        "ORG": "ORG organisation corporation group band politicalparty university",
    }.items()
    for fine in kinds.split()
}


@dataclass(frozen=True)
class Pair:
    sources: tuple[Tokenised, ...]
    target: Tokenised

    def __str__(self) -> str:
        return f"{' + '.join(map(str, self.sources))} to {self.target}"

    @property
    def crf(self) -> FrozenCrf:
        return _trained_on(self.sources)

    def learn(self, **settings: Any) -> dat_spark.Model:
        """By default from the target's words. Its labels are not passed."""
        settings.setdefault("target", self.target.text)
        return dat_spark.learn([source.labelled for source in self.sources], **settings)

    def f1_of(self, labels: Sentences) -> float:
        return self.target.score(list(map(spans_of, labels))).f1

    def unadapted(self) -> float:
        return self.f1_of(self.crf(self.target.items))

    def translated(self, model: dat_spark.Model) -> float:
        """The CRF's F1 when it reads only the model's translation."""
        return self.f1_of(self.crf(model.translate(self.target.items)))

    def tagged(self, model: dat_spark.Model) -> float:
        return f1(model, self.target, self.crf)


@cache
def default_model(pair: Pair) -> dat_spark.Model:
    return pair.learn()


def domains(setup: Setup, task: str, section: str = "a") -> list[Tokenised]:
    """Of `genes` or `diseases`. Section `a` is a domain's training set, and `b` its test set."""
    paths = sorted(setup.corpora.glob(f"{task}/*/{section}.conll"))
    return [_read(path, f"{path.parent.name} {section}") for path in paths]


def across_domains(setup: Setup, task: str, section: str = "a") -> list[Pair]:
    """From each domain's training set to this section of every other domain."""
    sources, targets = domains(setup, task), domains(setup, task, section)
    pairs = [Pair((sources[a],), targets[b]) for a, b in permutations(range(len(sources)), 2)]
    return setup.size(pairs, tiny=pairs[1:2])


def within_domains(setup: Setup, task: str) -> list[Pair]:
    sections = zip(domains(setup, task), domains(setup, task, "b"), strict=True)
    return [Pair((training,), test) for training, test in sections]


def pairs_by_folder(setup: Setup, parent: str) -> dict[str, list[Pair]]:
    """For `terms` and `pos`, in which each folder has the corpora of one kind of label."""
    return {
        folder.name: every_pair(
            _read(path, f"{folder.name} {path.stem}") for path in sorted(folder.glob("*.conll"))
        )
        for folder in sorted((setup.corpora / parent).iterdir())
    }


@cache
def name_corpora(setup: Setup) -> dict[str, Tokenised]:
    """Corpora of persons, places and organisations, from encyclopaedias to loan agreements."""
    paths = [path for name in _NAME_CORPORA for path in sorted(setup.corpora.glob(f"names/{name}"))]
    corpora = [_read(path, path.name.partition(".")[0]) for path in paths]
    return {each.name: replace(each, gold=list(map(_shared_types, each.gold))) for each in corpora}


def every_pair(corpora: Iterable[Tokenised]) -> list[Pair]:
    return [Pair((source,), target) for source, target in permutations(corpora, 2)]


def _shared_types(labels: Sequence[str]) -> list[str]:
    spans = (span for span in spans_of(labels) if span.type in _SHARED_TYPES)
    return labels_of((span._replace(type=_SHARED_TYPES[span.type]) for span in spans), len(labels))


@cache
def _read(path: Path, name: str) -> Tokenised:
    return replace(Tokenised.read(path), name=name)


@cache
def _trained_on(sources: tuple[Tokenised, ...]) -> FrozenCrf:
    sentences = [words for source in sources for words in source.items]
    return FrozenCrf(sentences, [labels for source in sources for labels in source.gold])
