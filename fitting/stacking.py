"""Fit how `pooled` weighs its span tagger with the frozen model's two answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from benchmarks.benchmark import Row, Setup, Table, with_mean
from benchmarks.corpora import Span
from benchmarks.domain_pairs import (
    Pair,
    across_domains,
    default_model,
    name_corpora,
    pairs_by_folder,
    within_domains,
)
from dat_spark.adaptation.chain import predict
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.adaptation.parts.stand_ins.stacking import Stacker
from dat_spark.frozen.specs import as_tagger
from fitting.batches import batch_of, located
from fitting.weights import Examples, Weights, fitted, main

_NAME_PAIRS = [
    ("music", "wnut17train"),
    ("wikigold", "wnut17train"),
    ("wikigold", "FIN5"),
    ("politics", "science"),
    ("wikigold", "en_pud-ud-test"),
    ("ai", "literature"),
]
# There are few features and many candidates, so next to no penalty is needed.
_INVERSE_PENALTY = 1e6


def fit(setup: Setup) -> dict[str, Weights]:
    """Fit on pairs of gene, disease, term and name corpora, and show how the weights carry over."""
    names = name_corpora(setup)
    tasks = {t: across_domains(setup, t) + within_domains(setup, t) for t in ("genes", "diseases")}
    tasks |= pairs_by_folder(setup, "terms")
    tasks["names"] = [Pair((names[a],), names[b]) for a, b in setup.size(_NAME_PAIRS, tiny=[])]
    for task in ("genes", "diseases"):
        header = ["", "the span tagger alone", "`tag`", "with the weights of the other tasks"]
        Table(task, header, with_mean(_rows(across_domains(setup, task), tasks, task))).show()
    return {"all": _fitted_on([pair for pairs in tasks.values() for pair in pairs])}


def _rows(pairs: Sequence[Pair], tasks: Mapping[str, list[Pair]], left_out: str) -> Iterator[Row]:
    weights = _fitted_on([pair for task, own in tasks.items() if task != left_out for pair in own])
    for pair in pairs:
        model = default_model(pair)
        stacker = model.part(Stacker)
        other = model.with_parts(replace(stacker, linear=replace(stacker.linear, weights=weights)))
        yield [pair, _span_tagger_alone(pair), pair.tagged(model), pair.tagged(other)]


def _fitted_on(pairs: Sequence[Pair]) -> Weights:
    return fitted(list(map(_examples, pairs)), _INVERSE_PENALTY)


@cache
def _examples(pair: Pair) -> Examples:
    """Each pair counts alike."""
    model, corpus = default_model(pair), pair.target
    batch = batch_of(corpus, model)
    evidence = predict(model, batch, as_tagger(pair.crf)).evidence
    spans, features = model.part(Stacker).candidates(evidence)
    # This one scales the regression's result, and is not weighed in it.
    weighed = {name: values for name, values in features.items() if name != "of_known_kind"}
    is_right = [entity in corpus.gold_entities for entity in located(corpus, batch, spans)]
    return Examples.chosen(weighed, is_right, [True] * len(spans), 1 / len(spans))


def _span_tagger_alone(pair: Pair) -> float:
    """The spans that would be rewritten, taken as the answer. No frozen model is run."""
    model, corpus = default_model(pair), pair.target
    batch, stand_ins = batch_of(corpus, model), model.part(StandIns)
    found = stand_ins.candidates(batch.tokens).passed
    types = [stand_ins.design.labels[number] for number in found.types]
    spans = batch.spans_on(found.starts, found.ends, types, found.probabilities)
    answers: list[list[Span]] = [[] for _ in corpus.items]
    for row, span in located(corpus, batch, spans):
        answers[row].append(span)
    return corpus.score(answers).f1


if __name__ == "__main__":
    main("stacking", fit)
