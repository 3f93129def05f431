"""Learning from a few labelled sentences. The sentences that were not labelled are scored."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from statistics import fmean

import numpy as np

import dat_spark
from benchmarks import domain_pairs
from benchmarks.accuracy.review import filled
from benchmarks.adapting import (
    Specs,
    default_model,
    f1,
    learn,
    messy_header,
    messy_row,
    no_adaptation,
)
from benchmarks.benchmark import Results, Row, Setup, Table, with_mean
from benchmarks.corpora import (
    SPACY_TYPES,
    Raw,
    Tokenised,
    labels_of,
    messy_corpora,
    raw_corpora,
    spans_of,
)

LABELLED_SENTENCES = 200
_CALIBRATION_BINS = 10
# Gives the F1 on a messy corpus, split by a seed.
Trial = Callable[[Tokenised, int | None], float]


def labels(setup: Setup) -> Results:
    """200 labelled sentences of each messy corpus, drawn at random or the first."""
    for name, spec in setup.main_models.items():
        before, after = partial(_without_labels, setup, spec), partial(with_labels, setup, spec)
        trials = {
            "random, no labels": (before, [0]),
            "random, with labels": (after, seeds(setup)),
            "the first, no labels": (before, [None]),
            "the first, with labels": (after, [None]),
        }
        rows = (trial_row(setup, title, *trial) for title, trial in trials.items())
        yield Table(name, messy_header(setup), rows)
        yield Table(name, ["", "error"], [["calibration", _calibration_error(setup, spec)]])


def label_counts(setup: Setup) -> Results:
    """From 25 to 800 labelled sentences. The two smallest counts are means of three seeds."""
    counts = setup.size(
        {25: seeds(setup), 50: seeds(setup), 100: [0], 400: [0], 800: [0]}, {10: [0]}
    )

    def rows(spec: str) -> Iterator[Row]:
        before = partial(_without_labels, setup, spec, count=min(counts))
        yield trial_row(setup, "no labels", before, [0])
        for count, own in counts.items():
            yield trial_row(setup, str(count), partial(with_labels, setup, spec, count=count), own)

    for name, spec in setup.main_models.items():
        yield Table(name, messy_header(setup), rows(spec))


def labels_and_review(setup: Setup) -> Results:
    """With spaCy: labels of which a tenth are wrong, and labels beside 100 review answers."""
    spec = setup.spacy

    def with_errors(corpus: Tokenised) -> float:
        labelled, rest = corpus.split(LABELLED_SENTENCES, 0)
        return f1(learn(setup, corpus, spec, labelled=_spoiled(labelled).labelled), rest, spec)

    def reviewed(corpus: Tokenised, has_labels: bool) -> float:
        model = default_model(setup, corpus, spec)
        names: dict[str, str] = SPACY_TYPES
        if has_labels:
            # Labels give a model their own names for the types.
            model, names = _taught(setup, spec, corpus, 0, LABELLED_SENTENCES), {}
        sheet = filled(dat_spark.review(model, corpus.text, spec), corpus, type_names=names)
        model = model.reviewed(sheet, sheet["answer"].to_pylist())
        return f1(model, corpus.split(LABELLED_SENTENCES, 0)[1], spec)

    measures = {
        "a tenth of the labels wrong": with_errors,
        "100 answers alone": partial(reviewed, has_labels=False),
        "labels and answers": partial(reviewed, has_labels=True),
    }
    rows = (messy_row(setup, title, measure) for title, measure in measures.items())
    yield Table("F1", messy_header(setup), rows)


def labels_elsewhere(setup: Setup) -> Results:
    """Whole raw documents as labels, with spaCy, and 200 labelled sentences of each gene corpus."""

    def on_documents(corpus: Raw) -> Row:
        labelled, rest = _split_documents(corpus)
        taught = learn(setup, corpus, setup.spacy, labelled=labelled.labelled)
        models = default_model(setup, corpus, setup.spacy), taught
        return [corpus, *(f1(model, rest, setup.spacy) for model in models)]

    def on_genes(pair: domain_pairs.Pair) -> Row:
        labelled, rest = pair.target.split(LABELLED_SENTENCES, 0)
        taught = pair.learn(tagger=pair.crf, labelled=labelled.labelled, method="pooled")
        models = domain_pairs.default_model(pair), taught
        return [pair, *(f1(model, rest, pair.crf) for model in models)]

    header = ["", "no labels", "with labels"]
    yield Table("Raw documents", header, with_mean(map(on_documents, raw_corpora(setup))))
    pairs = domain_pairs.across_domains(setup, "genes")
    yield Table("Genes", header, with_mean(map(on_genes, pairs)))


def seeds(setup: Setup) -> Sequence[int]:
    return setup.size((0, 1, 2), tiny=(0,))


def trial_row(setup: Setup, title: str, trial: Trial, seeds: Sequence[int | None]) -> Row:
    return messy_row(setup, title, lambda corpus: fmean(trial(corpus, seed) for seed in seeds))


def with_labels(
    setup: Setup, specs: Specs, corpus: Tokenised, seed: int | None, count: int = LABELLED_SENTENCES
) -> float:
    return f1(_taught(setup, specs, corpus, seed, count), corpus.split(count, seed)[1], specs)


def _without_labels(
    setup: Setup, spec: str, corpus: Tokenised, seed: int | None, count: int = LABELLED_SENTENCES
) -> float:
    return f1(default_model(setup, corpus, spec), corpus.split(count, seed)[1], spec)


@cache
def _taught(
    setup: Setup, specs: Specs, corpus: Tokenised, seed: int | None, count: int
) -> dat_spark.Model:
    return learn(setup, corpus, specs, labelled=corpus.split(count, seed)[0].labelled)


def _calibration_error(setup: Setup, spec: str) -> str:
    """The mean gap between confidence and the share that is right, over bins of confidence."""
    confidence, is_right = [], []
    for corpus in messy_corpora(setup):
        for seed in seeds(setup):
            rest = corpus.split(LABELLED_SENTENCES, seed)[1]
            model = _taught(setup, spec, corpus, seed, LABELLED_SENTENCES)
            rows = dat_spark.tag(model, rest.text, spec)
            for row, gold in zip(rows.to_pylist(), rest.gold_spans, strict=True):
                confidence += [entity["confidence"] for entity in row["entities"]]
                is_right += [span in gold for span in spans_of(row["predicted_labels"])]
    bins = np.minimum(_CALIBRATION_BINS * np.array(confidence), _CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins, np.subtract(confidence, is_right))
    return f"{np.abs(gaps).sum() / len(confidence):.3f}"


def _spoiled(corpus: Tokenised) -> Tokenised:
    """A tenth of the names get another type, or are left out."""
    types = [*sorted({span.type for spans in corpus.gold_spans for span in spans}), "O"]
    draw, gold = random.Random(0), []
    for words, spans in zip(corpus.items, corpus.gold_spans, strict=True):
        kept = []
        for span in spans:
            if draw.random() < 0.1:
                span = span._replace(type=draw.choice([t for t in types if t != span.type]))
            if span.type != "O":
                kept.append(span)
        gold.append(labels_of(kept, len(words)))
    return replace(corpus, gold=gold)


def _split_documents(corpus: Raw) -> tuple[Raw, Raw]:
    """Random documents that hold about 200 sentences, or a third of all, and the rest."""
    order = list(range(len(corpus)))
    random.Random(0).shuffle(order)
    sentences = dat_spark.translate(no_adaptation(), corpus.take(order).text)
    last = sentences["document_id"][min(LABELLED_SENTENCES, len(sentences) // 3) - 1]
    cut = int(last.as_py()) + 1
    return corpus.take(order[:cut]), corpus.take(sorted(order[cut:]))
