"""The round-robin over ten treebanks: how good is the mixture that the predictor chooses?

python benchmarks/mixture_choice.py [--mixtures 1000] [--seed 0] [--in-process] [--cache DIR]

Each treebank in turn is the target, and its scores are kept from the predictor. Out of domain, its
training set and the sources that it taught are left out too. The oracles pick on the odd sentences
of its test set and are scored on the even ones, and the reverse; every figure is the mean of both.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import CORPORA

import dat_spark
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading import Plan
from dat_spark.divergence.measuring import Unit, measure
from dat_spark.divergence.profile import Instruments, count_all
from dat_spark.divergence.sources import Sources
from dat_spark.mixture.models.mixer import Mixer
from dat_spark.mixture.models.source import SourceModel, load_models
from dat_spark.mixture.predictor import Predictor
from dat_spark.mixture.regression import foreign_sources
from dat_spark.mixture.sampling import distinct, mixtures_to_score, uniform
from dat_spark.mixture.scores import Scores
from dat_spark.mixture.scoring import score_mixtures
from dat_spark.mixture.training import self_train, source_texts, train_models

UNLABELLED = {"books": "text/books", "biomedical": "text/biomedical.tok.txt.gz"}
OURS, WITHOUT = "Our choice", "Our choice, no self-trained sources"


@dataclass
class Study:
    models: dict[str, SourceModel]
    tests: dict[str, pa.Table]
    mixtures: np.ndarray
    halves: np.ndarray
    """LAS as [target, half, mixture]."""

    def __post_init__(self) -> None:
        self.las = self.halves.mean(axis=1)
        self.teachers = {name: model.teachers for name, model in self.models.items()}
        self.labelled = np.array([not model.teachers for model in self.models.values()])
        self.sources = Sources.of(source_texts(self.models))
        texts = {name: LocalDataset.of(test) for name, test in self.tests.items()}
        counts = count_all(texts, None, Instruments(self.sources.models_by_id))
        self.profiles = {name: LocalDataset.of(rows.collect()) for name, rows in counts.items()}

    def within(self, sources: np.ndarray) -> np.ndarray:
        """The mixtures of these sources alone."""
        return np.flatnonzero(~self.mixtures[:, ~sources].any(axis=1))

    def of_mixture(self, target: int, weights: np.ndarray) -> float:
        return self.las[target, np.abs(self.mixtures - weights).sum(axis=1).argmin()]

    def oracle(self, target: int, mixtures: np.ndarray) -> float:
        odd, even = self.halves[target][:, mixtures]
        return (odd[even.argmax()] + even[odd.argmax()]) / 2

    def predicted(self, target: int, usable: np.ndarray) -> tuple[np.ndarray, float]:
        """The LAS of each of `within(usable)` by a predictor of the other targets; its margin."""
        names, mixtures = list(self.tests), self.within(usable)
        others = np.delete(np.arange(len(names)), target)
        sources = self.sources.select(np.array(self.sources.names)[usable].tolist())
        weights = self.mixtures[mixtures][:, usable]
        scores = Scores(
            sources.names,
            names,
            np.repeat(others, len(mixtures)),
            np.tile(weights, (len(others), 1)),
            self.las[others][:, mixtures].ravel(),
        )
        measured = measure(sources, self.profiles)
        predictor = Predictor.fit(scores, sources, measured, self.teachers)
        row = [measured.units[Unit(names[target])]]
        divergences = {name: values[row] for name, values in measured.values.items()}
        return predictor.predict(divergences, weights)[0], predictor.margin


def trained(engine: Dataset, names: list[str]) -> dict[str, SourceModel]:
    treebanks = {n: dat_spark.read(CORPORA / "treebanks" / n / "train.conllu.gz") for n in names}
    models = train_models(engine, treebanks)
    texts = {}
    for name, path in UNLABELLED.items():
        plan = Plan.of(CORPORA / path, ReadOptions())
        if isinstance(engine, LocalDataset):
            texts[name] = LocalDataset(plan.read, plan.schema)
        else:
            from dat_spark.spark.reading import file_sentences

            texts[name] = file_sentences(engine.spark, plan)
    return dict(sorted((models | self_train(models, texts)).items()))


def scored(
    engine: Dataset,
    models: dict[str, SourceModel],
    tests: dict[str, pa.Table],
    count: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    teachers = {name: model.teachers for name, model in models.items()}
    labelled = np.array([not model.teachers for model in models.values()])
    foreign = [foreign_sources(list(models), teachers, name) for name in tests]
    baselines = [uniform(usable & kind) for usable in foreign for kind in (labelled, True)]
    mixtures = distinct(np.vstack([mixtures_to_score(~labelled, count, seed), *baselines]))
    halves = {
        f"{name} {half}": test.take(np.arange(half, len(test), 2))
        for name, test in tests.items()
        for half in range(2)
    }
    las = score_mixtures(engine, Mixer(models.values()), mixtures, halves)["las"]
    return mixtures, las.reshape(len(tests), 2, -1)


def round_robin(study: Study, in_domain: bool) -> None:
    rows, chosen, every, margins = [], [], [], []
    for target, name in enumerate(study.tests):
        usable = foreign_sources(list(study.models), study.teachers, name) | in_domain
        labelled = usable & study.labelled
        mixtures, plain, singles = (
            study.within(usable),
            study.within(labelled),
            labelled.nonzero()[0],
        )
        predicted, margin = study.predicted(target, usable)
        true, others = study.las[target], np.delete(study.las, target, axis=0)
        # `mixtures_to_score` puts each source by itself first.
        fixed = singles[others[:, singles].mean(axis=0).argmax()]
        rows.append(
            {
                "Uniform, labelled": study.of_mixture(target, uniform(labelled)),
                "Uniform, with self-trained": study.of_mixture(target, uniform(usable)),
                "One fixed corpus (the best on the other targets)": true[fixed],
                WITHOUT: true[plain[study.predicted(target, labelled)[0].argmax()]],
                OURS: true[mixtures[predicted.argmax()]],
                "Best single corpus (oracle)": study.oracle(target, usable.nonzero()[0]),
                "Best seen, no self-trained sources (oracle)": study.oracle(target, plain),
                "Best seen (oracle)": study.oracle(target, mixtures),
            }
        )
        chosen.append((predicted.max(), rows[-1][OURS]))
        guesses = (predicted, others[:, mixtures].mean())
        every.append([np.abs(guess - true[mixtures]).mean() for guess in guesses])
        margins.append(margin)

    table = {method: [row[method] for row in rows] for method in rows[0]}
    show("In domain" if in_domain else "Out of domain", list(study.tests), table)
    ours, best = np.mean(table[OURS]), np.mean(table["Best seen (oracle)"])
    predicted, true = np.transpose(chosen)
    errors, of_mean = np.abs(predicted - true), np.abs((true.sum() - true) / (len(true) - 1) - true)
    print(f"Best seen less our choice: {best - ours:.2f} LAS")
    print(f"Gain from self-training: {ours - np.mean(table[WITHOUT]):+.2f} LAS")
    print(f"Mean error, chosen mixture: {errors.mean():.1f} (the mean's: {of_mean.mean():.1f})")
    print("Mean error, every mixture: {:.1f} (the mean's: {:.1f})".format(*np.mean(every, 0)))
    print(f"Intervals (±{np.mean(margins):.1f}) that hold: {sum(errors <= margins)} of {len(true)}")


def show(title: str, columns: list[str], rows: dict[str, list[float]]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} | Mean |\n|---{'|--:' * (len(columns) + 1)}|")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{v:.1f}' for v in values)} | {np.mean(values):.2f} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mixtures", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--in-process", action="store_true", help="one core, and no Spark")
    parser.add_argument("--cache", type=Path, help="keeps the models and scores for the next run")
    arguments = parser.parse_args()
    started = time.monotonic()
    names = sorted(folder.name for folder in (CORPORA / "treebanks").iterdir())
    tests = {n: dat_spark.read(CORPORA / "treebanks" / n / "test.conllu.gz") for n in names}

    kept = arguments.cache and arguments.cache / f"scores-{arguments.mixtures}-{arguments.seed}.npz"
    if kept and kept.exists():
        models, (mixtures, halves) = load_models(arguments.cache), np.load(kept).values()
    else:
        engine = LocalDataset.of(pa.table({}))
        if not arguments.in_process:
            from dat_spark.spark.dataset import SparkDataset
            from dat_spark.spark.session import start_session

            engine = SparkDataset.of(start_session("mixture benchmark", "local[2]").range(0))
        is_trained = kept and any(arguments.cache.glob("*.npz"))
        models = load_models(arguments.cache) if is_trained else trained(engine, names)
        print(f"Trained {len(models)} sources after {time.monotonic() - started:.0f} s", flush=True)
        mixtures, halves = scored(engine, models, tests, arguments.mixtures, arguments.seed)
        print(f"Scored {len(mixtures):,} mixtures after {time.monotonic() - started:.0f} s")
        if kept:
            for name, model in models.items():
                model.save(arguments.cache / name, overwrite=True)
            np.savez(kept, mixtures, halves)

    study = Study(models, tests, mixtures, halves)
    show("Source", names, dict(zip(models, study.las.T[: len(models)], strict=True)))
    for name, teachers in study.teachers.items():
        if teachers:
            print(f"{name} is model-labelled by {', '.join(teachers)}")
    round_robin(study, in_domain=False)
    round_robin(study, in_domain=True)
    print(
        f"\nDone after {time.monotonic() - started:.0f} s ({time.process_time():.0f} s of CPU here)"
    )


if __name__ == "__main__":
    main()
