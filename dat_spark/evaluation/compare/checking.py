"""`learn --check`: choose the safest settings on a small labelled sample."""

from dataclasses import replace

from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.learning import learn_model
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.settings import METHODS, Settings
from dat_spark.corpus.dataset import Dataset
from dat_spark.errors import InputError
from dat_spark.evaluation.metrics.bootstrap import paired_bootstrap
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.evaluation.metrics.predictions import UNADAPTED, Predictions
from dat_spark.evaluation.metrics.scores import Scorer
from dat_spark.frozen.adapter import Adapter

# Two-sided. A small sample proves little, so a gain four times as likely as a loss will do.
_LEVEL = 0.4


def checked(
    lessons: Lessons, model: Model, gold: Dataset, tagger: Adapter, label_map: LabelMap
) -> Model:
    """Of `model` and its more careful variants, the one whose gain has the highest lower bound.

    If none is likely to gain, a model that rewrites nothing.
    """
    if "labels" not in gold.schema.names:
        raise InputError("the corpus of --check has no labels; name them with --label-column")
    given, models = model.settings.model_dump(), {"the given settings": model}
    lessons = replace(lessons, language_model=model.language_model, checkpoint=None)
    for change in METHODS[model.settings.method].safer_settings:
        if lessons.settings.model_fields_set.isdisjoint(change):
            name = ", ".join(f"{setting}={value}" for setting, value in change.items())
            report(f"Learning with {name}, to check it too")
            with quietly():
                variant = replace(lessons, settings=Settings.of(**given | dict(change)))
                models[name] = learn_model(variant)
    found = Predictions.of(models, gold, tagger)
    scorer = Scorer(found.gold or [], label_map)
    scorer.check(*found.labels.values())
    before = scorer.statistics(found.labels[UNADAPTED])
    gains = {
        name: paired_bootstrap(before, scorer.statistics(found.labels[name])) for name in models
    }
    helpful = [name for name, gain in gains.items() if gain.value > 0 and gain.p_value < _LEVEL]
    best = max(helpful or gains, key=lambda name: gains[name].low)
    gain = gains[best]
    outcome = (
        f"{gain.value:+.1f} ({gain.low:+.1f} to {gain.high:+.1f}) on {len(before):,} sentences"
    )
    if helpful:
        chosen, verdict = models[best], f"with {best} the gain is {outcome}"
    else:
        nothing = Settings.of(method="none", min_documents=model.settings.min_documents)
        chosen = learn_model(replace(lessons, settings=nothing))
        verdict = (
            f"nothing is likely to help, so the text stays unchanged; the safest gave {outcome}"
        )
    facts = {name: fact for name, fact in chosen.facts.items() if name != "unverified"}
    return replace(chosen, facts=facts | {"check": verdict})
