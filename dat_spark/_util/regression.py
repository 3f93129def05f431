"""Logistic regressions over sparse features. Their libraries are slow to import, so that waits."""

import warnings
from typing import Any

import numpy as np

from dat_spark._util.arrays import Bools, Floats


def fitted_to_shares(
    matrix: Any, shares: Floats, importance: Floats, penalty: float, iterations: int
) -> Floats:
    """A column of weights for each class. `shares` has each row's probability of each class."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((matrix.shape[1], shares.shape[1]))
    if not all(matrix.shape):
        return weights
    # A row is shown once for each of its classes. A class that no row has is shown with no weight.
    rows, classes = np.nonzero(shares > 0)
    missing = np.setdiff1d(np.arange(shares.shape[1]), classes)
    counts = np.append(importance[rows] * shares[rows, classes], np.zeros(len(missing)))
    model = LogisticRegression(C=1 / penalty, fit_intercept=False, max_iter=iterations, tol=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(matrix[np.append(rows, 0 * missing)], np.append(classes, missing), counts)
    # Of two classes, only the second gets weights.
    weights[:, -len(model.coef_) :] = model.coef_.T
    return weights


def fitted_with_offsets(matrix: Any, offsets: Floats, is_right: Bools, penalty: float) -> Floats:
    """The weights that correct given log odds. scikit-learn takes no such offsets."""
    from scipy import optimize, special

    transposed = matrix.T.tocsr()

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = offsets + matrix @ weights
        value = (np.logaddexp(0, odds) - is_right * odds).sum() + penalty / 2 * weights @ weights
        return value, transposed @ (special.expit(odds) - is_right) + penalty * weights

    start = np.zeros(matrix.shape[1])
    return np.asarray(optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x)
