from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.corpus.text.labels import Span, entity_spans
from dat_spark.frozen.marginals import LabelSet

BIO = ["O", "B-X", "I-X", "B-Y", "I-Y"]


def summed_over_all_sequences(probabilities):
    totals, whole = Counter(), 0
    for numbers in product(range(len(BIO)), repeat=len(probabilities)):
        labels = [BIO[number] for number in numbers]
        faults = sum(b[0] == "I" and a[1:] != b[1:] for a, b in pairwise(["O", *labels]))
        weight = 0.05**faults * probabilities[range(len(numbers)), numbers].prod()
        whole += weight
        totals.update(dict.fromkeys(entity_spans(labels), weight))
    return {span: total / whole for span, total in totals.items() if total >= 0.01 * whole}


@given(st.lists(st.integers(0, 4), min_size=1, max_size=3), st.integers(0, 1000))
def test_marginals_equal_the_sum_over_all_sequences(lengths, seed):
    rows = np.random.default_rng(seed).dirichlet([0.4] * len(BIO), sum(lengths))
    parts = np.split(rows, np.cumsum(lengths)[:-1])
    for answer, part in zip(LabelSet(BIO).answers(rows, lengths), parts, strict=True):
        assert answer.probabilities == pytest.approx(summed_over_all_sequences(part))


@pytest.mark.parametrize(
    ("names", "labels", "spans"),
    [
        (["O", "B-X", "E-X", "S-X"], ["B-X", "E-X", "S-X"], [(0, 2, "X"), (2, 3, "X")]),
        (["O", "PER"], ["PER", "PER", "O"], [(0, 2, "PER")]),
        (["NN", "VB"], ["NN", "NN"], [(0, 1, "NN"), (1, 2, "NN")]),
    ],
)
def test_other_schemes(names, labels, spans):
    rows = np.eye(len(names))[[names.index(label) for label in labels]]
    [answer] = LabelSet(names).answers(rows, [len(labels)])
    assert answer.labels == labels
    assert answer.probabilities == pytest.approx({Span(*span): 1 for span in spans})
