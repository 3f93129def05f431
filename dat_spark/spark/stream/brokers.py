"""Ask Kafka about a topic, with the admin client that Spark's connector brings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from dat_spark._util.redaction import redacted
from dat_spark.errors import ConfigError, InputError, SetupError
from dat_spark.spark.versions import has_jvm

# What brokers before Kafka 2.8 give.
_NO_ID = "A" * 22


@dataclass(frozen=True)
class Description:
    """`id` changes when the topic is made anew. `offsets` are those that each partition holds."""

    id: str | None
    offsets: dict[int, range]


def describe(spark: SparkSession, topic: str, properties: Mapping[str, str]) -> Description:
    if not has_jvm(spark):
        raise ConfigError("a stream from Kafka needs a Spark master, and can't use Spark Connect")
    jvm: Any = spark._jvm
    kafka, settings = jvm.org.apache.kafka, jvm.java.util.HashMap()
    settings.putAll(dict(properties))
    try:
        admin = kafka.clients.admin.AdminClient.create(settings)
        try:
            return _described(jvm, admin, topic)
        finally:
            admin.close()
    except Py4JJavaError as error:
        cause = redacted(str(error.java_exception.getCause() or error.java_exception))
        if "UnknownTopicOrPartition" in cause:
            raise InputError(f"Kafka has no topic {topic!r}") from error
        raise SetupError(f"Kafka at {properties['bootstrap.servers']} fails: {cause}") from error


def _described(jvm: Any, admin: Any, topic: str) -> Description:
    kafka = jvm.org.apache.kafka
    found = admin.describeTopics([topic]).allTopicNames().get().get(topic)
    partitions = [kafka.common.TopicPartition(topic, n) for n in range(found.partitions().size())]

    def offsets(which: Any) -> list[int]:
        asked = jvm.java.util.HashMap()
        for partition in partitions:
            asked.put(partition, which)
        answers = admin.listOffsets(asked).all().get()
        return [answers.get(partition).offset() for partition in partitions]

    spec, id = kafka.clients.admin.OffsetSpec, str(found.topicId())
    held = map(range, offsets(spec.earliest()), offsets(spec.latest()))
    return Description(None if id == _NO_ID else id, dict(enumerate(held)))
