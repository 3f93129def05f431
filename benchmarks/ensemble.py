"""Several frozen models on the messy corpora, beside each alone, a majority vote and skweak.

    python benchmarks/ensemble.py [main] [labels] [skweak]

Each single model has `repair`, and the two rivals combine those answers. `skweak` needs skweak.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from statistics import fmean

from cached_tagger import CachedTagger
from harness import print_table
from labelled_corpora import DISTILBERT, LARGE_SPACY, MESSY, SPACY, UNCASED, Corpus, frozen_models
from learning_from_labels import SEEDS, Trials

from dat_spark.corpus.text.labels import Span, bio_labels, disjoint
from dat_spark.frozen.specs import as_tagger

THREE = (DISTILBERT, UNCASED, LARGE_SPACY)


def tagger_of(*specs: str):
    return as_tagger(list(map(CachedTagger.of, specs)))


@cache
def answers(corpus: Corpus, *specs: str) -> list:
    model = corpus.learned(tagger := tagger_of(*specs))
    print(corpus, model.facts.get("frozen_models", ""), file=sys.stderr)
    return corpus.answers(model, tagger)


def votes(corpus: Corpus) -> Iterator[tuple[list[str], list[set]]]:
    """Each sentence's words, and each model's entities under the yardstick's types."""
    each = (answers(corpus, spec) for spec in THREE)
    for words, *labels in zip(corpus.text["tokens"].to_pylist(), *each, strict=True):
        yield words, [frozen_models.entities(words, given) for given in labels]


def majority(corpus: Corpus) -> list:
    counted = ((words, Counter(s for own in found for s in own)) for words, found in votes(corpus))
    return [
        bio_labels(disjoint([Span(*s) for s, n in counts.items() if n > 1]), len(words))
        for words, counts in counted
    ]


def by_skweak(corpus: Corpus) -> list:
    import spacy
    from skweak.generative import HMM

    vocabulary, documents = spacy.blank("en").vocab, []
    for words, found in votes(corpus):
        documents.append(document := spacy.tokens.Doc(vocabulary, words))
        for number, spans in enumerate(found):
            document.spans[f"model{number}"] = [spacy.tokens.Span(document, *s) for s in spans]
    model = HMM("mixed", ["PER", "LOC", "ORG"])
    model.fit(documents)
    return [
        bio_labels([(s.start, s.end, s.label_) for s in found.spans["mixed"]], len(found))
        for found in model.pipe(documents)
    ]


def row(title: str, answers_on) -> list:
    scores = [corpus.score(answers_on(corpus))[2] for corpus in MESSY]
    return [title, *scores, fmean(scores), fmean(scores[:4] + scores[5:])]


def rows(part: str) -> Iterator[list]:
    if part == "main":
        for spec in THREE:
            yield row(spec, lambda corpus, spec=spec: answers(corpus, spec))
        yield row("majority vote", majority)
        yield row("the three", lambda corpus: answers(corpus, *THREE))
        yield row(f"and {SPACY}", lambda corpus: answers(corpus, *THREE, SPACY))
    elif part == "skweak":
        yield row("skweak's hidden Markov model", by_skweak)
    else:
        yield Trials(tagger_of(*THREE)).row("the three, with 200 labels", SEEDS)


if __name__ == "__main__":
    header = ["", *map(str, MESSY), "mean", "without loans"]
    print_table(
        "F1", header, (line for part in sys.argv[1:] or ["main", "labels"] for line in rows(part))
    )
