from types import SimpleNamespace

import pytest

import dat_spark
from dat_spark.adaptation.learning import pooled_over
from dat_spark.errors import ConfigError
from dat_spark.frozen.specs import as_tagger
from dat_spark.workflows.runtime.corpora import as_dataset
from dat_spark.workflows.stream.job import _one_number
from dat_spark.workflows.stream.model import StreamModel
from tests.stored import tables_of

MONDAY, TUESDAY = [["we", "met", "Ada", "."]] * 3, [["we", "saw", "Ada", "and", "Bob"]] * 2


def capitals(rows):
    return [["B-PER" if word.istitle() else "O" for word in row] for row in rows]


@pytest.mark.parametrize("store", ["local", "memory"], indirect=True)
def test_a_batch_that_is_done_again_is_pooled_once(store):
    model = dat_spark.learn(MONDAY, MONDAY, tagger=capitals, method="repair", min_documents=1)
    ledger = SimpleNamespace(numbers_of=lambda ids: {id: 1 for id in ids if id == "monday"})
    tables = SimpleNamespace(ledger=ledger, state=SimpleNamespace(folder=store))

    def pooled(batch_id, sentences):
        restarted = StreamModel(model, None, as_tagger(capitals), True, True)
        restarted.prepare(batch_id, as_dataset(sentences), tables)
        return restarted.model

    monday = pooled("monday", MONDAY)
    cut_off, again = pooled("cut off", TUESDAY), pooled("again", TUESDAY)
    expected = pooled_over(monday, as_dataset(TUESDAY), as_tagger(capitals))
    pools = [tables_of(each)["pool"] for each in (model, monday, cut_off, again, expected)]
    assert pools[0] != pools[1] != pools[2] == pools[3] == pools[4]
    assert [entry.location.name.partition("-")[2] for entry in (store / "models").children()] == [
        "again",
        "monday",
    ]


@pytest.mark.parametrize("asked", [{"redact": []}, {"replacement": "mask"}, {"key": "secret"}])
def test_a_stream_that_was_meant_to_redact_does_not_keep_the_names(asked, unchanged, tmp_path):
    with pytest.raises(ConfigError, match="to hide"):
        dat_spark.stream(unchanged, tmp_path / "absent", tmp_path / "out", tagger=capitals, **asked)


def test_a_stream_redacts_at_the_very_threshold_that_is_given():
    for given, expected in ((None, None), (0.005, 0.005), (["0.005"], 0.005)):
        assert _one_number(given) == expected
    with pytest.raises(ConfigError, match="one number"):
        _one_number(["PER=0.2"])
