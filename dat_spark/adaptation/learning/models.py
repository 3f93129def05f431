"""Learn a model by the method that the settings name, or that suits the frozen model."""

import warnings
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from dat_spark._util.progress import report
from dat_spark.adaptation.frozen_model import described
from dat_spark.adaptation.learning.choice import chosen_method
from dat_spark.adaptation.learning.styles import warn_if_unlike
from dat_spark.adaptation.methods import METHODS
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.constants import CURRENT
from dat_spark.adaptation.prediction.sampled import changed_share, outcomes
from dat_spark.adaptation.rescorers import RESCORERS
from dat_spark.adaptation.rescorers.ensemble.weights import with_weights
from dat_spark.adaptation.rewriter import Learned, LearningInputs
from dat_spark.corpus.options import Style
from dat_spark.corpus.text.documents import needed_columns
from dat_spark.errors import ConfigError, DatSparkWarning, InputError

_COMPARED_SENTENCES, _FEWEST_ENTITIES = 200, 10


def learn_model(inputs: LearningInputs, tokenisation: Style | None) -> Model:
    """`tokenisation` is the source's style, in which raw targets must already be."""
    if not inputs.sources and inputs.target is None:
        raise ConfigError("there is nothing to learn from; give --target, --source or both")
    if not all(source.head(1).num_rows for source in inputs.sources):
        raise InputError("the source corpus is empty")
    if (target := inputs.target) is not None:
        if not target.head(1).num_rows:
            raise InputError("the target corpus is empty")
        warn_if_unlike(target, tokenisation)
        text = target.select(*needed_columns(target.schema))
        inputs = replace(inputs, target=target.select("tokens"), target_text=text)
    if "method" not in inputs.settings.model_fields_set:
        name, reason = chosen_method(inputs)
        report(f"The method is {name}, since {reason}")
        inputs = replace(inputs, settings=inputs.settings.model_copy(update={"method": name}))
    method = METHODS[inputs.settings.method]
    if method.needs_source and not inputs.sources:
        raise ConfigError(f"the method {method.name} needs --source")
    for name in inputs.settings.idle:
        message = f"{name} has no effect with the method {inputs.settings.method!r}"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    learned: Learned = resolve_name(method.learner)(inputs)
    tables = learned.tables | {"prediction": CURRENT.to_table(), **inputs.stated}
    if inputs.tagger is not None:
        tables["frozen_model"] = described(inputs.tagger)
    facts = learned.facts | ({"sources": len(inputs.sources)} if inputs.sources else {})
    model = Model(learned.rewriter, inputs.settings, tables, tokenisation, facts)
    if inputs.tagger is not None and len(inputs.tagger.members) > 1:
        model, inputs = with_weights(model, inputs)
    for learner in filter(None, (kind.learner for kind in RESCORERS)):
        if added := resolve_name(learner)(model, inputs):
            model = model.with_tables(**added)
    return replace(model, facts=model.facts | _effects(model, inputs))


def _effects(model: Model, inputs: LearningInputs) -> dict[str, Any]:
    """What the model does to the frozen model's answers on a sample."""
    if "label_design" in model.tables:
        return {
            "unverified": "assess --model with --gold scores it on its labels by cross-validation"
        }
    if inputs.target_text is None or inputs.tagger is None:
        return {}
    sample = inputs.target_text.sample(_COMPARED_SENTENCES)
    before, after = outcomes([None, model], inputs.target_text, sample, inputs.tagger)
    facts: dict[str, Any] = {"changed_answers_share": changed_share(before, after)}
    if "pool" in model.tables:
        facts["pooled_phrases"] = len(model.tables["pool"]["phrase"].unique())
    is_ours = [
        not any(old.start < span.end and span.start < old.end for old in alone.chosen)
        for alone, adapted in zip(before, after, strict=True)
        for span in adapted.chosen
    ]
    if len(is_ours) >= _FEWEST_ENTITIES and 2 * sum(is_ours) > len(is_ours):
        facts["needs_review"] = (
            f"{sum(is_ours) / len(is_ours):.0%} of the entities come from the adaptation, and not "
            "from the frozen model; check them with dat-spark review before you rely on them"
        )
    return facts
