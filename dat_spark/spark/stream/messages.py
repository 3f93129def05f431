"""Kafka's messages as sentences. A message is a JSON object or a document of text."""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.pieces import Piece
from dat_spark.corpus.reading.readers import jsonl
from dat_spark.corpus.reading.records import Filtered, Outcome, Record, Rejected, Tally
from dat_spark.spark.stream.ledger import RECORDS, Delivery

# A Schema Registry's serialiser starts a message with a zero byte and the schema's number.
_PREFIX_BYTES = 5
# A producer that sends microseconds for milliseconds dates its messages far beyond this.
_LATEST_NS = 2**63 - 1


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
