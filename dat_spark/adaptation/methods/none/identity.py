"""A model that leaves every token as it is."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.privacy import unigram_model, without_rare_words
from dat_spark.adaptation.rewriter import CANDIDATES, TABLE, Learned, LearningInputs, Rewriter
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.views import Rewrites
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.lm.kneser_ney import train_language_model

_SENTENCES = 30_000


def learn_nothing(inputs: LearningInputs) -> Learned:
    """Every model has a language model, which `divergence` and `inspect` use."""
    target = None if inputs.sources else inputs.target_text
    rows = LocalDataset.of((inputs.source if target is None else target).head(_SENTENCES))
    if inputs.language_model is not None:
        language_model = inputs.language_model
    elif target is None:
        language_model = train_language_model(rows)
    else:
        fewest = inputs.settings.min_documents
        language_model = unigram_model(without_rare_words(rows, rows, fewest))
    return Learned("none", {"table": TABLE.empty_table(), **language_model.to_tables()})


class Identity(Rewriter):
    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None:
        pass

    def rewrite(self, batch: Encoded) -> Rewrites:
        return Rewrites(np.empty(0, np.int64), pa.array([], pa.string()))

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        return CANDIDATES.empty_table()
