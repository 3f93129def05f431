"""The record of what a stream has taken in: the rows of its table `files`."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dat_spark.corpus import audit, schema
from dat_spark.corpus.files import File
from dat_spark.corpus.records import Tally

# A delivery is one version of a file, or one batch's messages from a Kafka partition.
DELIVERY = [
    # A file's SHA-256. It names the delivery in all three tables.
    pa.field("delivery_id", pa.string()),
    pa.field("status", pa.string()),
    # The delivery that this one is a longer version of, and whose rows it replaces.
    pa.field("replaces", pa.string()),
    # For Kafka, the last offset and the latest timestamp.
    pa.field("size", pa.int64()),
    pa.field("modified_ns", pa.int64()),
]
DELIVERIES = schema.extended(audit.AUDIT, DELIVERY)
READ, DUPLICATE, UNREADABLE = "read", "duplicate", "unreadable"

# Files differ and the table lasts, so its columns are fixed. Any others go into `other_fields`.
RECORDS = pa.schema(
    schema.SENTENCE + schema.LABELS + schema.OFFSETS + schema.CRAWL + schema.OTHER_FIELDS
)
SENTENCES = schema.extended(RECORDS, [pa.field("file", pa.string()), DELIVERY[0]])
# A pass over the input gives both: a row has either a sentence or a `delivery`.
SENTENCES_OR_DELIVERIES = SENTENCES.append(pa.field("delivery", pa.struct(DELIVERIES)))


@dataclass(frozen=True)
class Delivery:
    file: File
    id: str
    status: str = READ
    replaces: str | None = None

    def marked(self, sentences: pa.Table) -> pa.Table:
        file, id = (pa.repeat(value, len(sentences)) for value in (self.file.path, self.id))
        rows = schema.with_columns(sentences, file=file, delivery_id=id)
        return schema.conformed(rows, SENTENCES_OR_DELIVERIES)

    def row(self, tally: Tally) -> pa.Table:
        values = self.id, self.status, self.replaces, self.file.size, self.file.modified_ns
        own = {field.name: [value] for field, value in zip(DELIVERY, values, strict=True)}
        row = pa.table(audit.audit_row(self.file.path, tally).to_pydict() | own, DELIVERIES)
        return schema.conformed(
            pa.table({"delivery": row.to_struct_array()}), SENTENCES_OR_DELIVERIES
        )


@dataclass
class Ledger:
    last_batch: int = 0
    ids: set[str] = field(default_factory=set)
    # The last delivery under each name.
    latest: dict[str, Delivery] = field(default_factory=dict)

    def add(self, rows: list[dict[str, Any]]) -> None:
        for row in sorted(rows, key=lambda row: row["batch"]):
            self.last_batch = max(self.last_batch, row["batch"])
            self.ids.add(row["delivery_id"])
            if row["status"] != UNREADABLE:  # The next run tries it again.
                file = File(row["file"], row["size"], row["modified_ns"])
                self.latest[file.path] = Delivery(file, row["delivery_id"], row["status"])
