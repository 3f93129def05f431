"""`redact` on the raw documents, beside what a user would try instead.

    python benchmarks/redaction.py [main] [labels] [promise] [fit]

Each cell has the percentage of persons that leak, and then of other words that are hidden. `fit`
prints the weights of a word's score, from the even documents.
"""

import random
import re
import sys
from collections.abc import Iterator
from functools import cache
from statistics import fmean

import numpy as np
import pyarrow as pa
from cached_tagger import CachedTagger
from harness import print_table
from labelled_corpora import DISTILBERT, LARGE_SPACY, RAW, SPACY, Corpus, raw_documents
from sklearn.linear_model import LogisticRegression

import dat_spark
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.redaction.recall import LabelledNames
from dat_spark.adaptation.redaction.scoring import features_of
from dat_spark.adaptation.views import covered
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import table_sentences
from dat_spark.corpus.text.labels import Span
from dat_spark.errors import InputError
from dat_spark.frozen.specs import as_tagger

PERSON = ["PERSON"]
MOST_HIDDEN, DRAWS, LABELLED_SHARE = 3.5, 200, 0.5


def tagger_of(*specs: str):
    return as_tagger(list(map(CachedTagger.of, specs)))


@cache
def model_of(corpus: Corpus, *specs: str, with_source: bool = True) -> dat_spark.Model:
    return corpus.learned(tagger_of(*specs), with_source)


def hidden(corpus: Corpus, model: dat_spark.Model, *specs: str) -> list:
    spans = [[] for _ in corpus.gold]
    for row in dat_spark.redact(model, corpus.text, tagger_of(*specs), PERSON).to_pylist():
        spans[int(row["document_id"])] = [tuple(span.values()) for span in row["hidden"]]
    return spans


def labelled(corpus: Corpus, numbers) -> pa.Table:
    spans = (
        [dict(zip(("start", "end", "label"), s, strict=True)) for s in corpus.gold[n].spans]
        for n in numbers
    )
    return corpus.text.take(list(numbers)).append_column("spans", pa.array(spans))


def row(title: str, hidden_in, first: int = 0, step: int = 1) -> list:
    leaks = [raw_documents.leaks(c.gold[first::step], hidden_in(c)[first::step]) for c in RAW]
    return [title, *(f"{a:.1f} / {b:.1f}" for a, b in [*leaks, np.mean(leaks, axis=0)])]


def persons(answers: list) -> list:
    return [[span for span in spans if span[2] in ("PER", "PERSON")] for spans in answers]


def by_own_probabilities(spec: str) -> list:
    """At the lowest threshold that hides no more than we may."""

    @cache
    def scored(corpus: Corpus) -> list:
        model = dat_spark.learn(None, [["Hello"]], method="none")
        documents, spans = corpus.documents(model), [[] for _ in corpus.gold]
        scores = predict(None, documents, tagger_of(spec)).scores
        numbers = documents.rows["document_id"].take(documents.openings[:-1]).to_pylist()
        for (start, end, kind), score in scores.items():
            at = np.searchsorted(documents.bounds, start, side="right") - 1
            origin, weight = int(documents.bounds[at]), 1 if kind in ("PER", "PERSON") else 0
            spans[int(numbers[at])].append((start - origin, end - origin, weight * score))
        return spans

    for least in (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3):
        found = row(
            f"its own probabilities, from {least}",
            lambda c, least=least: [[s for s in spans if s[2] >= least] for spans in scored(c)],
        )
        if float(found[-1].split("/")[1]) <= MOST_HIDDEN:
            break
    return found


def by_presidio(corpus: Corpus) -> list:
    found = (analyser().analyze(document.text, "en", PERSON) for document in corpus.gold)
    return [[(each.start, each.end, "") for each in results] for results in found]


@cache
def analyser():
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import SpacyNlpEngine

    return AnalyzerEngine(nlp_engine=SpacyNlpEngine([{"lang_code": "en", "model_name": SPACY}]))


def capitalised(corpus: Corpus) -> list:
    words = (re.finditer(r"[^\W_]+", document.text) for document in corpus.gold)
    return [[(*word.span(), "") for word in found if word[0][0].isupper()] for found in words]


def main() -> Iterator[list]:
    yield row("every capitalised word", capitalised)
    yield row(f"Presidio on {SPACY}", by_presidio)
    for spec in (SPACY, DISTILBERT):
        yield row(spec, lambda c, s=spec: persons(c.answers(None, tagger_of(s))))
        yield by_own_probabilities(spec)
        ours = cache(lambda c, s=spec: hidden(c, model_of(c, s), s))
        yield row("`redact`", ours)
        yield row("`redact`, on the odd documents", ours, 1, 2)
        yield row(
            "with no source", lambda c, s=spec: hidden(c, model_of(c, s, with_source=False), s)
        )
    both = DISTILBERT, LARGE_SPACY
    yield row(" and ".join(both), lambda c: hidden(c, model_of(c, *both), *both))


def with_labels() -> Iterator[list]:
    for spec in (SPACY, DISTILBERT):

        def taught(corpus: Corpus, spec: str = spec) -> list:
            given = labelled(corpus, range(0, len(corpus.gold), 2))
            return hidden(corpus, corpus.learned(tagger_of(spec), labelled=given), spec)

        yield row(f"{spec}, odd documents, with the even ones labelled", taught, 1, 2)


def promise(spec: str, recall: float) -> list:
    """How often a recall that was promised from half the documents holds on the others."""
    cells = []
    for corpus in RAW:
        model = model_of(corpus, spec)
        rows = table_sentences(
            labelled(corpus, range(len(corpus.gold))),
            "",
            ReadOptions(tokenisation=model.tokenisation),
        )
        names, kept = LabelledNames.of(rows, model, tagger_of(spec), PERSON), []
        for seed in range(DRAWS):
            count = len(corpus.gold)
            drawn = random.Random(seed).sample(range(count), int(LABELLED_SHARE * count))
            is_drawn = np.isin(names.documents, drawn)
            sample = LabelledNames(
                names.scores[is_drawn], names.documents[is_drawn], names.other_scores
            )
            try:
                threshold = sample.threshold_for(recall)
            except InputError:
                continue
            kept.append(np.mean(names.scores[~is_drawn] >= threshold) >= recall)
        cells.append(f"{100 * fmean(kept):.0f}% of {len(kept)}" if kept else "never promised")
    return [f"{spec}, {recall}", *cells]


def weights(spec: str) -> dict[str, float]:
    columns, answers, importance = [], [], []
    for corpus in RAW:
        documents = corpus.documents(model := model_of(corpus, spec))
        features, _ = features_of(model, predict(model, documents, tagger_of(spec)), PERSON)
        numbers = np.array(documents.rows["document_id"].take(documents.openings[:-1]), int)
        gold = [
            Span(origin + start, origin + end, kind)
            for number, origin in zip(numbers, documents.bounds.tolist(), strict=False)
            for start, end, kind in raw_documents.entities(*corpus.gold[number][1:])
            if kind == "PER"
        ]
        owners = numbers[np.searchsorted(documents.bounds, documents.starts, side="right") - 1]
        is_used = features.pop("has_letters") & (owners % 2 == 0)
        columns.append(np.column_stack(list(features.values()))[is_used])
        answers.append(covered(*documents.token_ranges(gold), len(owners))[is_used])
        importance.append(np.full(is_used.sum(), 10_000 / is_used.sum()))
    regression = LogisticRegression(C=3, fit_intercept=False, max_iter=1000)
    regression.fit(*map(np.concatenate, (columns, answers, importance)))
    return dict(zip(features, regression.coef_[0].round(2).tolist(), strict=True))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["main", "labels", "promise"]:
        if part == "fit":
            of_words, of_subwords = map(weights, (SPACY, DISTILBERT))
            print({name: (weight, of_subwords[name]) for name, weight in of_words.items()})
        elif part == "promise":
            lines = (promise(s, recall) for s in (SPACY, DISTILBERT) for recall in (0.8, 0.9, 0.95))
            print_table("Promises kept on the other half", ["", *map(str, RAW)], lines)
        else:
            print_table(
                part, ["", *map(str, RAW), "mean"], main() if part == "main" else with_labels()
            )
