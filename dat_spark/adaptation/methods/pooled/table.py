"""The model's table of word pairs: what the target's words become where they stand alone."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import column_matrix, contiguous
from dat_spark.adaptation.methods.pooled.casing import Capitaliser
from dat_spark.adaptation.methods.pooled.context_classifier import probabilities_of
from dat_spark.adaptation.methods.pooled.design import Design
from dat_spark.adaptation.rewriter import TABLE
from dat_spark.adaptation.span_tagger.constants import CURRENT


def word_pairs(tables: Mapping[str, pa.Table]) -> pa.Table:
    """P(target | source) is a word's share of the expected uses of its label's best stand-in."""
    design, lexicon = Design.from_table(tables["design"]), tables["lexicon"]
    probabilities = probabilities_of(column_matrix(lexicon["odds"]))
    types, probabilities = probabilities.argmax(axis=1), probabilities.max(axis=1)
    if design.finds == "capitals":
        sources = Capitaliser(tables["spellings"], CURRENT)(contiguous(lexicon["word"]))
    else:
        rows = reversed(tables["stand_ins"].to_pylist())
        best = {row["label"]: row["tokens"][0] for row in rows if len(row["tokens"]) == 1}
        sources = pa.array(map(best.get, design.labels), pa.string()).take(types)
    is_pair = (probabilities > lexicon["threshold"].to_numpy()) & np.array(sources.is_valid())
    sources, uses = sources.filter(is_pair), (probabilities * lexicon["count"].to_numpy())[is_pair]
    groups = sources.dictionary_encode().indices.to_numpy()
    probabilities = uses / np.bincount(groups, uses)[groups]
    return pa.table([sources, lexicon["word"].filter(is_pair), probabilities], schema=TABLE)
