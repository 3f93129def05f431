"""How far the product's own estimates and rankings can be trusted."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

import dat_spark
from benchmarks.accuracy.labels import LABELLED_SENTENCES, seeds
from benchmarks.adapting import default_model, f1, learn, no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table, with_mean
from benchmarks.corpora import Tokenised, messy_corpora
from benchmarks.nights import scored_nights

_LABEL_MAP = {"PERSON": "PER", "GPE": "LOC", "FAC": "LOC", "MISC": "O"}


def assess(setup: Setup) -> Results:
    """How near `assess` comes to the true F1 from 200 labels, with spaCy. This is very slow."""
    spec, draws = setup.spacy, range(setup.repeats(200))

    def row(corpus: Tokenised) -> Row:
        model = default_model(setup, corpus, spec)

        def true_f1(part: Tokenised) -> np.ndarray:
            found = dat_spark.evaluate(model, part.labelled, spec, label_map=_LABEL_MAP)
            return np.array([found.before.f1, found.after.f1])

        truth, held, errors, uniform_errors = true_f1(corpus), [], [], []
        for seed in draws:
            gold = _drawn(setup, corpus, spec, seed)
            found = dat_spark.assess(
                corpus.text, spec, model, gold, seed=seed, label_map=_LABEL_MAP
            )
            estimates = found.estimates.before.f1, found.estimates.after.f1
            held.append([e.low <= true <= e.high for e, true in zip(estimates, truth, strict=True)])
            errors.append(abs([estimate.value for estimate in estimates] - truth))
            uniform = np.random.default_rng(seed).choice(len(corpus), len(gold), replace=False)
            uniform_errors.append(abs(true_f1(corpus.take(uniform)) - truth))
        figures = 100 * np.array(held), errors, uniform_errors
        return [corpus, *np.mean(figures, axis=1).T.ravel()]

    measures = "intervals held %", "error", "error of a uniform sample"
    header = ["", *(f"{side}: {measure}" for side in ("before", "after") for measure in measures)]
    yield Table(f"{len(draws)} draws", header, with_mean(map(row, messy_corpora(setup))))


def cross_validation(setup: Setup) -> Results:
    """Whether the interval of `assess` holds when the model has learned from the same labels."""
    spec = setup.spacy

    def trial(corpus: Tokenised, seed: int) -> Row:
        gold = _drawn(setup, corpus, spec, seed)
        model = learn(setup, corpus, spec, labelled=gold)
        estimate = dat_spark.assess(corpus.text, spec, model, gold, seed=seed).estimates.after.f1
        # `evaluate` answers each labelled sentence with a regression that has not seen it.
        truth = dat_spark.evaluate(model, corpus.labelled, spec).after.f1
        held = 100.0 * (estimate.low <= truth <= estimate.high)
        return [
            f"{corpus}, seed {seed}",
            held,
            estimate.value - truth,
            estimate.high - estimate.low,
        ]

    rows = (trial(corpus, seed) for corpus in messy_corpora(setup) for seed in seeds(setup))
    yield Table("The 95% interval", ["", "held %", "bias", "width"], with_mean(rows))


def estimate(setup: Setup) -> Results:
    """How near the estimate of `divergence` comes to the true F1 of a night."""
    labelled, usual, nights = found = scored_nights(setup)
    pairs = [(name, spec, None) for name, spec in setup.main_models.items()]
    pairs.append(("spaCy, with distilbert as its reference", setup.spacy, setup.distilbert))

    def row(name: str, spec: str, reference: str | None, has_labels: bool) -> Row:
        model = found.model(setup, spec, has_labels)
        figures = _estimates(model, spec, reference, usual, nights)
        true, alone = (np.array([f1(m, n, spec) for n in nights]) for m in (model, no_adaptation()))
        # Whoever assumes that nothing changed goes by the labels of the usual text.
        known = f1(model.held_out(), labelled, spec)
        errors = abs(figures["estimated_f1"] - true)
        held = (figures["estimated_f1_low"] <= true) & (true <= figures["estimated_f1_high"])
        width = figures["estimated_f1_high"] - figures["estimated_f1_low"]
        others = abs(figures["estimated_f1_alone"] - alone), abs(known - true)
        shown = errors.mean(), errors.max(), 100 * held.mean(), width.mean(), *map(np.mean, others)
        return [f"{name}, {'200' if has_labels else 'no'} labels", *map(float, shown)]

    pairs = pairs[:1] if setup.is_tiny else pairs
    header = ["", "error", "worst", "held %", "width", "error alone", "if nothing changed"]
    rows = (row(*pair, has_labels) for has_labels in (True, False) for pair in pairs)
    yield Table(f"{len(nights)} nights", header, rows)


def estimate_of_own_types(setup: Setup) -> Results:
    """The same for types that the weights never saw, which a model has learned from labels."""

    def row(folder: Path, spec: str) -> Row:
        labelled, test = (Tokenised.read(folder / f"{n}.conll") for n in ("labelled", "test"))
        night = test.take(range(min(len(test), 200)))
        lower = replace(night, name="lower", items=[[w.lower() for w in s] for s in night.items])
        model = learn(setup, labelled, spec, has_source=False, labelled=labelled.labelled)
        figures = _estimates(model, spec, None, labelled, [night, lower])
        pairs = zip([night, lower], figures["estimated_f1"], strict=True)
        return [folder.name, *(v for own, guess in pairs for v in (f1(model, own, spec), guess))]

    for name, spec in setup.main_models.items():
        rows = (row(folder, spec) for folder in sorted(setup.corpora.glob("types/*")))
        yield Table(name, ["", "true", "estimated", "in lower case", "estimated"], with_mean(rows))


def ranking(setup: Setup) -> Results:
    """What is lost by the first choice of `compare` among four frozen models, with no labels."""
    specs = [setup.spacy, setup.large_spacy, setup.distilbert, setup.uncased_bert]
    specs = setup.size(specs, tiny=specs[2:])

    def row(corpus: Tokenised) -> Row:
        guess = dat_spark.compare(None, corpus.text, specs)
        true = {name: f1(model, corpus, specs) for name, model in guess.models.items()}
        for name, spec in zip(guess["no adaptation"].tagger.split(" + "), specs, strict=True):
            true[f"{name} alone"] = f1(no_adaptation(), corpus, spec)
        order = [standing.name for standing in guess.standings if standing.name in true]
        singles = [name for name in order if name != "mix adapted"]
        best = max(map(true.__getitem__, singles))
        losses = max(true.values()) - true[order[0]], best - true[singles[0]]
        return [f"{corpus}: {order[0]}", *losses, best - fmean(map(true.__getitem__, singles))]

    header = ["", "loss", "loss without the mix", "loss of a random choice"]
    yield Table("F1 below the best", header, with_mean(map(row, messy_corpora(setup))))


def _estimates(
    model: dat_spark.Model,
    spec: str,
    reference: str | None,
    usual: Tokenised,
    nights: list[Any],
) -> dict[str, np.ndarray]:
    """Each measure, for each night."""
    targets = {night.name: night.text for night in nights}
    given = {"model": model, "tagger": spec, "reference_tagger": reference, "perplexity": False}
    rows = dat_spark.measure_divergence(usual.text, targets, **given).to_pylist()
    values = {(row["measure"], row["target"]): row["value"] for row in rows}
    return {name: np.array([values[name, night] for night in targets], float) for name, _ in values}


def _drawn(setup: Setup, corpus: Tokenised, spec: str, seed: int) -> pa.Table:
    """The sentences that `assess` asks to have labelled, with their gold labels."""
    count = setup.size(LABELLED_SENTENCES, tiny=20)
    drawn = dat_spark.assess(corpus.text, spec, to_label=count, seed=seed).to_label
    rows = {tuple(words): row for row, words in enumerate(corpus.items)}
    return corpus.take(rows[tuple(words)] for words in drawn["tokens"].to_pylist()).labelled
