"""Tell which records of a changed file it has delivered before.

A file that is exported again with one row corrected repeats all its other records. A log that is
rotated under one name has only new records, though a few may read like old ones, such as "Thanks".
So a record that has an id, an address or a date of its own is a repeat whenever all of it is the
same. One that is bare text is a repeat only if the file is mostly what it was. Equal records are
counted: the third "Thanks" of a file that had two is new.

Records are compared with the rows that the stream has stored, so nothing else is kept about them.
"""

from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as sql

# True in a row that an earlier batch had too, and that this batch has replaced.
REPEATED = "delivered_before"
# The part that a delivery plays: it is in this batch, its rows stay, or this batch replaces them.
NEW, KEPT, REPLACED = "new", "kept", "replaced"

# A record with no id is named by its file and line, and its line may change.
_ID_BY_PLACE = r"^(/|\w+://).*#\d+$"
# A file is mostly what it was if its two versions share this much of the shorter one.
_SHARE_OF_A_REWRITE = 0.5
_ROW = "row_of_batch"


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
