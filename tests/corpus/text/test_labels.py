import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.corpus.text.labels import (
    Span,
    bio_labels,
    count_labels,
    entity_spans,
    marks_spans,
    unnamed,
)

SCHEMES = [
    "B-ORG I-ORG I-ORG O B-LOC",
    "I-ORG I-ORG I-ORG O I-LOC",
    "B-ORG I-ORG E-ORG O S-LOC",
    "B-ORG I-ORG L-ORG O U-LOC",
    "B-ORG M-ORG E-ORG O S-LOC",
    "B_ORG I_ORG I_ORG 0 B_LOC",
    "ORG-B ORG-I ORG-I O LOC-B",
    "b-ORG i-ORG i-ORG o b-LOC",
    "ORG ORG ORG O LOC",
]


@pytest.mark.parametrize("line", SCHEMES)
def test_every_scheme_marks_the_same_spans(line):
    assert marks_spans(count_labels([line.split()]))
    assert entity_spans(line.split()) == {(0, 3, "ORG"), (4, 5, "LOC")}


@pytest.mark.parametrize("line", ["NN VB -LRB- IN", "N V D N P O , E S L U ^", "0 0 0 1 2"])
def test_plain_tags_and_numbers_mark_no_spans(line):
    assert not marks_spans(count_labels([line.split()]))


def test_numbers_have_no_known_meaning():
    assert unnamed(["LABEL_0", "LABEL_3"]) == ["LABEL_0", "LABEL_3"]
    assert unnamed(["0", "5"]) == ["0", "5"]
    assert unnamed(["0"]) == unnamed(["0", "PER"]) == []


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3), st.sampled_from(["", "A", "I-B"]))))
def test_bio_labels_give_their_spans_back(steps):
    spans, end = set(), 0
    for gap, length, kind in steps:
        spans.add(Span(end + gap, end := end + gap + length, kind))
    assert entity_spans(bio_labels(spans, end + 1)) == spans
