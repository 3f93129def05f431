"""Whether a name's share of the documents differs between two periods by more than chance.

A document counts once for a name, so no burst within a page moves the test. If nothing has
changed, each of a name's documents falls into a period in proportion to the period's size. That
binomial gives an exact p-value. It is then corrected for the number of names as by Bonferroni, but
a name adds only the probability that it can really reach such a p-value. Most names are too rare
to reach a small one, so this costs far less power.
"""

import numpy as np

from dat_spark._util.arrays import Floats, Ints

LEVEL = 0.05
"""With nothing changed, at most this share of comparisons reports any name."""

# A name in more documents than this can reach almost any p-value.
_MOST_ENUMERATED = 200
_ROUNDING = 1 + 1e-9


def expected_by_chance(now: Ints, before: Ints, share: float, totals: Ints, names: Ints) -> Floats:
    """For each name, how many of all names would differ as much by chance, on average.

    `share` of all documents are in the period of `now`. `names[i]` are in `totals[i]` documents.
    """
    from scipy.stats import binom

    def p_values(found: Ints, total: Ints) -> Floats:
        tails = binom.cdf(found, total, share), binom.sf(found - 1, total, share)
        return np.asarray(np.minimum(*tails))

    is_rare = totals <= _MOST_ENUMERATED
    owners, found = np.nonzero(np.arange(_MOST_ENUMERATED + 1) <= totals[is_rare, None])
    total, weights = totals[is_rare][owners], names[is_rare][owners]
    possible = p_values(found, total)
    order = np.argsort(possible)
    reached = np.append(0, np.cumsum((weights * binom.pmf(found, total, share))[order]))
    seen = p_values(now, now + before)
    of_rare = reached[np.searchsorted(possible[order], seen * _ROUNDING, "right")]
    return np.asarray(of_rare + np.minimum(2 * seen, 1) * names[~is_rare].sum())
