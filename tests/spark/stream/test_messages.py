import pyarrow as pa
import pytest

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import Rejected
from dat_spark.errors import ConfigError
from dat_spark.spark.stream.kafka import Topic, outcome_of, rows_of

PREFIX = b"\0\0\0\0\x07"


def test_json_behind_a_schema_registry_prefix_is_read():
    message = b'{"text": "A page."}'
    assert outcome_of(1, PREFIX + message, ReadOptions()) == outcome_of(1, message, ReadOptions())


@pytest.mark.parametrize("body", [b"\x0eA page.", b"\0\n\x07A page."], ids=["avro", "protobuf"])
def test_other_schemas_are_rejected_by_name(body):
    outcome = outcome_of(1, PREFIX + body, ReadOptions(format="text"))
    assert isinstance(outcome, Rejected)
    assert "Schema Registry prefix (schema 7)" in outcome.reason


def test_big_endian_text_is_no_prefix():
    outcome = outcome_of(1, "A page.".encode("utf-16-be"), ReadOptions(encoding="utf-16-be"))
    assert outcome.columns == {"text": "A page."}


def test_taken_offsets_are_passed_over_and_any_timestamp_will_do():
    columns = {"file": ["p"] * 2, "offset": [4, 5], "time_ms": [-1, 17 * 10**14]}
    batch = pa.table(columns | {"value": [b"Old.", b"New."]})
    sentences, own = rows_of({"p": 4}, "", ReadOptions(), iter([batch]))
    assert (sentences["text"].to_pylist(), own["delivery"][0]["size"].as_py()) == (["New."], 5)


def test_sparks_options_are_told_from_the_consumers():
    given = {"failOnDataLoss": "false", "kafka.startingOffsets": "latest", "client.id": "a"}
    topic = Topic.of("kafka://host:1/t", ReadOptions(), 9, given)
    assert topic.source_options == {
        "maxoffsetspertrigger": "9",
        "failondataloss": "false",
        "startingoffsets": "latest",
    }
    assert topic.consumer_properties["client.id"] == "a"
    with pytest.raises(ConfigError, match="startingOffsets says where"):
        Topic.of("kafka://host:1/t", ReadOptions(), 9, {"auto.offset.reset": "latest"})
