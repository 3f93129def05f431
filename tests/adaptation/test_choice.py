import pytest

import dat_spark
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.crf import Crf
from tests.english import PEOPLE, capitals, english, mixed

SOURCE, TARGET = english(400), mixed(90)


class KnownPeople(Adapter):
    """A pretrained model that finds only the names it knows."""

    is_pretrained = True

    def load(self):
        return None

    def __call__(self, sentences):
        return [["B-PER" if word in PEOPLE else "O" for word in words] for words in sentences]


def chosen(source, tagger, **settings):
    return dat_spark.learn(source, TARGET, tagger=tagger, **settings).settings.method


@pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")
def test_the_method_suits_the_frozen_model():
    text = SOURCE.select(["tokens"])
    assert chosen(SOURCE, None) == chosen(SOURCE, Crf.train(SOURCE, quick=True)) == "pooled"
    assert chosen(text, capitals) == chosen(None, None) == "repair"
    assert chosen(text, KnownPeople("people")) == "repair+pooled"
    assert chosen(text, capitals, min_confidence=0.7) == "pooled"


def test_a_method_that_needs_a_source_says_so():
    with pytest.raises(ConfigError, match="pooled needs `source`"):
        chosen(None, capitals, method="pooled")
