"""Parsers on English treebanks, scored by labelled attachment (LAS) on gold tokens."""

import gzip
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import dat_spark
from benchmarks.accuracy.labels import seeds
from benchmarks.adapting import no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table


class Outcome(NamedTuple):
    """The LAS of each system on one target, with one seed."""

    concatenation: float
    concatenation_self_trained: float
    # Of each of `_fixed_mixtures`, of which the first is the uniform one.
    fixed: list[float]
    choice: float
    choice_self_trained: float
    # The predictor's `predicted`, `low` and `high` for its choice.
    prediction: dict[str, float]


def treebank_mixtures(setup: Setup) -> Results:
    """The chosen mixture against one parser that is trained on all treebanks. It is very slow.

    Each treebank in turn is the target, and none of its scores reach its predictor. Out of domain,
    its training set reaches no model either.
    """
    names = _treebank_names(setup)
    for title, is_in_domain in (("Out of domain", False), ("In domain", True)):
        by_seed = []
        for seed in seeds(setup):
            outcomes = []
            for target in setup.size(names, tiny=names[:2]):
                sources = tuple(name for name in names if is_in_domain or name != target)
                outcomes.append(_outcome(setup, sources, target, seed))
            by_seed.append(_mixture_figures(outcomes))
        rows = ([name, f"{fmean(own[name] for own in by_seed):.2f}"] for name in by_seed[0])
        yield Table(title, ["", "mean"], rows)


def parser_peer(setup: Setup) -> Results:
    """Our parser against UDPipe 1, each trained on one treebank."""

    def row(name: str) -> Row:
        test = _treebank(setup, name, "test")
        models = dat_spark.train_mixture(source={name: _treebank(setup, name, "train")})
        ours = _las_of_mixture(models, test, weights={name: 1})
        return [name, ours, _las_of_udpipe(no_adaptation(), test, _trained_udpipe(setup, name))]

    names = setup.size(["news", "learner", "weblog"], tiny=["news"])
    yield Table("LAS", ["", "ours", "UDPipe"], map(row, names))


def frozen_parser(setup: Setup) -> Results:
    """UDPipe 1, trained on news, as the frozen model on each other treebank."""
    udpipe, source = _trained_udpipe(setup, "news"), _treebank(setup, "news", "train")

    def rows() -> Iterator[Row]:
        for name in _treebank_names(setup):
            if name != "news":
                test = _treebank(setup, name, "test")
                models = no_adaptation(), dat_spark.learn(source, test.select(["tokens"]))
                before, after = (_las_of_udpipe(model, test, udpipe) for model in models)
                yield [name, before, after, after - before]

    yield Table("LAS", ["", "unadapted", "`pooled`", "gain"], rows())


def _outcome(setup: Setup, sources: tuple[str, ...], target: str, seed: int) -> Outcome:
    models, concatenation = _trained(setup, sources, seed)
    names, test = _treebank_names(setup), _treebank(setup, target, "test")
    others = {name: _treebank(setup, name, "test") for name in names if name != target}
    predictor = dat_spark.fit_predictor(others, models=models)
    choice = dat_spark.choose_mixture(predictor, {target: test.select(["tokens"])})
    fixed = [
        _las_of_mixture(models, test, weights={name: weights[name] for name in sources})
        for weights in _fixed_mixtures(setup, seed)
    ]
    return Outcome(
        _las_of_mixture(concatenation, test, weights={"all": 1}),
        _las_of_mixture(concatenation, test, weights={"all": 1}, self_train=True),
        fixed,
        _las_of_mixture(models, test, predictor=predictor, self_train=False),
        _las_of_mixture(models, test, predictor=predictor, self_train=True),
        choice.table.select(["predicted", "low", "high"]).to_pylist()[0],
    )


def _mixture_figures(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The means over the targets of one seed."""
    fixed = np.array([outcome.fixed for outcome in outcomes])
    true = np.array([outcome.choice for outcome in outcomes])
    predicted, low, high = np.array([list(o.prediction.values()) for o in outcomes]).T
    best_on_others = (fixed.sum(axis=0) - fixed).argmax(axis=1)
    mean_of_others = (true.sum() - true) / (len(true) - 1)
    figures = {
        "One parser on the concatenation": [o.concatenation for o in outcomes],
        "The same, self-trained": [o.concatenation_self_trained for o in outcomes],
        "The uniform mixture": fixed[:, 0],
        "The best fixed mixture on the other targets": fixed[range(len(fixed)), best_on_others],
        "Our choice": true,
        "Our choice, self-trained": [outcome.choice_self_trained for outcome in outcomes],
        "Error of its predicted score": abs(predicted - true),
        "The same, predicting the other targets' mean": abs(mean_of_others - true),
        "Intervals held %": 100 * ((low <= true) & (true <= high)),
        "Their half-width": (high - low) / 2,
    }
    return {name: fmean(values) for name, values in figures.items()}


def _fixed_mixtures(setup: Setup, seed: int) -> list[dict[str, float]]:
    """Equal weights, weights by size, and random ones, of which a quarter favour a few sources."""
    names, draw, count = _treebank_names(setup), np.random.default_rng(seed), setup.repeats(80)
    sizes = [
        len(_treebank(setup, name, "train")["tokens"].combine_chunks().values) for name in names
    ]
    sparse = draw.dirichlet(np.full(len(names), 0.2), count // 4)
    dense = draw.dirichlet(np.ones(len(names)), count - len(sparse))
    mixtures = np.vstack([np.ones(len(names)), sizes, sparse, dense])
    return [dict(zip(names, weights, strict=True)) for weights in mixtures.tolist()]


@cache
def _trained(setup: Setup, sources: tuple[str, ...], seed: int) -> tuple[Any, Any]:
    """The models that can be mixed, and one parser that is trained on the same treebanks."""
    treebanks = {name: _treebank(setup, name, "train") for name in sources}
    concatenation = {"all": pa.concat_tables(treebanks.values())}
    mixable, single = (
        dat_spark.train_mixture(source=s, seed=seed) for s in (treebanks, concatenation)
    )
    return mixable, single


def _treebank_names(setup: Setup) -> list[str]:
    return sorted(folder.name for folder in (setup.corpora / "treebanks").iterdir())


@cache
def _treebank(setup: Setup, name: str, part: str) -> pa.Table:
    rows = dat_spark.read(setup.corpora / f"treebanks/{name}/{part}.conllu.gz")
    return rows.select(["document_id", "sentence_index", "tokens", "labels", "heads", "relations"])


def _las(gold: pa.Table, heads: pa.ChunkedArray, relations: pa.ChunkedArray) -> float:
    columns = gold["heads"], gold["relations"], heads, relations
    tokens = zip(
        *(column.combine_chunks().flatten().to_pylist() for column in columns), strict=True
    )
    return 100 * fmean(token[:2] == token[2:] for token in tokens)


def _las_of_mixture(models: Any, test: pa.Table, **options: Any) -> float:
    trees = dat_spark.parse(models, test.select(["tokens"]), **options)
    return _las(test, trees["heads"], trees["relations"])


def _las_of_udpipe(model: dat_spark.Model, test: pa.Table, udpipe: Path) -> float:
    trees = dat_spark.tag(model, test.select(["tokens"]), str(udpipe))
    return _las(test, trees["predicted_heads"], trees["predicted_relations"])


@cache
def _trained_udpipe(setup: Setup, name: str) -> Path:
    """A tagger and a parser with UDPipe's default settings."""
    from ufal import udpipe

    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), []
    packed = (setup.corpora / f"treebanks/{name}/train.conllu.gz").read_bytes()
    reader.setText(gzip.decompress(packed).decode())
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    trainer, error = udpipe.Trainer, udpipe.ProcessingError()
    options = setup.size(trainer.DEFAULT, tiny="iterations=1")
    model = trainer.train(
        "morphodita_parsito", sentences, [], trainer.NONE, options, options, error
    )
    if error.occurred():
        raise RuntimeError(error.message)
    path = setup.new_folder() / f"{name}.udpipe"
    path.write_bytes(model)
    return path
