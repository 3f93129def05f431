"""Random mixtures, drawn as McClosky, Charniak and Johnson draw theirs."""

import numpy as np

from dat_spark.arrays import Floats

SIZE_RATE = 0.4
"""The rate of the exponential distribution of a mixture's number of sources."""


def sample_mixtures(sources: int, count: int, seed: int = 0) -> Floats:
    """Weights as [mixture, source]: a size, then weights from the simplex, then the sources.

    There is only one mixture of a single source, so sizes start at 2; see `single_sources`.
    """
    if sources < 2:
        return np.empty((0, sources))
    random = np.random.default_rng(seed)
    sizes = np.arange(2, sources + 1)
    density = np.exp(-SIZE_RATE * sizes)
    mixtures = np.zeros((count, sources))
    for mixture, size in zip(
        mixtures, random.choice(sizes, count, p=density / density.sum()), strict=True
    ):
        mixture[random.choice(sources, size, replace=False)] = random.dirichlet(np.ones(size))
    return mixtures
