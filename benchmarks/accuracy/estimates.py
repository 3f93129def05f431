"""How far the product's own estimates and rankings can be trusted."""

from collections.abc import Iterator
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

import dat_spark
from benchmarks.accuracy.labels import LABELLED_SENTENCES, seeds
from benchmarks.adapting import default_model, learn
from benchmarks.benchmark import Results, Row, Setup, Table, with_mean
from benchmarks.corpora import Tokenised, messy_corpora
from benchmarks.domain_pairs import PAPER, Pair, across_domains, name_corpora, pairs_by_folder

_LABEL_MAP = {"PERSON": "PER", "GPE": "LOC", "FAC": "LOC", "MISC": "O"}
_RANKED_SETTINGS = [
    PAPER,
    {"method": "paper", "top_k": 5_000},
    *({"min_confidence": confidence} for confidence in (0.1, 0.4, 0.8)),
    {"target": None},
]


def assess(setup: Setup) -> Results:
    """How near `assess` comes to the true F1 from 200 labels, with spaCy. This is very slow."""
    spec, draws = setup.spacy, range(setup.size(200, tiny=1))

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


def ranking(setup: Setup) -> Results:
    """How well `compare` ranks six models and no adaptation when it has no labels."""
    names = name_corpora(setup)
    tasks = {
        "genes": across_domains(setup, "genes"),
        "diseases": across_domains(setup, "diseases"),
        "Wikipedia to loans": [Pair((names["wikigold"],), names["FIN5"])],
        "parts of speech": pairs_by_folder(setup, "pos")["upos"][-1:],
    }

    def rows() -> Iterator[Row]:
        for task, pairs in tasks.items():
            figures = map(_agreement_of_rankings, pairs)
            yield [task, len(pairs), *map(fmean, zip(*figures, strict=True))]

    yield Table("Means", ["", "pairs", "Kendall's tau", "the leader's loss"], rows())


def _drawn(setup: Setup, corpus: Tokenised, spec: str, seed: int) -> pa.Table:
    """The sentences that `assess` asks to have labelled, with their gold labels."""
    count = setup.size(LABELLED_SENTENCES, tiny=20)
    drawn = dat_spark.assess(corpus.text, spec, to_label=count, seed=seed).to_label
    rows = {tuple(words): row for row, words in enumerate(corpus.items)}
    return corpus.take(rows[tuple(words)] for words in drawn["tokens"].to_pylist()).labelled


def _agreement_of_rankings(pair: Pair) -> tuple[float, float]:
    """The correlation of the two orders, and the true score that is lost by taking the leader."""
    models = {str(settings): pair.learn(**settings) for settings in _RANKED_SETTINGS}

    def scores(corpus: pa.Table) -> dict[str, Any]:
        found = dat_spark.compare(models, corpus, pair.crf, pair.sources[0].labelled)
        return {standing.name: standing.score for standing in found.standings}

    truth, guess = scores(pair.target.labelled), scores(pair.target.text)
    pairs = combinations(truth, 2)
    correlation = fmean(np.sign((truth[a] - truth[b]) * (guess[a] - guess[b])) for a, b in pairs)
    return correlation, max(truth.values()) - truth[max(guess, key=guess.__getitem__)]
