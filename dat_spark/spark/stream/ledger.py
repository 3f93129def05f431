"""The record of what a stream has taken in: the rows of its table `files`."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dat_spark.corpus import schema
from dat_spark.corpus.reading import audit
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.records import Tally

DELIVERY = [
    # A file's SHA-256. It names the delivery in all three tables.
    pa.field("delivery_id", pa.string()),
    pa.field("status", pa.string()),
    # An earlier delivery whose rows this one replaces: a shorter version, or a failed try.
    pa.field("replaces", pa.string()),
    # For Kafka, the last offset and the latest timestamp.
    pa.field("size", pa.int64()),
    pa.field("modified_ns", pa.int64()),
]
DELIVERIES = schema.extended(audit.AUDIT, DELIVERY)

READ, DUPLICATE = "read", "duplicate"
# Nothing of such a file is taken, and it is tried again. The second is the store's fault.
UNREADABLE, UNAVAILABLE = FAILED = "unreadable", "unavailable"

# Files differ and the table lasts, so its columns are fixed. Any others go into `other_fields`.
RECORDS = pa.schema(
    schema.SENTENCE + schema.LABELS + schema.OFFSETS + schema.CRAWL + schema.OTHER_FIELDS
)
LEDGER_COLUMNS = ["batch", "batch_id", "file", *(field.name for field in DELIVERY)]


def with_deliveries(records: pa.Schema) -> pa.Schema:
    """What a pass over the input gives: a row has either a sentence or a `delivery`."""
    marks = [pa.field("file", pa.string()), DELIVERY[0]]
    return pa.schema([*records, *marks, pa.field("delivery", pa.struct(DELIVERIES))])


@dataclass(frozen=True)
class Delivery:
    file: File
    id: str
    status: str = READ
    replaces: str | None = None

    def marked(self, sentences: pa.Table) -> pa.Table:
        """Its sentences, as rows of `with_deliveries`."""
        file, id = (pa.repeat(value, len(sentences)) for value in (self.file.path, self.id))
        rows = schema.with_columns(sentences, file=file, delivery_id=id)
        return schema.conformed(rows, with_deliveries(sentences.schema))

    def row(self, tally: Tally, records: pa.Schema) -> pa.Table:
        """Its own row of `with_deliveries`."""
        values = self.id, self.status, self.replaces, self.file.size, self.file.modified_ns
        columns = {field.name: [value] for field, value in zip(DELIVERY, values, strict=True)}
        row = pa.table(audit.audit_row(self.file.path, tally).to_pydict() | columns, DELIVERIES)
        nested = pa.table({"delivery": row.to_struct_array()})
        return schema.conformed(nested, with_deliveries(records))


@dataclass
class Ledger:
    last_batch: int = 0
    # Each batch's number, by its id.
    batches: dict[str, int] = field(default_factory=dict)
    # The ids of the deliveries that were read, and of the failed ones that none has replaced.
    read: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    # The last delivery under each name that did not fail, and the number of its batch.
    latest: dict[str, Delivery] = field(default_factory=dict)
    latest_batch: dict[str, int] = field(default_factory=dict)

    def add(self, rows: list[dict[str, Any]]) -> None:
        """Rows with the `LEDGER_COLUMNS`."""
        for row in sorted(rows, key=lambda row: (row["batch"], row["size"])):
            self.last_batch = max(self.last_batch, row["batch"])
            self.batches[row["batch_id"]] = row["batch"]
            self.failed.discard(row["replaces"])
            if row["status"] in FAILED:
                self.failed.add(row["delivery_id"])
                continue
            if row["status"] == READ:
                self.read.add(row["delivery_id"])
            file = File(row["file"], row["size"], row["modified_ns"])
            self.latest[file.path] = Delivery(file, row["delivery_id"], row["status"])
            self.latest_batch[file.path] = row["batch"]
