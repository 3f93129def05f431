"""Learning from a few labelled sentences. The sentences that were not labelled are scored.

No model of messy text has a source here.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from statistics import fmean

import numpy as np

import dat_spark
from benchmarks.accuracy.review import filled
from benchmarks.adapting import (
    Specs,
    f1,
    learn,
    messy_header,
    messy_row,
    no_adaptation,
    tagger_of,
)
from benchmarks.benchmark import Results, Row, Setup, Table, with_mean
from benchmarks.corpora import (
    SPACY_TYPES,
    Corpus,
    Raw,
    Tokenised,
    european_corpora,
    labels_of,
    messy_corpora,
    raw_corpora,
    spans_of,
)

LABELLED_SENTENCES = 200
_CALIBRATION_BINS = 10
_MOST_SENTENCES = 1_000
# Gives the F1 on a messy corpus, split by a seed.
Trial = Callable[[Tokenised, int | None], float]


def labels(setup: Setup) -> Results:
    """200 labelled sentences of each messy corpus, drawn at random or the first."""
    for name, spec in {"spaCy": setup.spacy, **setup.labelled_models}.items():
        before, after = partial(_without_labels, setup, spec), partial(with_labels, setup, spec)
        trials = {
            "random, no labels": (before, [0]),
            "random, with labels": (after, seeds(setup)),
            "the first, no labels": (before, [None]),
            "the first, with labels": (after, [None]),
        }
        rows = (trial_row(setup, title, *trial) for title, trial in trials.items())
        yield Table(name, messy_header(setup), rows)
        count, corpora = LABELLED_SENTENCES, messy_corpora(setup)
        taught = [(_taught(setup, spec, c, 0, count), c.split(count, 0)[1]) for c in corpora]
        yield Table(name, ["", "error"], [["calibration", calibration_error(taught, spec)]])


def label_counts(setup: Setup) -> Results:
    """What 25 and 50 labelled sentences add to none, on the same rest of the corpus."""

    def gain(specs: Specs, count: int, corpus: Tokenised, seed: int | None) -> float:
        arguments = setup, specs, corpus, seed, count
        return with_labels(*arguments) - _without_labels(*arguments)

    for name, specs in {"spaCy": setup.spacy, **setup.labelled_models}.items():
        counts = setup.size((25, 50), tiny=(10,))
        rows = (trial_row(setup, str(n), partial(gain, specs, n), seeds(setup)) for n in counts)
        yield Table(name, messy_header(setup), rows)


def labels_and_review(setup: Setup) -> Results:
    """With spaCy: labels of which a tenth are wrong, and labels beside 100 review answers."""
    spec = setup.spacy

    def with_errors(corpus: Tokenised) -> float:
        labelled, rest = corpus.split(LABELLED_SENTENCES, 0)
        return f1(
            learn(setup, corpus, spec, False, labelled=_spoiled(labelled).labelled), rest, spec
        )

    def reviewed(corpus: Tokenised, has_labels: bool) -> float:
        model = _unlabelled(setup, corpus, spec)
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
    """Whole raw documents as labels, and 200 labelled sentences of genes and of German."""

    def row(corpus: Corpus, parts: tuple[Corpus, Corpus], spec: str, encoder: str) -> Row:
        taught = partial(learn, setup, corpus, has_source=False, labelled=parts[0].labelled)
        systems = [(_unlabelled(setup, corpus, spec), spec), (taught(spec), spec)]
        systems += [(taught(specs), specs) for specs in setup.size([(spec, encoder)], tiny=[])]
        return [corpus, *(f1(model, parts[1], specs) for model, specs in systems)]

    header = ["", "no labels", "with labels", *setup.size(["and an encoder"], tiny=[])]
    for name, spec in setup.main_models.items():
        rows = (row(raw, _split_documents(raw), spec, setup.encoder) for raw in raw_corpora(setup))
        yield Table(f"Raw documents, with {name}", header, with_mean(rows))
    paths = sorted(setup.corpora.glob("genes/*/b.conll"))
    genes = (replace(Tokenised.read(path), name=path.parent.name) for path in paths)
    german = [corpus for corpus in european_corpora(setup) if corpus.language == "de"]
    for title, corpora, spec, encoder in (
        ("Genes, with distilbert", genes, setup.distilbert, setup.encoder),
        ("German, with spaCy", german, setup.spacy_for("de"), setup.multilingual_encoder),
    ):
        short = (own.take(range(min(len(own), _MOST_SENTENCES))) for own in corpora)
        rows = (row(own, own.split(LABELLED_SENTENCES, 0), spec, encoder) for own in short)
        yield Table(title, header, with_mean(rows))


def seeds(setup: Setup) -> Sequence[int]:
    return range(setup.repeats(3))


def trial_row(setup: Setup, title: str, trial: Trial, seeds: Sequence[int | None]) -> Row:
    return messy_row(setup, title, lambda corpus: fmean(trial(corpus, seed) for seed in seeds))


def with_labels(
    setup: Setup, specs: Specs, corpus: Tokenised, seed: int | None, count: int = LABELLED_SENTENCES
) -> float:
    return f1(_taught(setup, specs, corpus, seed, count), corpus.split(count, seed)[1], specs)


def _without_labels(
    setup: Setup, specs: Specs, corpus: Tokenised, seed: int | None, count: int = LABELLED_SENTENCES
) -> float:
    return f1(_unlabelled(setup, corpus, specs), corpus.split(count, seed)[1], specs)


@cache
def _unlabelled(setup: Setup, corpus: Corpus, specs: Specs) -> dat_spark.Model:
    return learn(setup, corpus, specs, has_source=False)


@cache
def _taught(
    setup: Setup, specs: Specs, corpus: Tokenised, seed: int | None, count: int
) -> dat_spark.Model:
    labelled = corpus.split(count, seed)[0].labelled
    return learn(setup, corpus, specs, has_source=False, labelled=labelled)


def calibration_error(trials: Iterable[tuple[dat_spark.Model, Tokenised]], specs: Specs) -> str:
    """The mean gap between confidence and the share that is right, over bins of confidence."""
    confidence, is_right = [], []
    for model, scored in trials:
        rows = dat_spark.tag(model, scored.text, tagger_of(specs))
        for row, gold in zip(rows.to_pylist(), scored.gold_spans, strict=True):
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
