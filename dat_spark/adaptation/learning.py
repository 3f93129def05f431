"""Learn a model by the method that the settings name."""

import warnings
from dataclasses import replace

from dat_spark.adaptation.methods.paper.learning import learn_paper
from dat_spark.adaptation.methods.paper.online import learn_online
from dat_spark.adaptation.methods.pooled.learning import learn_pooled
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.rewriter import Learned, Task
from dat_spark.adaptation.styles import warn_if_unlike
from dat_spark.corpus.options import Style
from dat_spark.errors import DatSparkWarning, InputError


def learn_model(task: Task, tokenisation: Style | None) -> Model:
    """`tokenisation` is the source's style, in which raw targets must already be."""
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
    learned = _learn(task)
    return Model(learned.rewriter, task.settings, learned.tables, tokenisation, learned.facts)


def _learn(task: Task) -> Learned:
    if task.settings.method == "pooled":
        return learn_pooled(task)
    return learn_online(task) if task.target is None else learn_paper(task, task.target)
