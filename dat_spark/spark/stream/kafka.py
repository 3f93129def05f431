"""A Kafka topic as the input of a stream. A message is a JSON object or a document of text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from dat_spark.corpus.files import File
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.pieces import Piece
from dat_spark.corpus.readers import jsonl
from dat_spark.corpus.records import Filtered, Outcome, Record, Rejected, Tally
from dat_spark.errors import ConfigError
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.ledger import RECORDS, SENTENCES_OR_DELIVERIES, Delivery, Ledger

SCHEME = "kafka://"


@dataclass(frozen=True)
class Topic:
    servers: str
    topic: str
    options: ReadOptions
    max_records: int
    # Of the Kafka consumer, such as `security.protocol`.
    properties: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, uri: str, options: ReadOptions, max_records: int, properties: Mapping[str, str]
    ) -> Self:
        servers, _, topic = uri.removeprefix(SCHEME).partition("/")
        if not servers or not topic or "@" in servers:
            raise ConfigError(f"{uri}: a topic is named as {SCHEME}HOST:PORT/TOPIC")
        if options.format not in (None, "jsonl", "text", "tokens"):
            raise ConfigError("a Kafka message is read as jsonl, text or tokens")
        return cls(servers, topic, options, max_records, properties)

    @property
    def name(self) -> str:
        # Brokers come and go, so they are no part of it.
        return f"kafka:{self.topic}"

    def stream(self, spark: SparkSession, ledger: Ledger) -> DataFrame:
        options = {
            "kafka.bootstrap.servers": self.servers,
            "kafka.isolation.level": "read_committed",
            "subscribe": self.topic,
            "startingOffsets": "earliest",
            "maxOffsetsPerTrigger": str(self.max_records),
        } | {f"kafka.{name.removeprefix('kafka.')}": v for name, v in self.properties.items()}
        return spark.readStream.format("kafka").options(**options).load()

    def read(self, spark: SparkSession, batch: DataFrame, ledger: Ledger) -> SparkDataset:
        messages = batch.select(
            sql.concat(sql.lit("kafka:"), "topic", sql.lit("/"), "partition").alias("file"),
            "offset",
            (sql.unix_micros("timestamp") * 1000).alias("time"),
            "value",
        )
        taken = {path: d.file for path, d in ledger.latest.items() if path.startswith("kafka:")}
        rows = SparkDataset.of(messages)
        return rows.then(partial(_rows, taken, self.options), SENTENCES_OR_DELIVERIES)


def _rows(
    taken: Mapping[str, File], options: ReadOptions, batches: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """A task has one partition's messages, in order."""
    delivery, tally = None, Tally()
    for batch in batches:
        path = batch["file"][0].as_py()
        last = taken.get(path, File(path, -1, -1))
        # A later time with an earlier offset means that the topic was made anew.
        batch = batch.filter(
            (pc.field("offset") > last.size) | (pc.field("time") > last.modified_ns)
        )
        if not batch.num_rows:
            continue
        offsets, times = batch["offset"].to_pylist(), batch["time"].to_pylist()
        delivery = delivery or Delivery(last, f"{path}@{offsets[0]}")
        file = File(path, offsets[-1], max(delivery.file.modified_ns, *times))
        delivery = replace(delivery, file=file)
        piece = _Messages(file, "jsonl", offsets=offsets, values=batch["value"].to_pylist())
        yield from map(delivery.marked, piece.batches(RECORDS, options, tally))
    if delivery is not None:
        yield delivery.row(tally)


@dataclass(frozen=True)
class _Messages(Piece):
    """A record's place is its offset."""

    offsets: Sequence[int] = ()
    values: Sequence[bytes | None] = ()

    def outcomes(self, options: ReadOptions) -> Iterator[Outcome]:
        for offset, value in zip(self.offsets, self.values, strict=True):
            yield _outcome(offset, value or b"", options)


def _outcome(offset: int, value: bytes, options: ReadOptions) -> Outcome:
    if len(value) > options.max_document_bytes:
        return Rejected.too_large(offset, options.max_document_bytes)
    try:
        text = value.decode(options.encoding).removeprefix("\ufeff")
    except UnicodeError:
        return Rejected(offset, f"not {options.encoding} text")
    if not text.strip():
        return Filtered(offset)
    if options.format == "jsonl" or (options.format is None and text.lstrip().startswith("{")):
        return jsonl.outcome(offset, text, options)
    return Record(
        offset, {"tokens": text.split()} if options.format == "tokens" else {"text": text}
    )
