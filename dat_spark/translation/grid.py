"""Learn a model for each combination of settings."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from typing import Any

from dat_spark.corpus.options import Style
from dat_spark.errors import ConfigError
from dat_spark.lm.kneser_ney import train_language_model
from dat_spark.progress import quietly, report
from dat_spark.translation.learning import learn_model
from dat_spark.translation.model import Model
from dat_spark.translation.rewriter import Task
from dat_spark.translation.settings import Settings

_PAPER_ONLY = ("top_k", "iterations", "snippet_length", "context_words")


def combinations(grid: Mapping[str, Sequence[Any]]) -> dict[str, Settings]:
    """The distinct settings, by names such as `method=paper top_k=all`."""
    found: dict[Settings, str] = {}
    for values in product(*grid.values()):
        given = dict(zip(grid, values, strict=True))
        if Settings.of(**given).method != "paper":
            given = {name: value for name, value in given.items() if name not in _PAPER_ONLY}
        name = " ".join(f"{setting}={value}" for setting, value in given.items())
        found.setdefault(Settings.of(**given), name or "defaults")
    for setting in grid.keys() & _PAPER_ONLY:
        if not any(settings.method == "paper" for settings in found):
            raise ConfigError(
                f"only the paper's method has {setting}; add method=paper to the grid"
            )
    return {name: settings for settings, name in found.items()}


def learn_each(task: Task, grid: Mapping[str, Settings], style: Style | None) -> dict[str, Model]:
    """The corpora are read and tokenised once, and the language model is trained once."""
    with ExitStack() as held:
        sources = [held.enter_context(source.cached()) for source in task.sources]
        target = task.target and held.enter_context(task.target.select("tokens").cached())
        task = replace(task, sources=sources, target=target)
        task = replace(
            task, language_model=task.language_model or train_language_model(task.source)
        )
        models = {}
        for name, settings in grid.items():
            report(f"Learning {name}")
            with quietly():
                models[name] = learn_model(replace(task, settings=settings), style)
    return models
