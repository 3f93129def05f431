"""What a stream has taken in: the deliveries in its table `files`, and their records.

A file that is exported again with one row corrected repeats all its other records. A log that is
rotated under one name has only new records, though a few may read like old ones, such as "Thanks".
So a record that has an id, an address or a date of its own is a repeat whenever all of it is the
same. One that is bare text is a repeat only if the file is mostly what it was. Equal records are
counted: the third "Thanks" of a file that had two is new.

Records are compared with the rows that the stream has stored, so nothing else is kept about them.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as sql

from dat_spark.corpus import schema
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.records import AUDIT, Tally, audit_row
from dat_spark.divergence.profile import Grouping
from dat_spark.spark.versions import from_arrow, to_arrow

DELIVERY = [
    # A file's SHA-256. It names the delivery in every table.
    pa.field("delivery_id", pa.string()),
    pa.field("status", pa.string()),
    # An earlier delivery whose rows this one replaces: a shorter version, or a failed try.
    pa.field("replaces", pa.string()),
    # For Kafka, the last offset and the latest timestamp.
    pa.field("size", pa.int64()),
    pa.field("modified_ns", pa.int64()),
    # Its empty records by host. They give no sentence, and the table `files` leaves this out.
    pa.field("empty", pa.list_(pa.struct({"values": pa.string(), "counts": pa.int64()}))),
]
DELIVERIES = schema.extended(AUDIT, DELIVERY)

# True in a row that an earlier batch had too, and that this batch has replaced.
REPEATED = "delivered_before"
# The part that a delivery plays: it is in this batch, its rows stay, or this batch replaces them.
NEW, KEPT, REPLACED = "new", "kept", "replaced"

# A record with no id is named by its file and line, and its line may change.
_ID_BY_PLACE = r"^(/|\w+://).*#\d+$"
# A file is mostly what it was if its two versions share this much of the shorter one.
_SHARE_OF_A_REWRITE = 0.5
_ROW = "row_of_batch"


class Status:
    """The values of the column `status`."""

    READ, DUPLICATE = "read", "duplicate"
    # Nothing of such a file is taken, and it is tried again. The second is the store's fault.
    UNREADABLE, UNAVAILABLE = "unreadable", "unavailable"


FAILED = Status.UNREADABLE, Status.UNAVAILABLE

# Files differ and the table lasts, so its columns are fixed. Any others go into `other_fields`.
RECORDS = pa.schema(
    schema.SENTENCE + schema.LABELS + schema.OFFSETS + schema.CRAWL + schema.OTHER_FIELDS
)


def with_deliveries(records: pa.Schema) -> pa.Schema:
    """What a pass over the input gives: a row has either a sentence or a `delivery`."""
    marks = [pa.field("file", pa.string()), DELIVERY[0]]
    return pa.schema([*records, *marks, pa.field("delivery", pa.struct(DELIVERIES))])


@dataclass(frozen=True)
class Delivery:
    file: File
    id: str
    status: str = Status.READ
    replaces: str | None = None

    def marked(self, sentences: pa.Table) -> pa.Table:
        """Its sentences, as rows of `with_deliveries`."""
        file, id = (pa.repeat(value, len(sentences)) for value in (self.file.path, self.id))
        rows = schema.with_columns(sentences, file=file, delivery_id=id)
        return schema.conformed(rows, with_deliveries(sentences.schema))

    def row(self, tally: Tally, records: pa.Schema) -> pa.Table:
        """Its own row of `with_deliveries`."""
        urls = pa.table({"url": pa.array(tally.empty_urls, pa.string())})
        empty = Grouping.of("host", urls.schema)(urls).value_counts().to_pylist()
        values = self.id, self.status, self.replaces, self.file.size, self.file.modified_ns, empty
        columns = {field.name: [value] for field, value in zip(DELIVERY, values, strict=True)}
        row = pa.table(audit_row(self.file.path, tally).to_pydict() | columns, DELIVERIES)
        nested = pa.table({"delivery": row.to_struct_array()})
        return schema.conformed(nested, with_deliveries(records))


@dataclass
class Excerpt:
    """What the ledger says of some files."""

    # The last delivery under each name that did not fail.
    latest: dict[str, Delivery] = field(default_factory=dict)
    # The names whose last delivery failed.
    failed: set[str] = field(default_factory=set)


class Ledger:
    """Spark answers each question from the table, so the driver holds nothing of the past."""

    def __init__(self, table: Callable[[], DataFrame | None]) -> None:
        self._table, self.last_batch = table, 0

    def refresh(self) -> None:
        if (rows := self._table()) is not None:
            self.last_batch = rows.agg(sql.max("batch")).collect()[0][0] or 0

    def of_files(self, paths: Collection[str]) -> Excerpt:
        excerpt = Excerpt()
        if (rows := self._among("file", paths)) is None:
            return excerpt
        # A name may have any number of rows. Only its last failure and its last other row matter.
        row = sql.struct("batch", "size", "modified_ns", "delivery_id", "status")
        last = rows.groupBy("file", sql.col("status").isin(*FAILED)).agg(sql.max(row).alias("last"))
        for each in to_arrow(last.select("file", "last.*")).sort_by("batch").to_pylist():
            file = File(each["file"], each["size"], each["modified_ns"])
            if each["status"] in FAILED:
                excerpt.failed.add(file.path)
            else:
                excerpt.failed.discard(file.path)
                excerpt.latest[file.path] = Delivery(file, each["delivery_id"], each["status"])
        return excerpt

    def last_offsets(self, prefix: str, first_batch: int) -> dict[int, int]:
        """The last offset of each Kafka partition, whose name is the prefix and its number."""
        if (rows := self._table()) is None:
            return {}
        rows = rows.where(sql.col("file").startswith(prefix) & (sql.col("batch") >= first_batch))
        found = rows.groupBy("file").max("size").collect()
        return {int(name.removeprefix(prefix)): offset for name, offset in found}

    def parts_played(self, new: pa.Table) -> DataFrame:
        """The deliveries that `without_repeats` compares: these, and all that had their names."""
        earlier = self._among("file", new["file"].to_pylist())
        assert earlier is not None
        is_replaced = sql.col("delivery_id").isin(new["replaces"].drop_null().to_pylist())
        earlier = earlier.withColumn("part", sql.when(is_replaced, REPLACED).otherwise(KEPT))
        now = from_arrow(earlier.sparkSession, new).withColumn("part", sql.lit(NEW))
        columns = sql.col("file").alias("file_name"), "delivery_id", "part"
        return earlier.select(*columns).distinct().union(now.select(*columns))

    def read_among(self, ids: Collection[str]) -> set[str]:
        """Which of these deliveries were read."""
        if (rows := self._among("delivery_id", ids)) is None:
            return set()
        read = rows.where(sql.col("status") == Status.READ)
        return {row[0] for row in read.select("delivery_id").collect()}

    def numbers_of(self, batch_ids: Collection[str]) -> dict[str, int]:
        """The number of each of these batches that was committed, by its id."""
        if (rows := self._among("batch_id", batch_ids)) is None:
            return {}
        return {row[0]: row[1] for row in rows.select("batch_id", "batch").distinct().collect()}

    def _among(self, column: str, values: Collection[str]) -> DataFrame | None:
        if not values or (rows := self._table()) is None:
            return None
        wanted = from_arrow(rows.sparkSession, pa.table({column: list(values)}))
        return rows.join(sql.broadcast(wanted), column, "semi")


def without_repeats(rows: DataFrame, stored: DataFrame, deliveries: DataFrame) -> DataFrame:
    """A batch's rows, less those that `stored` keeps, and with the column `REPEATED`.

    `deliveries` gives the `file_name` and the `part` of each `delivery_id` of the changed files.
    The rows are read twice, so they must be persisted.
    """
    rows = rows.withColumn(_ROW, sql.monotonically_increasing_id())
    both = rows.unionByName(stored, allowMissingColumns=True)
    records = _records(both.join(sql.broadcast(deliveries), "delivery_id"))

    of_file, equal = Window.partitionBy("file_name"), Window.partitionBy("file_name", "content")
    occurrence = sql.row_number().over(
        Window.partitionBy("file_name", "content", "part").orderBy(sql.array_min("rows"))
    )
    records = records.withColumns(
        {"occurrence": occurrence, KEPT: _count(KEPT, equal), REPLACED: _count(REPLACED, equal)}
    )
    shared = _count(NEW, of_file, sql.col("occurrence") <= sql.col(KEPT))
    shorter = sql.least(_count(NEW, of_file), _count(KEPT, of_file))
    can_repeat = sql.col("is_identified") | (shared >= _SHARE_OF_A_REWRITE * shorter)
    verdicts = records.withColumn(KEPT, sql.when(can_repeat, sql.col(KEPT)).otherwise(0)).select(
        sql.explode("rows").alias(_ROW),
        (sql.col("occurrence") <= sql.col(KEPT)).alias("is_stored"),
        (sql.col("occurrence") <= sql.col(KEPT) + sql.col(REPLACED)).alias(REPEATED),
    )
    unstored = rows.join(verdicts, _ROW, "left").where("is_stored IS NOT TRUE")
    # The join has scattered the rows, and readers need each document whole and in order.
    ordered = unstored.repartition("delivery_id", "document_id").sortWithinPartitions(_ROW)
    return ordered.drop(_ROW, "is_stored")


def _records(rows: DataFrame) -> DataFrame:
    """A row for each record, with the numbers of its `rows` and a hash of its `content`."""

    def column(name: str) -> Column:
        """A stream that redacts has other columns than one that does not."""
        return sql.col(name) if name in rows.columns else sql.lit(None).cast("string")

    id, of_file = sql.col("document_id"), Window.partitionBy("file_name")
    own_id = sql.when(~id.rlike(_ID_BY_PLACE), id)
    # Redaction may have made the ids of different records equal, so there an id proves nothing.
    is_redacted = column("sentence_index").isNull()
    is_identified = ~is_redacted & sql.coalesce(own_id, column("url"), column("date")).isNotNull()
    text = sql.coalesce(
        column("redacted_text"), column("text"), sql.concat_ws(" ", column("tokens"))
    )
    # The rows of a document are one record. But a redacted row is a whole document, and a file of
    # plain text is one document, so there each row is a record.
    is_one_text = (sql.min(id).over(of_file) == sql.max(id).over(of_file)) & own_id.isNull()
    rows = rows.withColumn("is_alone", is_redacted | is_one_text).select(
        *("file_name", "part", "delivery_id", id, _ROW),
        sql.when(sql.col("is_alone"), sql.monotonically_increasing_id()).alias("alone"),
        sql.when(~sql.col("is_alone"), column("sentence_index")).alias("index"),
        sql.xxhash64(text, column("labels")).alias("words"),
        sql.xxhash64(own_id, column("url"), column("date"), column("other_fields")).alias("fields"),
        is_identified.alias("is_identified"),
    )
    sentences = sql.sort_array(sql.collect_list(sql.xxhash64("index", "words")))
    record = "file_name", "part", "delivery_id", id, "alone", "fields", "is_identified"
    return rows.groupBy(*record).agg(
        sql.xxhash64("fields", sentences).alias("content"),
        sql.collect_list(_ROW).alias("rows"),
    )


def _count(part: str, among: WindowSpec, condition: Column | bool = True) -> Column:
    return sql.count_if((sql.col("part") == part) & condition).over(among)
