"""A Kafka topic as the input of a stream, on Structured Streaming."""

import json
import threading
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Self

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from dat_spark._util.progress import report
from dat_spark.corpus.options import ReadOptions
from dat_spark.errors import ConfigError, DatSparkWarning, InputError
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.stream.brokers import Description, describe
from dat_spark.spark.stream.ledger import RECORDS, Excerpt, with_deliveries
from dat_spark.spark.stream.messages import rows_of
from dat_spark.spark.stream.running import Stream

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


class _RemadeError(Exception):
    """The topic was deleted and made again while the query ran."""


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

    def _describe(self, stream: Stream) -> Description:
        return describe(stream.spark, self.topic, self.consumer_properties)

    def _generation(self, stream: Stream, now: Description) -> _Generation:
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

    def _differs(self, stream: Stream, known: _Generation, now: Description) -> bool:
        """With no id to go by, a new topic shows only by lacking offsets that were read."""
        if known.topic_id and now.id:
            return known.topic_id != now.id
        taken = self._taken(stream, known)
        return any(last >= now.offsets.get(n, range(0)).stop for n, last in taken.items())

    def _taken(self, stream: Stream, generation: _Generation) -> dict[int, int]:
        """The last offset that the ledger has of each partition."""
        known = stream.ledger.of_prefix(prefix := f"{self.name}/")
        return {
            int(path.removeprefix(prefix)): delivery.file.size
            for path, delivery in known.latest.items()
            if known.latest_batch[path] >= generation.first_batch
        }

    def _messages(self, stream: Stream, generation: _Generation, now: Description) -> DataFrame:
        """Spark goes by its checkpoint. With none, it starts where the ledger ends."""
        options, taken = dict(self.source_options), self._taken(stream, generation)
        if taken or generation.number:
            starts = {n: max(taken.get(n, -1) + 1, held.start) for n, held in now.offsets.items()}
            options = {name: value for name, value in options.items() if name not in _STARTS}
            options["startingoffsets"] = json.dumps({self.topic: starts})
            if dropped := sum(starts.get(n, last + 1) - last - 1 for n, last in taken.items()):
                message = f"Kafka has dropped up to {dropped:,} unread messages of {self.topic}"
                warnings.warn(message, DatSparkWarning, stacklevel=2)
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

    def _run_query(self, stream: Stream, generation: _Generation, now: Description) -> None:
        in_batch, failures = threading.Lock(), list[Exception]()

        def take(batch: DataFrame, _: int) -> None:
            with in_batch:
                if stream.stop.is_set():  # To return would tell Spark that the batch is done.
                    raise InterruptedError
                try:
                    if self._is_remade(stream, generation):
                        raise _RemadeError
                    stream.take(self._rows(stream, generation, batch), Excerpt())
                except Exception as error:
                    failures.append(error)
                    raise

        checkpoint = stream.checkpoint_of(self.name + generation.suffix)
        writer = self._messages(stream, generation, now).writeStream.foreachBatch(take)
        writer = writer.option("checkpointLocation", spark_path(str(checkpoint)))
        if stream.once:
            writer = writer.trigger(availableNow=True)
        else:
            every = f"{round(1000 * stream.interval_seconds)} milliseconds"
            writer = writer.trigger(processingTime=every)
        query = writer.start()
        try:
            while not stream.stop.is_set() and not query.awaitTermination(1):
                pass
            with in_batch:  # The batch in hand ends before the query is stopped.
                pass
        except Exception as error:
            raise (failures or [error])[0] from None
        finally:
            query.stop()


def _explained(error: Exception, topic: str) -> Exception:
    if "failOnDataLoss" not in str(error):
        return error
    return InputError(
        f"Kafka dropped messages of {topic} before they were read; to go on without them, "
        "set failOnDataLoss to false in the configuration's kafka section, or delete the checkpoint"
    )
