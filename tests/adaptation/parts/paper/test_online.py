import pytest

import dat_spark
from dat_spark.errors import ConfigError

FLY = [["we", "cloned", "the", "ptuf", "gene", "today"]] * 3 + [["rutabaga", "is", "a", "root"]]
YEAST = [["we", "cloned", "the", "CDC5", "gene", "today"], ["it", "is", "a", "cell"]]


@pytest.fixture(scope="module")
def online():
    return dat_spark.learn([FLY, YEAST], method="paper", top_k="all")


def test_a_new_word_becomes_the_likeliest_of_its_frame(online):
    assert online.translate([["we", "cloned", "the", "PTP-BL", "gene", "today"]]) == FLY[:1]


def test_known_words_and_words_in_new_frames_stay(online):
    sentences = [YEAST[0], ["gene", "PTP-BL", "we", "today"], []]
    assert online.translate(sentences) == sentences


def test_both_candidates_are_explained(online):
    rows = dat_spark.inspect(online, sentence="we cloned the PTP-BL gene today")["candidates"]
    assert sorted(row["source"] for row in rows) == ["CDC5", "ptuf"]


def test_one_source_is_not_enough():
    with pytest.raises(ConfigError, match="two sources"):
        dat_spark.learn(FLY, method="paper")
