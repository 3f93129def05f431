from types import SimpleNamespace

import pytest

import dat_spark
from dat_spark.errors import ConfigError
from dat_spark.frozen.specs import as_tagger
from dat_spark.workflows.runtime.corpora import as_dataset
from dat_spark.workflows.stream import _redaction
from dat_spark.workflows.streaming.model import StreamModel

MONDAY, TUESDAY = [["we", "met", "Ada", "."]] * 3, [["we", "saw", "Ada", "and", "Bob"]] * 2


def capitals(rows):
    return [["B-PER" if word.istitle() else "O" for word in row] for row in rows]


@pytest.mark.parametrize("store", ["local", "memory"], indirect=True)
def test_a_batch_that_is_done_again_is_pooled_once(store):
    model = dat_spark.learn(MONDAY, MONDAY, tagger=capitals, method="repair")
    ledger = SimpleNamespace(numbers_of=lambda ids: {id: 1 for id in ids if id == "monday"})

    def pooled(batch_id, sentences):
        restarted = StreamModel(model, None, as_tagger(capitals), True, store)
        restarted.prepare(batch_id, as_dataset(sentences), ledger)
        return restarted.model

    monday = pooled("monday", MONDAY)
    cut_off, again = pooled("cut off", TUESDAY), pooled("again", TUESDAY)
    expected = monday.pooled_over(as_dataset(TUESDAY), capitals)
    assert cut_off.tables["pool"] == again.tables["pool"] == expected.tables["pool"]
    assert model.tables["pool"] != monday.tables["pool"] != again.tables["pool"]
    assert [entry.location.name.partition("-")[2] for entry in store.children()] == [
        "again",
        "monday",
    ]


@pytest.mark.parametrize("asked", [{"redact": []}, {"replacement": "mask"}, {"key": "secret"}])
def test_a_stream_that_was_meant_to_redact_does_not_keep_the_names(asked, unchanged, tmp_path):
    with pytest.raises(ConfigError, match="to hide"):
        dat_spark.stream(unchanged, tmp_path / "absent", tmp_path / "out", tagger=capitals, **asked)


def test_a_stream_redacts_at_the_very_threshold_that_is_given(unchanged):
    for given, expected in ((None, None), (0.005, 0.005), (["0.005"], 0.005)):
        redaction = _redaction("PER", "type", None, given)(unchanged, as_tagger(capitals))
        assert redaction.threshold == expected
    with pytest.raises(ConfigError, match="one number"):
        _redaction("PER", "type", None, ["PER=0.2"])
