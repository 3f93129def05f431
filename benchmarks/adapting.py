"""Learn a model for a corpus, and get its answers. Several benchmarks need the same models."""

from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean
from typing import Any

import dat_spark
from benchmarks.benchmark import Row, Setup
from benchmarks.corpora import Answers, Corpus, clean_text, messy_corpora

# A SPEC, or a tuple of them for a mix.
Specs = str | tuple[str, ...]
# A few names fill this corpus, so labels gain far more on it than on any other.
_OUTLIER = "loans"


def learn(
    setup: Setup, corpus: Corpus, specs: Specs, has_source: bool = True, **options: Any
) -> dat_spark.Model:
    """From the corpus's text. Its labels are not passed."""
    source = clean_text(setup, corpus.language) if has_source else None
    return dat_spark.learn(source, corpus.text, tagger=tagger_of(specs), **options)


@cache
def default_model(setup: Setup, corpus: Corpus, specs: Specs) -> dat_spark.Model:
    return learn(setup, corpus, specs)


@cache
def no_adaptation() -> dat_spark.Model:
    """With this model, `tag` gives the frozen model's own answers."""
    return dat_spark.learn(None, [["Hello"]], method="none")


def answers(model: dat_spark.Model, corpus: Corpus, tagger: Any, **options: Any) -> Answers:
    return corpus.answers_in(dat_spark.tag(model, corpus.text, tagger_of(tagger), **options))


def f1(model: dat_spark.Model, corpus: Corpus, tagger: Any) -> float:
    return corpus.score(answers(model, corpus, tagger)).f1


def tagger_of(specs: Any) -> Any:
    """A mix is kept as a tuple, which a cache can hash, and the package takes it as a list."""
    return list(specs) if isinstance(specs, tuple) else specs


def messy_header(setup: Setup) -> Sequence[str]:
    return ["", *map(str, messy_corpora(setup)), "mean", f"without {_OUTLIER}"]


def messy_row(setup: Setup, title: str, measure: Callable[[Any], float]) -> Row:
    """The measure on each messy corpus, and its means, under `messy_header`."""
    figures = {corpus.name: measure(corpus) for corpus in messy_corpora(setup)}
    others = [figure for name, figure in figures.items() if name != _OUTLIER]
    return [title, *figures.values(), fmean(figures.values()), fmean(others)]
