import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.adaptation.forms import LENGTH, LOWER, OUTLINE, SKELETON, forms_of


@pytest.mark.parametrize(
    ("column", "word", "same", "other"),
    [
        (LOWER, "ÉCOLE", "école", "ecole"),
        (SKELETON, "IL-10", "il4", "IK-10"),
        (SKELETON, "sooo", "só", "sa"),
        (OUTLINE, "Москва", "Paris", "PARIS"),
        (OUTLINE, "東京", "大阪市", "ab"),
    ],
)
def test_words_share_a_key_only_with_their_like(column, word, same, other):
    keys = forms_of(pa.array([word, same, other]))[:, column]
    assert keys[0] == keys[1] != keys[2]


@given(st.lists(st.text(max_size=12), min_size=1))
def test_a_word_has_the_same_form_in_any_array(words):
    array = pa.array(words)
    forms = forms_of(array)
    assert forms[:, LENGTH].tolist() == list(map(len, words))
    assert (forms_of(array[-1:]) == forms[-1]).all()
