"""Show what each idea of `pooled` adds to its translations, by learning without it."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from statistics import fmean
from unittest.mock import patch

import numpy as np

from benchmarks.benchmark import Row, Setup, Table
from benchmarks.domain_pairs import across_domains
from benchmarks.running import add_setup_flags, setup_from

_TASKS = ("genes", "diseases")
_PACKAGE = "dat_spark.adaptation.parts.stand_ins"
# Each idea is taken out by replacing one function of that package.
_ABLATIONS = {
    "with any name as a stand-in": (
        "choosing._reliability",
        lambda examples: np.random.default_rng(0).uniform(0.5, 1, len(examples.starts)),
    ),
    "with no lower thresholds for varied forms": ("learning.form_variety_of", lambda examples: 0.0),
    "with no pooled contexts": ("context_classifier._scales", lambda counts: np.zeros(len(counts))),
}


def rows(setup: Setup) -> Iterator[Row]:
    changes = {title: patch(f"{_PACKAGE}.{name}", new) for title, (name, new) in _ABLATIONS.items()}
    for title, change in {"`pooled`": nullcontext(), **changes}.items():
        with change:
            tasks = (across_domains(setup, task) for task in _TASKS)
            means = [fmean(pair.translated(pair.learn()) for pair in pairs) for pairs in tasks]
        yield [title, *means]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m fitting.ablations", description=__doc__)
    add_setup_flags(parser)
    with setup_from(parser, parser.parse_args(arguments)) as setup:
        Table("Mean F1", ["", *_TASKS], rows(setup)).show()


if __name__ == "__main__":
    main()
