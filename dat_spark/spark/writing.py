"""The tables that Spark itself writes: Delta, and Parquet on stores that only Hadoop knows.

A Delta table shares no folder with other files, has one writer at a time, and is kept compact.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as sql

from dat_spark.errors import MissingDriverError, OutputError, StorageError
from dat_spark.io.lease import LOCK, leased
from dat_spark.io.location import Location, PathLike, table_name
from dat_spark.spark.dataset import SparkDataset, persisted
from dat_spark.spark.hadoop import spark_path
from dat_spark.spark.stages import errors_received, first_line
from dat_spark.spark.versions import has_jvm, to_arrow

# Lets Delta keep columns whose names Parquet's own rules refuse.
_MAPPED_NAMES = {"delta.columnMapping.mode": "name"}
_ODD_CHARACTERS = frozenset(" ,;{}()\n\t=")

LOG = "_delta_log"
# The files that have left a table and are not yet deleted. Its log forgets them after 30 days.
_REMOVED = "_removed_files.json"


def save(
    rows: SparkDataset,
    path: str,
    format: str | None,
    overwrite: bool,
    counts: pa.Schema,
    report: pa.Schema,
    check: Callable[[pa.Table], object] | None,
) -> list[int]:
    """Write the rows that are null in the columns of `report`, and give the sums of `counts`.

    `check` sees the other rows before anything is written, so all rows are then kept on disk.
    The path may name a catalog's table, whose format is by default the catalog's.
    """
    frame, is_report, seen = rows.frame, sql.col(report.names[0]).isNotNull(), Observation()
    try:
        with errors_received(), ExitStack() as held:
            if check is not None:
                held.enter_context(persisted(frame))
                check(reports := to_arrow(frame.where(is_report).select(*report.names)))
            else:
                frame = frame.observe(seen, *(sql.sum(name).alias(name) for name in counts.names))
            data = frame.where(~is_report).drop(*report.names)
            writer = data.write.mode("overwrite" if overwrite else "error")
            if format == "delta" and _ODD_CHARACTERS & set("".join(data.columns)):
                writer = writer.options(**_MAPPED_NAMES)
            writer = writer.option("overwriteSchema", overwrite)
            if (table := table_name(path)) and overwrite and _is_delta_like(data, table, format):
                # This keeps the table's grants, and Spark 3.5.6 can't replace a Delta table.
                data.write.insertInto(table, overwrite=True)
            elif table:
                writer.saveAsTable(table, format)
            else:
                held.enter_context(sole_writer(path) if format == "delta" else nullcontext())
                writer.save(spark_path(path), format)
    except AnalysisException as error:
        raise OutputError(f"{path}: {first_line(error)}") from error
    return [sum(reports[n].to_pylist()) if check else seen.get[n] or 0 for n in counts.names]


def _is_delta_like(rows: DataFrame, table: str, format: str | None) -> bool:
    """Whether the catalog has this as a Delta table with the rows' columns."""
    spark = rows.sparkSession
    if format not in (None, "delta") or not spark.catalog.tableExists(table):
        return False
    # Spark has just parsed the name as an identifier, so it holds no other SQL.
    details = spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
    is_delta = ("Provider", "delta") in {(row[0], row[1]) for row in details}
    return is_delta and spark.table(table).dtypes == rows.dtypes


def table_columns(spark: SparkSession, path: str, format: str | None) -> list[str]:
    """Empty if there is no such table."""
    try:
        if table := table_name(path):
            return spark.read.table(table).columns
        return spark.read.load(spark_path(path), format).columns
    except AnalysisException:
        return []


def hadoop_names(spark: SparkSession, path: str) -> list[str]:
    """What a folder holds, if it exists."""
    store, place = _hadoop(spark, path)
    return [s.getPath().getName() for s in store.listStatus(place)] if store.exists(place) else []


@contextmanager
def hadoop_staged(spark: SparkSession, path: str) -> Iterator[str]:
    """Give a name beside `path` to write a folder at, and rename it if all goes well."""
    store, place = _hadoop(spark, path)
    above, _, name = path.rstrip("/").rpartition("/")
    draft = f"{above}/.{name}.{uuid4().hex}"
    new, old = _hadoop(spark, draft)[1], _hadoop(spark, f"{draft}.old")[1]
    try:
        yield draft
        is_cleared = not store.exists(place) or store.rename(place, old)
        if not (is_cleared and store.rename(new, place)):
            raise OutputError(f"{path}: can't write here: the file system refused to rename")
    finally:
        # If the new folder is not in place, the old one is put back, or failing that left aside.
        if not store.exists(old) or store.exists(place) or store.rename(old, place):
            store.delete(old, True)
        store.delete(new, True)


def _hadoop(spark: SparkSession, path: str) -> tuple[Any, Any]:
    if not has_jvm(spark):
        raise OutputError(
            f"{path}: over Spark Connect, replacing a folder needs fsspec's driver for its store"
        )
    assert spark._jvm is not None
    place = spark._jvm.org.apache.hadoop.fs.Path(spark_path(path))
    return place.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), place


def is_table(place: Location) -> bool:
    """A killed first write leaves a log folder with no commit in it."""
    return (place / LOG / f"{0:020}.json").exists() or (place / LOG / "_last_checkpoint").exists()


def require_own_folder(path: PathLike) -> None:
    """Refuse to start a table among other files, since anyone's VACUUM would delete them."""
    place = Location.of(path)
    if only_spark_reaches(place) or (place / LOG).exists():
        return
    names = [entry.location.name for entry in place.children()]
    if others := [name for name in names if name not in (LOCK, ".DS_Store")]:
        raise OutputError(
            f"{path} holds other things, such as {others[0]}; a Delta table needs its own folder"
        )


@contextmanager
def sole_writer(path: PathLike) -> Iterator[None]:
    """Around a change to a table. On S3, Delta itself lets one of two commits vanish."""
    place = Location.of(path)
    require_own_folder(path)
    with nullcontext() if only_spark_reaches(place) else leased(place):
        yield


def only_spark_reaches(place: Location) -> bool:
    """Whether fsspec lacks the driver, or keys that Spark may have among its properties."""
    try:
        place.exists()
    except (MissingDriverError, StorageError) as error:
        if isinstance(error, StorageError) and "credentials" not in str(error).lower():
            raise
        return True
    return False


def compact_table(spark: SparkSession, place: Location) -> int:
    """Join its small files. Returns by how many files it is smaller."""
    metrics = spark.sql(f"OPTIMIZE {_quoted(place)}").collect()[0]["metrics"]
    return int(metrics["numFilesRemoved"] - metrics["numFilesAdded"])


def vacuum_table(spark: SparkSession, place: Location) -> None:
    """Delete the table's own files that no version within its retention period needs.

    VACUUM would also delete every old file that the table never had. So it only lists the files
    that it would delete, and of these we delete the ones that the table's log names.
    """
    log = spark.read.schema("remove struct<path: string>").json(f"{spark_path(place)}/{LOG}/*.json")
    removed = {unquote(row.path) for row in log.select("remove.path").dropna().collect()}
    if (place / _REMOVED).exists():
        removed.update(json.loads((place / _REMOVED).read_bytes()))
    root = spark.sql(f"DESCRIBE DETAIL {_quoted(place)}").collect()[0].location
    unneeded = spark.sql(f"VACUUM {_quoted(place)} DRY RUN").collect()
    for name in removed & {row.path.removeprefix(f"{root}/") for row in unneeded}:
        file = place / name
        file.remove()
        (file.parent / f".{file.name}.crc").remove()  # Hadoop's checksum, on a local disk.
    present = {entry.location.uri.removeprefix(f"{place}/") for entry in place.walk()}
    (place / _REMOVED).write_bytes(json.dumps(sorted(removed & present)).encode())


def _quoted(place: Location) -> str:
    return f"delta.`{spark_path(place).replace('`', '``')}`"
