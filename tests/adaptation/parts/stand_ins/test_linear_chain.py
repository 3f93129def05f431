from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.adaptation.parts.stand_ins import linear_chain

TYPES = 2
MIN_PROBABILITY = 0.05
STEPS = np.array([0])


def spans_of(states):
    """The spans of a sequence of states, or None if it is not well formed."""
    spans, start, kind = [], None, None
    for place, state in enumerate(states):
        position, own = divmod(state - 1, TYPES) if state else (None, None)
        if (start is not None) != (position in (2, 3)) or (start is not None and own != kind):
            return None
        if position in (0, 1):
            start, kind = place, own
        if position in (0, 3):
            spans.append((start, place + 1, kind))
            start = None
    return None if start is not None else spans


@given(st.integers(1, 4), st.integers(0, 1000))
def test_probabilities_equal_those_of_exhaustive_search(length, seed):
    random = np.random.default_rng(seed)
    factors = np.exp(2 * random.normal(size=(length + 1, 1, 1 + 4 * TYPES))).astype(np.float32)
    is_open = random.random(length) < 0.85
    exact, total = {}, 0.0
    for states in product(*(range(1 + 4 * TYPES if free else 1) for free in is_open)):
        if (spans := spans_of(states)) is not None:
            weight = np.prod(factors[np.arange(length), 0, states], dtype=np.float64)
            total += weight
            for span in spans:
                exact[span] = exact.get(span, 0) + weight
    expected = {}
    for span in sorted(exact, key=exact.get, reverse=True):
        is_free = all(span[1] <= other[0] or span[0] >= other[1] for other in expected)
        if is_free and exact[span] / total > MIN_PROBABILITY:
            expected[span] = exact[span] / total

    text = linear_chain.Text(np.arange(length, dtype=np.int32), np.array([0, length]), is_open)
    spans, probabilities = linear_chain.likely_spans(text, factors, STEPS, TYPES, MIN_PROBABILITY)
    assert set(map(tuple, spans.tolist())) == set(expected)
    np.testing.assert_allclose(probabilities, [expected[tuple(span)] for span in spans], rtol=1e-4)
