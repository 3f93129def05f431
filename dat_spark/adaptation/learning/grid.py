"""Learn a model for each combination of settings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from typing import Any

from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.learning.models import learn_model
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.rewriter import Judge, LearningInputs
from dat_spark.adaptation.settings import Settings, methods_with
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.options import Style
from dat_spark.corpus.text.documents import needed_columns
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.lm.kneser_ney import train_language_model


def combinations(grid: Mapping[str, Sequence[Any]]) -> dict[str, Settings]:
    """The settings that can give different models, by names such as `method=paper top_k=all`."""
    found: dict[Settings, str] = {}
    for values in product(*grid.values()):
        given = dict(zip(grid, values, strict=True))
        method = Settings.of(**given).method
        used = {name: value for name, value in given.items() if method in methods_with(name)}
        label = " ".join(f"{name}={value}" for name, value in used.items())
        found.setdefault(Settings.of(**used | {"method": method}), label)
    for name in grid:
        if not {settings.method for settings in found} & {*methods_with(name)}:
            method = methods_with(name)[0]
            raise ConfigError(f"{name} has no effect unless the grid has method={method}")
    return {label: settings for settings, label in found.items()}


def learn_each(
    grid: Mapping[str, Settings],
    sources: Sequence[Dataset],
    target: Dataset,
    judge: Judge,
    tagger: Adapter | None = None,
    style: Style | None = None,
) -> Iterator[tuple[str, Model]]:
    """The corpora are read and tokenised once, and the language model is trained once."""
    with ExitStack() as held:
        sources = [held.enter_context(source.cached()) for source in sources]
        target = held.enter_context(target.select(*needed_columns(target.schema)).cached())
        inputs = LearningInputs(sources, target, Settings.of(), judge, tagger)
        inputs = replace(inputs, language_model=train_language_model(inputs.source))
        for name, settings in grid.items():
            report(f"Learning {name}")
            with quietly():
                model = learn_model(replace(inputs, settings=settings), style)
            yield name, model
