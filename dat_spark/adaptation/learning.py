"""Learn a model by the method that the settings name."""

import warnings
from dataclasses import replace
from pkgutil import resolve_name

from dat_spark.adaptation.methods import METHODS
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.rewriter import Learned, Task
from dat_spark.adaptation.styles import warn_if_unlike
from dat_spark.corpus.options import Style
from dat_spark.errors import DatSparkWarning, InputError


def learn_model(task: Task, tokenisation: Style | None) -> Model:
    """`tokenisation` is the source's style, in which raw targets must already be."""
    method = METHODS[task.settings.method]
    if not task.sources or not all(source.head(1).num_rows for source in task.sources):
        raise InputError("the source corpus is empty")
    if task.target is not None:
        if not task.target.head(1).num_rows:
            raise InputError("the target corpus is empty")
        warn_if_unlike(task.target, tokenisation)
        task = replace(task, target=task.target.select("tokens"))
    for name in task.settings.idle:
        message = f"{name} has no effect with the method {task.settings.method!r}"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    learned: Learned = resolve_name(method.learner)(task)
    return Model(learned.rewriter, task.settings, learned.tables, tokenisation, learned.facts)
