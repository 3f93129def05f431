"""Learn a model by the method that the settings name, or that suits the frozen model."""

import warnings
from dataclasses import replace
from pkgutil import resolve_name

from dat_spark._util.progress import report
from dat_spark.adaptation.learning.choice import chosen_method
from dat_spark.adaptation.learning.styles import warn_if_unlike
from dat_spark.adaptation.methods import METHODS
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.rewriter import Learned, LearningInputs
from dat_spark.adaptation.sentences import needed_columns
from dat_spark.corpus.options import Style
from dat_spark.errors import ConfigError, DatSparkWarning, InputError


def learn_model(task: LearningInputs, tokenisation: Style | None) -> Model:
    """`tokenisation` is the source's style, in which raw targets must already be."""
    if not task.sources and task.target is None:
        raise ConfigError("there is nothing to learn from; give --target, --source or both")
    if not all(source.head(1).num_rows for source in task.sources):
        raise InputError("the source corpus is empty")
    if (target := task.target) is not None:
        if not target.head(1).num_rows:
            raise InputError("the target corpus is empty")
        warn_if_unlike(target, tokenisation)
        text = target.select(*needed_columns(target.schema))
        task = replace(task, target=target.select("tokens"), target_text=text)
    if "method" not in task.settings.model_fields_set:
        name, reason = chosen_method(task)
        report(f"The method is {name}, since {reason}")
        task = replace(task, settings=task.settings.model_copy(update={"method": name}))
    method = METHODS[task.settings.method]
    if method.needs_source and not task.sources:
        raise ConfigError(f"the method {method.name} needs --source")
    for name in task.settings.idle:
        message = f"{name} has no effect with the method {task.settings.method!r}"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    learned: Learned = resolve_name(method.learner)(task)
    return Model(learned.rewriter, task.settings, learned.tables, tokenisation, learned.facts)
