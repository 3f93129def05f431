"""Nights of text with known labels, on which the estimate of F1 is fitted and scored.

A model is learned once, on usual text, and then tags every night. The two sets of nights share no
sentence, and only the news comes from one collection.
"""

import random
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import dat_spark
from benchmarks.adapting import learn
from benchmarks.benchmark import Setup
from benchmarks.corpora import TokenisedNames, labels_of, messy_corpora, spans_of

_TOKENS, _LABELLED_SENTENCES, _USUAL_SENTENCES = 3_500, 200, 800
# The finer types of WNUT17 and CrossNER, under those that are scored.
_TYPES = {
    "PER": "PER person researcher writer musicalartist politician scientist",
    "LOC": "LOC location country",
    "ORG": "ORG corporation group organisation university band politicalparty",
}


class Nights(NamedTuple):
    labelled: TokenisedNames
    usual: TokenisedNames
    nights: list[TokenisedNames]

    def model(self, setup: Setup, spec: str, has_labels: bool) -> dat_spark.Model:
        labelled = self.labelled.labelled if has_labels else None
        return learn(setup, self.usual, spec, has_source=False, labelled=labelled)


def scored_nights(setup: Setup) -> Nights:
    """Later news, as written and damaged in five ways, and a sample of each messy corpus."""
    news, chance = _read(setup.corpora / "news/test.conll"), random.Random(0)
    usual, later = news.take(range(len(news) // 2)), news.take(range(len(news) // 2, len(news)))
    nights = [_damaged(later, name, chance) for name in _damages(chance)]
    # The labels of `loans` count "Borrower" as a person, which no estimate can know.
    nights += [_sample(each, chance) for each in messy_corpora(setup) if each.name != "loans"]
    return Nights(_labelled(usual, chance), usual, nights)


def fitting_nights(setup: Setup) -> list[Nights]:
    """Three kinds of usual text. Each has its own damaged nights, and some of other corpora."""
    usual_paths = ["news/learn.conll", "names/wikigold.conll.txt", "names/wnut17/wnut17train.conll"]
    paths = [setup.corpora / path for path in usual_paths]
    paths += sorted(setup.corpora.glob("names/crossner/*.conll"))
    corpora = [_read(path) for path in paths if path.exists()]
    chance, found = random.Random(1), []
    damages = list(_damages(chance))
    own = {
        corpus: [
            _damaged(corpus.take(range(len(corpus) // 2, len(corpus))), name, chance)
            for name in (
                damages if number < len(usual_paths) else [damages[0], damages[number - 2]]
            )
        ]
        for number, corpus in enumerate(corpora)
    }
    for number, corpus in enumerate(corpora[: len(usual_paths)]):
        usual = corpus.take(range(min(len(corpus) // 2, _USUAL_SENTENCES)))
        others = [night for other in corpora if other is not corpus for night in own[other]]
        nights = own[corpus] + others[number :: len(usual_paths)]
        found.append(Nights(_labelled(usual, chance), usual, nights))
    return found


def _damages(chance: random.Random) -> dict[str, Callable[[str], str]]:
    def misread(share: float) -> Callable[[str], str]:
        def letter(c: str) -> str:
            return chance.choice("ilcoernt") if c.isalpha() and chance.random() < share else c

        return lambda word: "".join(map(letter, word))

    cases = {"ordinary": str, "lower": str.lower, "upper": str.upper, "title": str.capitalize}
    return cases | {"misread 3%": misread(0.03), "misread 10%": misread(0.1)}


def _damaged(corpus: TokenisedNames, damage: str, chance: random.Random) -> TokenisedNames:
    sample, change = _sample(corpus, chance), _damages(chance)[damage]
    items = [list(map(change, words)) for words in sample.items]
    return replace(sample, name=f"{corpus.name}, {damage}", items=items)


def _sample(corpus: TokenisedNames, chance: random.Random) -> TokenisedNames:
    rest, rows, tokens = chance.sample(range(len(corpus)), len(corpus)), [], 0
    while rest and tokens < _TOKENS:
        rows.append(rest.pop())
        tokens += len(corpus.items[rows[-1]])
    return corpus.take(rows)


def _labelled(usual: TokenisedNames, chance: random.Random) -> TokenisedNames:
    return usual.take(chance.sample(range(len(usual)), min(_LABELLED_SENTENCES, len(usual))))


def _read(path: Path) -> TokenisedNames:
    """Not by the package, which refuses the few damaged labels of the news."""
    names = {fine: kind for kind, each in _TYPES.items() for fine in each.split()}
    items, gold = [], []
    for block in re.split(r"\n\s*\n", path.read_text(encoding="utf-8")):
        rows = [row for row in map(str.split, block.split("\n")) if row and row[0] != "-DOCSTART-"]
        spans = [
            s._replace(type=names.get(s.type, "MISC")) for s in spans_of([r[-1] for r in rows])
        ]
        if rows:
            items.append([row[0] for row in rows])
            gold.append(labels_of(spans, len(rows)))
    return TokenisedNames(path.parent.name if path.stem == "test" else path.stem, items, gold)
