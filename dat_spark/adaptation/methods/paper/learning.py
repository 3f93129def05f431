"""Learn the paper's model from a source and a target."""

import warnings
from math import ceil

from dat_spark.adaptation.methods.paper.fitting import Preparation
from dat_spark.adaptation.methods.paper.online import learn_online
from dat_spark.adaptation.methods.paper.tuning import tuned_share, usable_top_k
from dat_spark.adaptation.rewriter import Learned, LearningInputs
from dat_spark.errors import DatSparkWarning
from dat_spark.lm.kneser_ney import train_language_model


def learn_paper(inputs: LearningInputs) -> Learned:
    if (target := inputs.target) is None:
        return learn_online(inputs)
    top_k = usable_top_k(inputs)
    with inputs.source.cached() as source:
        language_model = inputs.language_model or train_language_model(source)
        preparation = Preparation.of(source, target, inputs.settings, is_pruned=top_k != "all")
    if isinstance(top_k, str):
        share = (
            1.0 if top_k == "all" else tuned_share(inputs.sources, inputs.settings, inputs.judge)
        )
        top_k = ceil(share * len(preparation.snippets))
    tables, facts = preparation.fit(top_k, inputs.checkpoint)
    if not tables["table"].num_rows:
        message = f"nothing aligns, so the model changes nothing: {_why_not(preparation)}"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    return Learned("paper", tables | language_model.to_tables(), facts)


def _why_not(preparation: Preparation) -> str:
    is_pivot = preparation.cutter.is_pivot
    if is_pivot.all():
        return "the target has every word of the source"
    if not is_pivot.any():
        return "the corpora have no word in common"
    if not len(preparation.snippets):
        return "the source's own words are all in sentences shorter than a snippet"
    return "no word that only the target has stands in a context that the source has"
