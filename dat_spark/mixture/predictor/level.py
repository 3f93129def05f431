"""The score of the uniform mixture on a text, from the evidence on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dat_spark._util.arrays import Floats
from dat_spark.mixture.predictor.evidence import Evidence
from dat_spark.mixture.predictor.trials import Results

_RIDGE = 0.2


@dataclass(frozen=True)
class LevelModel:
    """A ridge regression over documents, in which every trial counts the same."""

    coefficients: Floats
    """The intercept comes first."""

    @classmethod
    def fit(cls, results: Sequence[Results]) -> Self:
        terms = np.vstack([_terms(each.evidence) for each in results])
        scores = np.concatenate([each.scores[:, 0] for each in results])
        weights = np.concatenate([each.shares for each in results]) / len(results)
        centred = terms - weights @ terms
        products = centred.T * weights @ centred
        penalties = np.diag(_RIDGE * products.diagonal() + 1e-9)
        slopes = np.linalg.solve(products + penalties, centred.T * weights @ scores)
        return cls(np.append(weights @ (scores - terms @ slopes), slopes))

    def predict(self, evidence: Evidence) -> Floats:
        return np.asarray(self.coefficients[0] + _terms(evidence) @ self.coefficients[1:])


def _terms(evidence: Evidence) -> Floats:
    """As [text, term]."""
    if evidence.counts is None:
        measures = ("target_tokens_unknown", "cosine_top_50")
        return np.column_stack(
            [evidence.distances(m)[:, evidence.labelled].min(1) for m in measures]
        )
    disputed = evidence.disputed[:, evidence.labelled].mean(axis=1)
    return np.column_stack([*evidence.signals.values(), disputed])
