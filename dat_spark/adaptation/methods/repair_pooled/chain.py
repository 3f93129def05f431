"""The two methods' tables in one model. Stand-ins go into the most repaired view."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.methods.pooled.learning import learn_pooled
from dat_spark.adaptation.methods.pooled.rewriter import PooledRewriter
from dat_spark.adaptation.methods.repair.learning import learn_channels, with_findings
from dat_spark.adaptation.methods.repair.repairs import Repairer
from dat_spark.adaptation.methods.repair.rewriter import RepairRewriter
from dat_spark.adaptation.rewriter import Learned, LearningInputs
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.views import View
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.lm.model import LanguageModel

_PREFIX = "pooled_"


def learn_chain(inputs: LearningInputs) -> Learned:
    tables, target = learn_channels(inputs), inputs.target
    if target is not None:
        target = target.map(partial(_repaired, target.share(tables)), target.schema)
    language_model = LanguageModel.from_tables(tables)
    pooled = learn_pooled(replace(inputs, target=target, language_model=language_model)).tables
    added = {
        _PREFIX + name: t for name, t in pooled.items() if name not in language_model.to_tables()
    }
    return with_findings(inputs, "repair+pooled", tables | added)


def _repaired(tables: Shared[dict[str, pa.Table]], batch: pa.Table) -> pa.Table:
    repairer = Repairer(tables())
    views = repairer.views(repairer.repairs(View.of(Encoded.of(batch["tokens"]))))
    return pa.table({"tokens": views[-1].sentences})


class ChainRewriter(RepairRewriter):
    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None:
        super().__init__(tables, settings)
        pooled = {n.removeprefix(_PREFIX): t for n, t in tables.items() if n.startswith(_PREFIX)}
        self._pooled = PooledRewriter({**tables, **pooled}, settings)

    def views(self, written: View) -> list[View]:
        """Where a stand-in goes in and no other view has weight, the original gets some."""
        original, sure, repaired = super().views(written)
        rewrites = self._pooled.rewrite(text := Encoded.of(repaired.sentences))
        has_stand_in = np.isin(np.arange(len(text)), text.sentences_of(rewrites.places))
        weight = self.repairer.constants.original_weight
        weights = np.where(has_stand_in & (sure.weights == 0), weight, original.weights)
        return [original.named(original.name, weights), sure, repaired.rewritten(rewrites)]
