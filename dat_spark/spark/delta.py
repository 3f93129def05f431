"""Delta tables that share no folder with other files, have one writer, and stay compact."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from urllib.parse import unquote

from pyspark.sql import SparkSession

from dat_spark.errors import MissingDriverError, OutputError, StorageError
from dat_spark.io.lease import LOCK, leased
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.hadoop import spark_path

LOG = "_delta_log"
# The files that have left a table and are not yet deleted. Its log forgets them after 30 days.
_REMOVED = "_removed_files.json"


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
