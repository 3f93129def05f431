"""The round-robin over ten treebanks: does the chosen mixture beat one parser trained on them all?

python benchmarks/mixture_choice.py [--seeds 0 1 2] [--processes 2] [--unlabelled] [--cache DIR]

Each treebank in turn is the target, and none of its scores reach its predictor. Out of domain, its
training set reaches no model either: not the shared one, and none that the predictor is fitted on.
A seed sets the order of training, the folds, and the mixtures that the baselines pick from.
"""

import argparse
import pickle
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from harness import CORPORA

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.mixture.parser.mixer import Mixer
from dat_spark.mixture.parser.source import SourceModel, load_models, save_models
from dat_spark.mixture.predictor.choice import choose
from dat_spark.mixture.predictor.ensemble_predictor import EnsemblePredictor
from dat_spark.mixture.predictor.evidence import Ensemble
from dat_spark.mixture.predictor.trials import Trial, run_trials, with_documents
from dat_spark.mixture.training.sampling import sample_mixtures
from dat_spark.mixture.training.scoring import score_mixtures
from dat_spark.mixture.training.self_training import (
    SELF_TRAINING_SENTENCES,
    self_train,
    self_trained,
    training_sample,
)
from dat_spark.mixture.training.sources import train_models

NAMES = sorted(folder.name for folder in (CORPORA / "treebanks").iterdir())
UNLABELLED = {"books": "text/books/1[0-3]*", "biomedical": "text/biomedical.tok.txt.gz"}
UNLABELLED_SENTENCES = 2_000
ENGINE = LocalDataset.of(pa.table({}))
ROWS = (
    CONCATENATION := "One parser on the concatenation",
    UNIFORM := "Uniform mixture",
    FIXED := "Best fixed mixture on the other targets",
    HINDSIGHT := "Best fixed mixture on all ten (oracle)",
    CHOICE := "Our choice",
    OTHER_TEXT := "Our choice, with self-trained books and biomedical",
    CHOICE_ADAPTED := "Our choice, self-trained on the target's text",
    CONCATENATION_ADAPTED := "The concatenation, self-trained likewise",
)


@cache
def treebank(name: str, part: str) -> pa.Table:
    return dat_spark.read(CORPORA / "treebanks" / name / f"{part}.conllu.gz")


def documents(names: list[str]) -> dict[str, pa.Table]:
    return {name: with_documents(name, treebank(name, "test")) for name in names}


def las(mixer: Mixer, mixtures: np.ndarray, target: str) -> np.ndarray:
    return score_mixtures(ENGINE, mixer, mixtures, {target: treebank(target, "test")})["las"][0]


@dataclass(frozen=True)
class Setup:
    """The models of one seed that have not seen some treebanks."""

    folder: Path
    seed: int
    left_out: tuple[str, ...]
    mixtures: int

    @property
    def place(self) -> Path:
        return self.folder / f"seed-{self.seed}" / "-".join(("without", *self.left_out))

    @property
    def targets(self) -> list[str]:
        return list(self.left_out or NAMES)

    def kept(self, compute: Callable[["Setup"], Any]) -> Any:
        """The result of a stage, which is stored with the processor seconds that it took."""
        file = self.place / f"{compute.__name__}.pickle"
        if not file.exists():
            started = time.process_time()
            result = compute(self)
            self.place.mkdir(parents=True, exist_ok=True)
            file.write_bytes(pickle.dumps((result, time.process_time() - started)))
        return pickle.loads(file.read_bytes())[0]

    def trained(self) -> dict[str, SourceModel]:
        names = [name for name in NAMES if name not in self.left_out]
        return train_models(ENGINE, {n: treebank(n, "train") for n in names}, seed=self.seed)

    def fixed_mixtures(self) -> np.ndarray:
        """The same for every target, but for the weight of a treebank that is left out."""
        random, count = np.random.default_rng(self.seed), self.mixtures // 4
        sizes = [len(treebank(name, "train")["tokens"].combine_chunks().values) for name in NAMES]
        sparse = sample_mixtures(len(NAMES), count, self.seed)
        dense = random.dirichlet(np.ones(len(NAMES)), self.mixtures - count)
        weights = np.vstack([np.ones(len(NAMES)), sizes, sparse, dense])
        weights = weights[:, [name not in self.left_out for name in NAMES]]
        return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Baselines:
    """Of the setup that leaves out one treebank, or none."""

    trials: list[Trial]
    concatenation: dict[str, float]
    fixed: dict[str, np.ndarray]
    """The LAS of each of `Setup.fixed_mixtures`, by target."""


def concatenation(models: dict[str, SourceModel]) -> Mixer:
    """The shared model alone, which is what `mixture train` makes of the treebanks in one file."""
    first = next(iter(models.values()))
    return Mixer([replace(first, parameters=first.parameters[:0])])


def baselines(setup: Setup) -> Baselines:
    models = setup.trained()
    save_models(setup.place / "models", models)
    ensemble, shared = Ensemble.of(models), concatenation(models)
    return Baselines(
        run_trials(ENGINE, models, documents(list(models)), ensemble=ensemble),
        {name: las(shared, np.ones((1, 1)), name)[0] for name in setup.targets},
        {name: las(ensemble.mixer, setup.fixed_mixtures(), name) for name in setup.targets},
    )


def trials(setup: Setup) -> list[Trial]:
    return run_trials(ENGINE, setup.trained(), documents(setup.targets))


def folds(setup: Setup) -> list[Setup]:
    """Any two of five pairs of treebanks. A predictor's folds must leave its target out too, and
    so ten sets of models serve all ten predictors. Each has six treebanks, as in `mixture fit`."""
    pairs = np.random.default_rng(setup.seed).permutation(NAMES).reshape(-1, 2).tolist()
    return [replace(setup, left_out=tuple(sorted(a + b))) for a, b in combinations(pairs, 2)]


def fitted(
    setup: Setup, models: dict[str, SourceModel], seen: list[Trial], target: str
) -> EnsemblePredictor:
    """`seen` are the trials of these models. No trial on the target is used."""
    unseen: dict[str, Trial] = {}
    for fold in folds(setup):
        if set(setup.left_out) <= set(fold.left_out):
            unseen = {trial.target: trial for trial in fold.kept(trials)} | unseen
    used = [trial for trial in (*seen, *unseen.values()) if trial.target != target]
    return EnsemblePredictor.fit(models, documents([n for n in NAMES if n != target]), used)


def text_of(name: str) -> LocalDataset:
    return LocalDataset.of(treebank(name, "test").select(["tokens"]))


def choices(setup: Setup) -> dict[str, dict[str, float]]:
    """For each target, the LAS of the choice and of self-training, and the prediction."""
    models, seen = load_models(setup.place / "models"), setup.kept(baselines).trials
    ensemble, shared, results = Ensemble.of(models), concatenation(models), {}
    for target in setup.targets:
        predictor = replace(fitted(setup, models, seen, target), ensemble=ensemble)
        choice = choose(predictor, {target: text_of(target)})
        sample = training_sample(text_of(target), SELF_TRAINING_SENTENCES)
        results[target] = choice.table.select(["predicted", "low", "high"]).to_pylist()[0]
        results[target][CHOICE] = las(ensemble.mixer, choice.weights, target)[0]
        for row, mixer, weights in (
            (CHOICE_ADAPTED, ensemble.mixer, choice.weights),
            (CONCATENATION_ADAPTED, shared, np.ones((1, 1))),
        ):
            adapted = mixer.corrected(self_trained(mixer, weights[0], sample, models)[1])
            results[target][row] = las(adapted, weights, target)[0]
    return results


def choices_with_other_text(setup: Setup) -> dict[str, dict[str, float]]:
    """The choice when self-trained sources, made of text from other domains, are on offer too."""
    models = load_models(setup.place / "models")
    names = list(models)
    models |= self_train(models, unlabelled_texts(), UNLABELLED_SENTENCES)
    ensemble, results = Ensemble.of(models), {}
    seen = run_trials(ENGINE, models, documents(names), ensemble=ensemble)
    for target in setup.targets:
        predictor = replace(fitted(setup, models, seen, target), ensemble=ensemble)
        weights = choose(predictor, {target: text_of(target)}).weights
        results[target] = {OTHER_TEXT: las(ensemble.mixer, weights, target)[0]}
    return results


@cache
def unlabelled_texts() -> dict[str, LocalDataset]:
    texts = {name: LocalDataset.of(dat_spark.read(CORPORA / at)) for name, at in UNLABELLED.items()}
    samples = {name: training_sample(t, UNLABELLED_SENTENCES) for name, t in texts.items()}
    return {name: LocalDataset.of(sample) for name, sample in samples.items()}


def figures(setups: list[Setup], stages: list[Callable]) -> dict[str, np.ndarray]:
    """Each row of one seed's table, with a value for each target."""
    results = {name: {} for name in NAMES}
    fixed = np.array([row for setup in setups for row in setup.kept(baselines).fixed.values()])
    for setup in setups:
        for name, score in setup.kept(baselines).concatenation.items():
            own, others = fixed[NAMES.index(name)], np.delete(fixed, NAMES.index(name), axis=0)
            results[name] |= {CONCATENATION: score, UNIFORM: own[0]}
            results[name][FIXED] = own[others.mean(axis=0).argmax()]
            results[name][HINDSIGHT] = own[fixed.mean(axis=0).argmax()]
            for stage in stages:
                results[name] |= setup.kept(stage)[name]
    return {row: np.array([results[name][row] for name in NAMES]) for row in results[NAMES[0]]}


def show(title: str, by_seed: dict[int, dict[str, np.ndarray]]) -> None:
    tables = list(by_seed.values())
    rows = {row: np.array([table[row] for table in tables]) for row in tables[0]}
    header = [title, *NAMES, "Mean", *(f"Gain, seed {seed}" for seed in by_seed)]
    print(f"\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in (row for row in ROWS if row in rows):
        gains = (rows[row] - rows[CONCATENATION]).mean(axis=1)
        cells = [*(f"{v:.1f}" for v in rows[row].mean(axis=0)), f"{rows[row].mean():.2f}"]
        print(f"| {' | '.join([row, *cells, *(f'{gain:+.2f}' for gain in gains)])} |")
    true, low, high = rows[CHOICE], rows["low"], rows["high"]
    of_others = (true.sum(axis=1, keepdims=True) - true) / (len(NAMES) - 1)
    print(f"\nPredicted: {' '.join(f'{v:.1f}' for v in rows['predicted'].mean(axis=0))}")
    print(f"Mean absolute error: {np.abs(rows['predicted'] - true).mean():.2f}")
    print(f"The same, predicting the other targets' mean: {np.abs(of_others - true).mean():.2f}")
    held = ((low <= true) & (true <= high)).sum()
    print(
        f"Intervals (±{(high - low).mean() / 2:.1f}) that hold: {held} of {true.size}", flush=True
    )


def run(stage: Callable, setup: Setup) -> None:
    setup.kept(stage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", "--seed", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--mixtures", type=int, default=80, help="for the best fixed one")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--in-process", dest="processes", action="store_const", const=1)
    parser.add_argument("--unlabelled", action="store_true", help="self-train on other text too")
    parser.add_argument("--cache", type=Path, help="keeps each stage's results for the next run")
    arguments, started = parser.parse_args(), time.monotonic()
    tables: dict[str, dict] = {"Out of domain": {}, "In domain": {}}
    foreign_stages, seconds = [choices, *[choices_with_other_text] * arguments.unlabelled], 0.0
    pool = ProcessPoolExecutor(arguments.processes, get_context("spawn"))
    with pool, tempfile.TemporaryDirectory() as scratch:
        for seed in arguments.seeds:
            whole = Setup(arguments.cache or Path(scratch), seed, (), arguments.mixtures)
            foreign = [replace(whole, left_out=(name,)) for name in NAMES]
            models = [
                *((baselines, s) for s in (whole, *foreign)),
                *((trials, s) for s in folds(whole)),
            ]
            chosen = [(choices, whole), *((stage, s) for stage in foreign_stages for s in foreign)]
            for tasks in (models, chosen):
                list(pool.map(run, *zip(*tasks, strict=True)))
                files = (setup.place / f"{stage.__name__}.pickle" for stage, setup in tasks)
                seconds += sum(pickle.loads(file.read_bytes())[1] for file in files)
            tables["Out of domain"][seed] = figures(foreign, foreign_stages)
            tables["In domain"][seed] = figures([whole], [choices])
            print(f"Seed {seed} done after {time.monotonic() - started:.0f} s", flush=True)
    for title, by_seed in tables.items():
        show(title, by_seed)
    print(f"\n{seconds / 60:.1f} minutes of processor time, with the stages that were cached")


if __name__ == "__main__":
    main()
