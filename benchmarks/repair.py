"""`repair` on raw documents, on tokenised messy text and in other languages, beside its rivals.

    python benchmarks/repair.py [raw] [messy] [languages] [rivals] [ablation] [peers]

The frozen models' answers are kept in .cache/answers. `peers` needs truecase and symspellpy.
"""

import sys
from collections.abc import Iterator
from statistics import fmean

import numpy as np
from cached_tagger import CachedTagger
from harness import print_table
from labelled_corpora import CHINESE, DISTILBERT, LANGUAGES, LARGE_SPACY, MESSY, RAW, SPACY, Corpus

HEADER = ["mean", "development", "held out", "precision", "recall", "changes right %"]


def rows(
    title: str, corpora: list[Corpus], spec: str | None, sources=(True, False)
) -> Iterator[list]:
    """With no SPEC, each corpus has the spaCy pipeline of its language."""
    taggers = [CachedTagger.of(spec or corpus.spacy) for corpus in corpora]
    alone = [corpus.answers(None, tagger) for corpus, tagger in zip(corpora, taggers, strict=True)]
    yield row(f"{title}, alone", corpora, alone, alone)
    for has_source in sources:
        answers = [
            c.answers(c.learned(t, has_source), t) for c, t in zip(corpora, taggers, strict=True)
        ]
        yield row("with a source" if has_source else "with none", corpora, answers, alone)


def row(title: str, corpora: list[Corpus], answers: list, alone: list) -> list:
    """A change is right if it adds a gold entity, or takes away one that is not."""
    pairs, is_right = list(zip(corpora, answers, strict=True)), []
    scores = np.array([corpus.score(given) for corpus, given in pairs])
    halves = [fmean(c.score(given, half)[2] for c, given in pairs) for half in HEADER[1:3]]
    for (corpus, given), before in zip(pairs, alone, strict=True):
        gold, new = corpus.entities(), corpus.entities(given)
        is_right += [
            (entity in gold) == (entity in new) for entity in new ^ corpus.entities(before)
        ]
    figures = [*scores[:, 2], scores[:, 2].mean(), *halves, *scores.mean(axis=0)[:2]]
    cells = [
        title,
        *(f"{value:.1f}" for value in figures),
        f"{100 * fmean(is_right):.0f}" if is_right else "",
    ]
    return cells + (
        [f"{fmean(c.leaks(given)[0] for c, given in pairs):.1f}"] if corpora is RAW else []
    )


def ablation(spec: str) -> Iterator[list]:
    tagger = CachedTagger.of(spec)
    alone, models = zip(*((c.answers(None, tagger), c.learned(tagger)) for c in MESSY), strict=True)
    for title, rescorer in (("without plausibility", "plausibility"), ("nor pooling", "pooled")):
        answers = [
            c.answers(m.before(rescorer), tagger) for c, m in zip(MESSY, models, strict=True)
        ]
        yield row(f"{spec}, {title}", MESSY, answers, alone)


def peers(spec: str) -> Iterator[list]:
    from messy_peers import PEERS

    tagger = CachedTagger.of(spec)
    alone = [corpus.answers(None, tagger) for corpus in MESSY]
    for title, peer in PEERS.items():
        answers = [tagger(list(map(peer, corpus.text["tokens"].to_pylist()))) for corpus in MESSY]
        yield row(f"{spec}, {title}", MESSY, answers, alone)


def show(title: str, corpora: list[Corpus], *groups: Iterator[list]) -> None:
    header = ["", *map(str, corpora), *HEADER, *["persons missed %"] * (corpora is RAW)]
    print_table(title, header, (line for group in groups for line in group))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["raw", "messy", "languages", "rivals"]:
        if part == "languages":
            show(part, LANGUAGES, rows("spaCy", LANGUAGES, None))
            show("Chinese", CHINESE, rows("spaCy", CHINESE, None, [False]))
        elif part in ("ablation", "peers"):
            show(
                part, MESSY, *map({"ablation": ablation, "peers": peers}[part], (SPACY, DISTILBERT))
            )
        elif part == "rivals":
            for corpora in (RAW, MESSY):
                show(part, corpora, rows(LARGE_SPACY, corpora, LARGE_SPACY, [True]))
        else:
            corpora = {"raw": RAW, "messy": MESSY}[part]
            show(
                part, corpora, rows("spaCy", corpora, None), rows("distilbert", corpora, DISTILBERT)
            )
