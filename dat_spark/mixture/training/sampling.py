"""The mixtures that are scored.

They are drawn as in "Automatic Domain Adaptation for Parsing" by McClosky, Charniak and Johnson.
"""

import numpy as np

from dat_spark._util.arrays import Bools, Floats

SIZE_RATE = 0.4
"""The rate of the exponential distribution of a mixture's number of sources."""


def sample_mixtures(sources: int, count: int, seed: int = 0) -> Floats:
    """Weights as [mixture, source]: a size, then weights from the simplex, then the sources.

    Each source has only one mixture by itself, so sizes start at 2.
    """
    if sources < 2:
        return np.empty((0, sources))
    random = np.random.default_rng(seed)
    sizes = np.arange(2, sources + 1)
    density = np.exp(-SIZE_RATE * sizes)
    mixtures = np.zeros((count, sources))
    drawn = random.choice(sizes, count, p=density / density.sum())
    for mixture, size in zip(mixtures, drawn, strict=True):
        mixture[random.choice(sources, size, replace=False)] = random.dirichlet(np.ones(size))
    return mixtures


def uniform(used: Bools) -> Floats:
    return np.asarray(used / used.sum())


def mixtures_to_score(self_trained: Bools, count: int, seed: int = 0) -> Floats:
    """Each source alone, equal weights without and with the self-trained ones, and a sample."""
    sources = len(self_trained)
    equal = [uniform(used) for used in (~self_trained, np.ones(sources, bool)) if used.any()]
    return distinct(np.vstack([np.eye(sources), *equal, sample_mixtures(sources, count, seed)]))


def distinct(mixtures: Floats) -> Floats:
    """Each mixture once, in order."""
    return mixtures[np.sort(np.unique(mixtures, axis=0, return_index=True)[1])]
