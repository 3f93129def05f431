"""What the answers say of phrases that nobody was asked about.

A logistic regression learns how far the answers differ from the suggestions, by a phrase's type,
words and spelling. Its output is added to the log odds of every other span.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse, special

from dat_spark._util.regression import fitted_with_offsets
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.corpus.text.words import shape_of

# Stored models hold these features, so they never change.
WEIGHTS = pa.schema([("feature", pa.string()), ("weight", pa.float64())])

# How often a suggested type, and a suggested O, are taken to turn out a name before any answer.
_MARKED_SHARE, _UNMARKED_SHARE = 0.7, 0.25
_PENALTY = 1.0
# Questions are about the most doubtful phrases, so what all answers share says little of the rest.
_SHARED_SCALE = 0.3


@lru_cache(maxsize=100_000)
def features_of(phrase: tuple[str, ...], kind: str) -> dict[str, float]:
    shape, lower = shape_of(text := " ".join(phrase)), text.lower()
    words = lower.split() or [""]
    names = [f"shape={shape}", f"phrase={lower}", f"first={words[0]}", f"last={words[-1]}"]
    names += [f"prefix={lower[:3]}", f"suffix={lower[-3:]}", f"suffix={lower[-5:]}"]
    names += [f"word={word}" for word in words if word.isalpha()]
    shared = {kind: _SHARED_SCALE, f"{kind}/length={min(len(phrase), 4)}": _SHARED_SCALE}
    return shared | {f"{kind}/{name}": 1.0 for name in names}


def fitted_weights(answers: Sequence[dict[str, Any]]) -> pa.Table:
    """From rows of `ANSWERS`. Each is a case for the type suggested and for the type answered."""
    cases = []
    types = sorted(
        {str(row[name]) for row in answers for name in ("suggested", "answer") if row[name]}
        - {OUTSIDE}
    )
    for row in answers:
        named = [kind for kind in types if kind in (row["suggested"], row["answer"])]
        for kind in named or types:
            features = features_of(tuple(row["phrase"]), kind)
            share = _MARKED_SHARE if kind == row["suggested"] else _UNMARKED_SHARE / len(types)
            cases.append((features, share, kind == row["answer"]))
    if not cases:
        return WEIGHTS.empty_table()
    names = {
        name: n
        for n, name in enumerate(sorted({name for features, _, _ in cases for name in features}))
    }
    matrix = sparse.dok_matrix((len(cases), len(names)))
    for number, (features, _, _) in enumerate(cases):
        for name, value in features.items():
            matrix[number, names[name]] = value
    _, shares, is_right = zip(*cases, strict=True)
    weights = fitted_with_offsets(
        matrix.tocsr(), special.logit(shares), np.array(is_right), _PENALTY
    )
    return pa.table([list(names), weights.round(3)], schema=WEIGHTS)
