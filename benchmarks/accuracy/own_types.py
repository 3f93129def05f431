"""Types of the user's own, which the frozen model lacks. Only a student here has a source."""

import random
from collections.abc import Iterator, Sequence
from functools import cache, partial
from statistics import fmean
from typing import Any

import dat_spark
from benchmarks.accuracy.agreement import TRANSFORMER
from benchmarks.accuracy.fine_tuning import tuned_transformer
from benchmarks.accuracy.labels import calibration_error, seeds
from benchmarks.adapting import Specs, f1, learn, tagger_of
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import OwnTypes, Tokenised, own_type_corpora
from benchmarks.speed.timing import processor_seconds

# The best of the settings that docs/results.md lists. 100 sentences get 20 passes.
_TRAINED_SENTENCES, _RATE = 2_000, 2e-4
_DRAWN = 50


def own_types(setup: Setup) -> Results:
    """Each corpus's labelled sentences teach, and its whole test set is scored."""
    systems: dict[str, Specs] = {
        "spaCy": setup.spacy,
        **setup.labelled_models,
        **setup.size({"MiniLM alone": (setup.encoder,), "bert-base": setup.bert}, tiny={}),
    }

    def row(name: str, specs: Specs) -> Row:
        corpora = own_type_corpora(setup)
        trials = [(_taught(setup, specs, own, own.labelled), own.test) for own in corpora]
        scores = [f1(model, test, specs) for model, test in trials]
        return [name, *scores, fmean(scores), calibration_error(trials, specs)]

    header = [*_header(setup), "calibration error"]
    yield Table("F1", header, (row(name, specs) for name, specs in systems.items()))


def own_types_fine_tuning(setup: Setup) -> Results:
    """distilbert trained on the same sentences, with the time of each way to learn from them."""
    columns = []
    for own in own_type_corpora(setup):
        tuned, passes = [], setup.size(_TRAINED_SENTENCES // len(own.labelled), tiny=1)
        train = partial(tuned_transformer, TRANSFORMER, passes, _RATE, own.labelled)
        tuning = processor_seconds(lambda: tuned.append(train()))  # noqa: B023
        without = partial(learn, setup, own.target, setup.distilbert, has_source=False)
        with_labels = partial(without, labelled=own.labelled.labelled)
        ours = processor_seconds(with_labels) - processor_seconds(without)
        columns.append([own.test.score(tuned[0](own.test)).f1, tuning, ours])
    titles = "fine-tuned, F1", "seconds to fine-tune", "seconds that the labels add to `learn`"
    rows = zip(titles, zip(*columns, strict=True), strict=True)
    yield Table("distilbert", _header(setup), ([name, *row, fmean(row)] for name, row in rows))


def own_type_counts(setup: Setup) -> Results:
    """With distilbert: fewer labels, and a second draw by the model's doubts or at random."""
    spec, corpora = setup.distilbert, own_type_corpora(setup)

    def with_count(own: OwnTypes, count: int, seed: int) -> float:
        rows = random.Random(seed).sample(range(len(own.labelled)), count)
        return f1(_taught(setup, spec, own, own.labelled.take(rows)), own.test, spec)

    def counts() -> Iterator[Row]:
        for count in setup.size((25, 50, 100), tiny=(10,)):
            scores = [with_count(own, count, 0) for own in corpora]
            yield [count, *scores, fmean(scores)]

    yield Table("F1 by the number of labelled sentences", _header(setup), counts())
    two_seeds = seeds(setup)[:2]
    trials = [[_two_draws(setup, spec, own, seed) for seed in two_seeds] for own in corpora]
    rows = []
    for way in trials[0][0]:
        scores = [fmean(trial[way] for trial in own) for own in trials]
        rows.append([way, *scores, fmean(scores)])
    yield Table(f"F1 after two draws of {_DRAWN}", _header(setup), rows)


def own_type_budget(setup: Setup) -> Results:
    """F1 under each budget, on the corpus of types with the most text, with distilbert."""
    own = max(own_type_corpora(setup), key=lambda each: each.target.tokens)
    # The student is scored on sentences that it was not taught.
    more = own.target.take(range(len(own.target) - len(own.test)))
    taught = partial(learn, setup, more, setup.distilbert, labelled=own.labelled.labelled)
    shares = setup.size((None, 0.5, 0.25, 0), tiny=(None,))
    scores = [f1(taught(budget=share), own.test, setup.distilbert) for share in shares]
    titles = ("the full system" if share is None else f"budget {share:g}" for share in shares)
    title = f"{own.test.name}, taught on {len(more):,} sentences and the source"
    yield Table(title, ["", "F1"], zip(titles, scores, strict=True))


def _two_draws(setup: Setup, spec: str, own: OwnTypes, seed: int) -> dict[str, float]:
    """The test set is halved, into sentences to draw from and sentences to score."""
    text, scored = (own.test.take(range(half, len(own.test), 2)) for half in (0, 1))
    places = {tuple(words): row for row, words in enumerate(text.items)}
    count = setup.size(_DRAWN, tiny=8)
    assess = partial(dat_spark.assess, text.text, tagger_of(spec), to_label=count, seed=seed)

    def drawn(found: Any) -> list[int]:
        return [places[tuple(words)] for words in found.to_label["tokens"].to_pylist()]

    def taught(rows: Sequence[int]) -> dat_spark.Model:
        return learn(setup, text, spec, has_source=False, labelled=text.take(rows).labelled)

    model = taught(first := drawn(assess()))
    seconds = {
        "at random": random.Random(seed).sample(sorted({*places.values()} - {*first}), count),
        "by doubt": drawn(assess(model, text.take(first).labelled, more=True)),
    }
    models = {"the first alone": model} | {k: taught([*first, *v]) for k, v in seconds.items()}
    return {way: f1(each, scored, spec) for way, each in models.items()}


@cache
def _taught(setup: Setup, specs: Specs, own: OwnTypes, labelled: Tokenised) -> dat_spark.Model:
    return learn(setup, own.target, specs, has_source=False, labelled=labelled.labelled)


def _header(setup: Setup) -> list[str]:
    return ["", *(own.test.name for own in own_type_corpora(setup)), "mean"]
