from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.divergence.profile import WORD, Instruments, count, merge
from dat_spark.errors import ConfigError
from dat_spark.lm.model import train_language_model
from tests.divergence.corpora import as_dict, corpus

SENTENCES = st.lists(st.lists(st.sampled_from(["a", "b", "É", ",", "<s>", ""]), max_size=5))
INSTRUMENTS = Instruments({"lm": train_language_model(corpus(["a b ,", "b a"]))})


@given(SENTENCES, SENTENCES, st.integers(1, 4))
def test_merged_profiles_equal_the_profile_of_the_whole(first, second, batch_rows):
    def counted(sentences, batch_rows):
        sizes = [str(len(sentence) % 2) for sentence in sentences] or None
        rows = corpus(sentences, batch_rows, size=sizes) if sentences else corpus([])
        return count(rows, "size" if sentences else None, lambda: INSTRUMENTS)

    merged = as_dict(merge(counted(second, batch_rows), counted(first, 1)))
    assert merged == as_dict(merge(counted(first + second, 1000)))
    words = Counter()
    for (_, _, kind, word), times in merged.items():
        words[word] += times if kind == WORD else 0
    assert +words == Counter(word for sentence in first + second for word in sentence)


@pytest.mark.parametrize(
    ("group_by", "expected"),
    [
        ("host", {"example.org", "[::1]", "(none)"}),
        ("day", {"2024-05-01", "2024-05-02", "(none)"}),
        ("document", {"a", "b", "(none)"}),
        ("rank", {"1", "2", "(none)"}),
    ],
)
def test_groups(group_by, expected):
    rows = corpus(
        ["x", "y", "z"],
        url=["https://me@Example.ORG:8080/a?b", "http://[::1]/", "no address"],
        date=["2024-05-01T10:00:00Z", "2024-05-02", None],
        document_id=["a", "b", ""],
        rank=[1, 2, None],
    )
    assert {group for _, group, _, _ in as_dict(count(rows, group_by))} == expected


def test_an_unknown_grouping_names_the_choices():
    with pytest.raises(ConfigError, match="can be grouped by: url, host"):
        count(corpus(["x"], url=["http://a/"]), "day")
