"""The repaired views of a batch, and how their answers are weighed."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.methods.repair.case_channel import STYLES
from dat_spark.adaptation.methods.repair.cases import LOWER, UNCASED
from dat_spark.adaptation.methods.repair.repairs import Repairer
from dat_spark.adaptation.prediction.decoding import Decoding
from dat_spark.adaptation.rewriter import CANDIDATES, Rewriter
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.views import Rewrites, View
from dat_spark.corpus.encoded import Encoded


class RepairRewriter(Rewriter):
    changes_tokens = True

    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None:
        self.repairer, self._corrections = Repairer(tables), tables["table"]
        constants = self.repairer.constants
        self.decision = Decoding(constants.threshold, constants.rival_share)

    @classmethod
    def types_in(cls, tables: Mapping[str, pa.Table]) -> list[str]:
        named = tables.get("ensemble", tables.get("pool"))
        return [] if named is None else list(named["type"].unique().to_pylist())

    def views(self, written: View) -> list[View]:
        return self.repairer.views(self.repairer.repairs(written))

    def rewrite(self, batch: Encoded) -> Rewrites:
        return self.views(View.of(batch))[-1].rewrites

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        """One row for each word that is rewritten. The score is the probability of that repair."""
        repairs = self.repairer.repairs(View.of(sentence))
        view, (cases, (styles,), _) = self.repairer.views(repairs)[-1], repairs.posteriors
        rewritten = set(view.rewrites.places.tolist())
        rows = []
        for place in np.flatnonzero(np.isin(view.starts, list(rewritten))).tolist():
            word, spelled = view.tokens[place].as_py(), repairs.spelled.tokens[place].as_py()
            score, evidence = 1.0, []
            if place in repairs.corrected:
                written = sentence.tokens[view.starts[place]].as_py().lower()
                found = self._corrections.filter(pc.field("target") == written)
                score = found["posterior"][0].as_py() if len(found) else score
                evidence.append(f"likelier a slip for {spelled.lower()!r} than a new word")
            if word != spelled and repairs.cased.cases[place] != UNCASED:
                capital = 1 - float(cases[place, LOWER])
                score *= 1 - capital if word.islower() else capital if capital > 0.05 else 1
                evidence += [
                    f"inside a sentence it would have a capital with probability {capital:.2f}",
                    f"the sentence's case is {STYLES[styles.argmax()]} ({styles.max():.2f})",
                ]
            row = (int(view.starts[place]), word, score, evidence or ["characters put in order"])
            rows.append(dict(zip(CANDIDATES.names, row, strict=True)))
        return pa.Table.from_pylist(rows, CANDIDATES)
