"""A Kafka topic as the input of a stream, on Structured Streaming.

A message is a JSON object or a document of text.
"""

import codecs
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc
from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from dat_spark._util.progress import report
from dat_spark._util.redaction import redacted
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.formats import Piece
from dat_spark.corpus.reading.readers import jsonl
from dat_spark.corpus.reading.records import Filtered, Outcome, Record, Rejected, Tally
from dat_spark.errors import ConfigError, InputError, SetupError
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.stream.ledger import RECORDS, Delivery, Excerpt, with_deliveries
from dat_spark.spark.stream.running import Stream
from dat_spark.spark.versions import has_jvm

SCHEME = "kafka://"

# Options of Spark's source, which it reads in any letter case. All others are the consumer's.
_STARTS = ("startingoffsets", "startingoffsetsbytimestamp", "startingtimestamp")
_SOURCE_OPTIONS = {
    *_STARTS,
    *("startingoffsetsbytimestampstrategy", "failondataloss", "groupidprefix", "minpartitions"),
    *("maxoffsetspertrigger", "minoffsetspertrigger", "maxtriggerdelay"),
    *("kafkaconsumer.polltimeoutms", "fetchoffset.numretries", "fetchoffset.retryintervalms"),
}
_OUR_CHOICE = {"subscribe", "subscribepattern", "assign", "endingoffsets", "auto.offset.reset"}
# What brokers before Kafka 2.8 give for a topic's id.
_NO_ID = "A" * 22
# Spark's name for the first offset that a partition still has.
_EARLIEST = -2

# A Schema Registry's serialiser starts a message with a zero byte and the schema's number.
_PREFIX_BYTES = 5
# A producer that sends microseconds for milliseconds dates its messages far beyond this.
_LATEST_NS = 2**63 - 1


@dataclass(frozen=True)
class _Generation:
    """A topic from its creation to its deletion. One that is made again starts at offset 0.

    Offsets that the ledger has from before `first_batch` are those of an earlier generation.
    """

    number: int = 0
    topic_id: str | None = None
    first_batch: int = 1

    @property
    def suffix(self) -> str:
        """For names that must differ from one generation to the next."""
        return f"~{self.number}" if self.number else ""


class _Description(NamedTuple):
    """`id` changes when the topic is made anew. `ends` has each partition's next offset."""

    id: str | None
    ends: dict[int, int]


@dataclass(frozen=True)
class Topic:
    topic: str
    options: ReadOptions
    consumer_properties: Mapping[str, str]
    source_options: Mapping[str, str]

    @classmethod
    def of(
        cls, uri: str, options: ReadOptions, max_records: int, properties: Mapping[str, str]
    ) -> Self:
        servers, _, topic = uri.removeprefix(SCHEME).partition("/")
        if not servers or not topic or "@" in servers:
            raise ConfigError(f"{uri}: a topic is named as {SCHEME}HOST:PORT/TOPIC")
        if options.format not in (None, "jsonl", "text", "tokens"):
            raise ConfigError("a Kafka message is read as jsonl, text or tokens")
        consumer = {"bootstrap.servers": servers, "isolation.level": "read_committed"}
        source = {"maxoffsetspertrigger": str(max_records)}
        for given, value in properties.items():
            name = given.removeprefix("kafka.")
            if name.lower() in _OUR_CHOICE:
                raise ConfigError(
                    f"kafka: {given} can't be set; --input names the topic, and startingOffsets "
                    "says where to begin"
                )
            if name.lower() in _SOURCE_OPTIONS:
                source[name.lower()] = str(value)
            else:
                consumer[name] = str(value)
        return cls(topic, options, consumer, source)

    @property
    def name(self) -> str:
        # Brokers come and go, so they are no part of it.
        return f"kafka:{self.topic}"

    def feed(self, stream: Stream) -> None:
        while not stream.stop.is_set():
            described = self._describe(stream)
            generation = self._generation(stream, described)
            try:
                return self._run_query(stream, generation, described)
            except Exception as error:
                if stream.stop.is_set() or not self._is_remade(stream, generation):
                    raise _explained(error, self.topic) from None
        return None

    def _describe(self, stream: Stream) -> _Description:
        """Ask Kafka, with the admin client that Spark's connector brings."""
        if not has_jvm(stream.spark):
            raise ConfigError("a stream from Kafka needs a Spark master, and not Spark Connect")
        jvm: Any = stream.spark._jvm
        try:
            client = jvm.org.apache.kafka.clients.admin.AdminClient
            with closing(client.create(dict(self.consumer_properties))) as admin:
                return _described(jvm, admin, self.topic)
        except Py4JJavaError as error:
            cause = redacted(str(error.java_exception.getCause() or error.java_exception))
            if "UnknownTopicOrPartition" in cause:
                raise InputError(f"Kafka has no topic {self.topic!r}") from error
            servers = self.consumer_properties["bootstrap.servers"]
            raise SetupError(f"Kafka at {servers} fails: {cause}") from error

    def _generation(self, stream: Stream, now: _Description) -> _Generation:
        file = stream.tables.state.folder / "topics" / f"{self.topic}.json"
        stored = _Generation(**json.loads(file.read_bytes())) if file.exists() else _Generation()
        if self._differs(stream, stored, now):
            report(f"The topic {self.topic} was made anew, so it is read from its start")
            current = _Generation(stored.number + 1, now.id, stream.ledger.last_batch + 1)
        else:
            current = _Generation(stored.number, now.id, stored.first_batch)
        if current != stored:
            file.write_bytes(json.dumps(asdict(current)).encode())
        return current

    def _is_remade(self, stream: Stream, generation: _Generation) -> bool:
        return self._differs(stream, generation, self._describe(stream))

    def _differs(self, stream: Stream, known: _Generation, now: _Description) -> bool:
        """With no id to go by, a new topic shows only by lacking offsets that were read."""
        if known.topic_id and now.id:
            return known.topic_id != now.id
        taken = self._taken(stream, known)
        return any(last >= now.ends.get(n, 0) for n, last in taken.items())

    def _taken(self, stream: Stream, generation: _Generation) -> dict[int, int]:
        return stream.ledger.last_offsets(f"{self.name}/", generation.first_batch)

    def _messages(self, stream: Stream, generation: _Generation, now: _Description) -> DataFrame:
        """Spark goes by its checkpoint. With none, it starts where the ledger ends."""
        options, taken = dict(self.source_options), self._taken(stream, generation)
        if taken or generation.number:
            # Spark then fails if Kafka has dropped the next message, unless the user allows that.
            starts = {n: taken[n] + 1 if n in taken else _EARLIEST for n in now.ends}
            options = {name: value for name, value in options.items() if name not in _STARTS}
            options["startingoffsets"] = json.dumps({self.topic: starts})
        elif not options.keys() & set(_STARTS):
            options["startingoffsets"] = "earliest"
        options |= {f"kafka.{name}": value for name, value in self.consumer_properties.items()}
        reader = stream.spark.readStream.format("kafka").option("subscribe", self.topic)
        return reader.options(**options).load()

    def _rows(self, stream: Stream, generation: _Generation, batch: DataFrame) -> SparkDataset:
        messages = batch.select(
            sql.concat(sql.lit("kafka:"), "topic", sql.lit("/"), "partition").alias("file"),
            "offset",
            sql.unix_millis("timestamp").alias("time_ms"),
            "value",
        )
        taken = {f"{self.name}/{n}": last for n, last in self._taken(stream, generation).items()}
        step = partial(rows_of, taken, generation.suffix, self.options)
        return SparkDataset.of(messages).then(step, with_deliveries(RECORDS))

    def _run_query(self, stream: Stream, generation: _Generation, now: _Description) -> None:
        in_batch, failures = threading.Lock(), list[Exception]()

        def take(batch: DataFrame, _: int) -> None:
            with in_batch:
                if stream.stop.is_set():  # To return would tell Spark that the batch is done.
                    raise InterruptedError
                try:
                    if self._is_remade(stream, generation):
                        raise InterruptedError  # `feed` then starts a query on the new topic.
                    stream.take(self._rows(stream, generation, batch), Excerpt())
                except Exception as error:
                    failures.append(error)
                    raise

        checkpoint = stream.checkpoint_of(self.name + generation.suffix)
        writer = self._messages(stream, generation, now).writeStream.foreachBatch(take)
        writer = writer.option("checkpointLocation", spark_path(str(checkpoint)))
        every = f"{round(1000 * stream.interval_seconds)} milliseconds"
        trigger: Any = {"availableNow": True} if stream.once else {"processingTime": every}
        query = writer.trigger(**trigger).start()
        try:
            while not stream.stop.is_set() and not query.awaitTermination(1):
                pass
            with in_batch:  # The batch in hand ends before the query is stopped.
                pass
        except Exception as error:
            raise (failures or [error])[0] from None
        finally:
            query.stop()


def _described(jvm: Any, admin: Any, topic: str) -> _Description:
    kafka = jvm.org.apache.kafka
    found = admin.describeTopics([topic]).allTopicNames().get().get(topic)
    partitions = [kafka.common.TopicPartition(topic, n) for n in range(found.partitions().size())]
    latest = dict.fromkeys(partitions, kafka.clients.admin.OffsetSpec.latest())
    answers, id = admin.listOffsets(latest).all().get(), str(found.topicId())
    ends = {n: answers.get(partition).offset() for n, partition in enumerate(partitions)}
    return _Description(None if id == _NO_ID else id, ends)


def _explained(error: Exception, topic: str) -> Exception:
    if "failOnDataLoss" not in str(error):
        return error
    return InputError(
        f"Kafka dropped messages of {topic} before they were read; to go on without them, "
        "set failOnDataLoss to false in the configuration's kafka section"
    )


def rows_of(
    taken: Mapping[str, int], suffix: str, options: ReadOptions, batches: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """Turn one partition's `file`, `offset`, `time_ms` and `value` into rows of `with_deliveries`.

    `taken` is the last offset that the ledger has of each partition. `suffix` ends a delivery's id.
    """
    delivery, tally = None, Tally()
    for batch in batches:
        path = batch["file"][0].as_py()
        batch = batch.filter(pc.field("offset") > taken.get(path, -1))
        if not batch.num_rows:
            continue
        offsets = batch["offset"].to_pylist()
        time = min(1_000_000 * max(pc.max(batch["time_ms"]).as_py() or 0, 0), _LATEST_NS)
        delivery = delivery or Delivery(File(path), f"{path}@{offsets[0]}{suffix}")
        file = File(path, offsets[-1], max(delivery.file.modified_ns, time))
        delivery = replace(delivery, file=file)
        piece = _Messages(file, "jsonl", offsets=offsets, values=batch["value"].to_pylist())
        yield from map(delivery.marked, piece.batches(RECORDS, options, tally))
    if delivery is not None:
        yield delivery.row(tally, RECORDS)


@dataclass(frozen=True)
class _Messages(Piece):
    """A record's place is its offset."""

    offsets: Sequence[int] = ()
    values: Sequence[bytes | None] = ()

    def outcomes(self, options: ReadOptions) -> Iterator[Outcome]:
        for offset, value in zip(self.offsets, self.values, strict=True):
            yield outcome_of(offset, value or b"", options)


def outcome_of(offset: int, value: bytes, options: ReadOptions) -> Outcome:
    if len(value) > options.max_document_bytes:
        return Rejected.too_large(offset, options.max_document_bytes)
    is_wide = codecs.lookup(options.encoding).name.startswith(("utf-16", "utf-32"))
    if value.startswith(b"\0") and len(value) > _PREFIX_BYTES and not is_wide:
        return _outcome_behind_prefix(offset, value, options)
    try:
        text = value.decode(options.encoding).removeprefix("\ufeff")
    except UnicodeError:
        return Rejected(offset, f"not {options.encoding} text")
    if "\0" in text:
        return Rejected(offset, f"not {options.encoding} text")
    if not text.strip():
        return Filtered(offset)
    if options.format == "jsonl" or (options.format is None and text.lstrip().startswith("{")):
        return jsonl.outcome(offset, text, options)
    return Record(
        offset, {"tokens": text.split()} if options.format == "tokens" else {"text": text}
    )


def _outcome_behind_prefix(offset: int, value: bytes, options: ReadOptions) -> Outcome:
    """JSON can be read without its schema. Avro and Protobuf can't."""
    schema_id, body = int.from_bytes(value[1:_PREFIX_BYTES]), value[_PREFIX_BYTES:]
    if body.startswith(b"{") and body.rstrip().endswith(b"}"):
        return outcome_of(offset, body, replace(options, format="jsonl"))
    return Rejected(
        offset,
        f"it has a Schema Registry prefix (schema {schema_id}) and is not a JSON object; "
        "Avro and Protobuf are not read",
    )
