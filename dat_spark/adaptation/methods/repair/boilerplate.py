"""Tokens that a platform adds at the edges of its messages, found by where the target has them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import ranks_in_runs
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.units import UNIT

BOILERPLATE = pa.schema([("pattern", pa.string())])

_EDGE_TOKENS, _EDGE_SHARE = 2, 0.75
_FEWEST_USES, _SENTENCE_SHARE = 30, 0.01
# How many times commoner than in the source.
_RATIO = 100


def patterns_of(words: pa.Array) -> pa.Array:
    """Numbered placeholders share a pattern."""
    return pc.replace_substring_regex(words, r"\d+", "0")


def boilerplate_of(sample: Encoded, source: CaseModel) -> pa.Table:
    """Nothing spelled like an ordinary word or name counts, however often it opens a text.

    Nor does a word such as `KLM` that a word follows. A handle or a link follows `RT`.
    """
    patterns = patterns_of(sample.words).dictionary_encode()
    ids, words = patterns.indices.to_numpy()[sample.ids], patterns.dictionary
    ranks = ranks_in_runs(sample.sentences_of(np.arange(len(ids))))
    from_edge = np.minimum(ranks, np.repeat(sample.lengths, sample.lengths) - 1 - ranks)
    uses = np.bincount(ids, minlength=len(words))
    at_edge = np.bincount(ids, from_edge < _EDGE_TOKENS, len(words))
    is_unit = matching(sample.words, rf"{UNIT}|\pL\d")[sample.ids].astype(np.int64)
    before_unit = np.bincount(ids, sample.neighbours(is_unit, 1, 0), len(words))
    expected = source.counts(pc.utf8_lower(words)) * len(ids) / max(source.total, 1)
    is_boilerplate = (
        (uses >= max(_FEWEST_USES, _SENTENCE_SHARE * len(sample)))
        & (at_edge >= _EDGE_SHARE * uses)
        & (uses >= _RATIO * expected)
        & (matching(words, r"\d") | (before_unit >= _EDGE_SHARE * uses))
        & matching(words, r"^[^/]*\pL[^/]*$")
        & ~matching(words, r"^\pL[\p{Ll}\p{Lo}\pM]*$")
    )
    return pa.table([words.filter(is_boilerplate).sort()], schema=BOILERPLATE)
