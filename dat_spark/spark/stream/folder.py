"""A landing folder as the input of a stream. A file is known by its content, not by its name.

The driver lists the folder itself. Spark's file source looks at a file once, perhaps half written,
and never again, and a source of our own would need Spark 4.2.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark._util.redaction import redacted
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File, current
from dat_spark.corpus.reading.formats import look_at
from dat_spark.corpus.reading.manifests import is_manifest, listed_files
from dat_spark.corpus.reading.records import Rejected, Tally
from dat_spark.corpus.schema import conformed
from dat_spark.errors import (
    ConfigError,
    DatSparkError,
    InputError,
    OutputError,
    SetupError,
    StorageError,
    TooManyRejectsError,
)
from dat_spark.io.location import Location
from dat_spark.spark.dataset import SparkDataset, parallelism_of
from dat_spark.spark.stream.landing import Landing
from dat_spark.spark.stream.ledger import (
    DUPLICATE,
    READ,
    RECORDS,
    UNAVAILABLE,
    UNREADABLE,
    Delivery,
    Excerpt,
    with_deliveries,
)
from dat_spark.spark.stream.running import Stream

# `start` is the hash of as many bytes as the file had when it was last read.
# A file that could not be hashed has the `status` and `cause` of its failure.
_HASHES = pa.schema(dict.fromkeys(("whole", "start", "status", "cause"), pa.string()))
_TASKS_A_CORE = 4
_CHUNK_BYTES = 1 << 20
_FAULTS_OF_THE_JOB = (ConfigError, OutputError, SetupError, TooManyRejectsError)
# When more files than this fail one batch, the fault is taken to be the job's too.
_MOST_CULPRITS = 8
_TAKEN_NAMES = {*with_deliveries(RECORDS).names, "batch", "batch_id"}

# A delivery, and for one that has failed already, why.
_Planned = tuple[Delivery, str | None]


@dataclass(frozen=True)
class Folder:
    landing: Landing

    @property
    def name(self) -> str:
        return self.landing.path

    def feed(self, stream: Stream) -> None:
        landing = self.landing
        while True:
            ready = landing.ready_after_settling() if stream.once else landing.ready()
            # A batch passes over what was taken too, but one question is quicker than many.
            if len(ready) > len(landing.next_batch(ready)):
                known = stream.ledger.of_files({file.path for file in ready})
                landing.mark_taken(delivery.file for delivery in known.latest.values())
            while not stream.stop.is_set() and (files := landing.next_batch(ready)):
                failed = self._take(stream, files)
                landing.mark_taken(files)
                if not stream.once:
                    landing.try_again_later(file for file in files if file.path in failed)
            if stream.once or stream.stop.wait(stream.interval_seconds):
                return

    def _take(self, stream: Stream, files: list[File]) -> list[str]:
        """If the batch fails, the files that make it fail are rejected and the others taken."""
        known = stream.ledger.of_files({file.path for file in files})
        if not _lacking(known, files):
            return []
        try:
            return stream.take(self._rows(stream, known, files), known)
        except _FAULTS_OF_THE_JOB:
            raise
        except Exception:
            if stream.stop.is_set():
                raise
            stream.tables.recover()  # The failure may have come after the commit.
            report("The batch failed; looking for a file that is at fault")
            known = stream.ledger.of_files({file.path for file in files})
            culprits: dict[File, str] = {}
            if stream.fault_in(_harmless_rows(stream)) is None:
                self._find_culprits(stream, known, files, culprits)
            if not 0 < len(culprits) <= _MOST_CULPRITS:
                raise
        return stream.take(self._rows(stream, known, files, culprits), known)

    def _find_culprits(
        self, stream: Stream, known: Excerpt, files: list[File], found: dict[File, str]
    ) -> None:
        if len(found) > _MOST_CULPRITS:
            return
        if not (fault := stream.fault_in(self._rows(stream, known, files))):
            return
        if len(files) == 1:
            found[files[0]] = fault.message
        else:
            self._find_culprits(stream, known, files[: len(files) // 2], found)
            self._find_culprits(stream, known, files[len(files) // 2 :], found)

    def _rows(
        self,
        stream: Stream,
        known: Excerpt,
        files: list[File],
        culprits: Mapping[File, str] | None = None,
    ) -> SparkDataset:
        """What the ledger lacks of these files, as rows of `with_deliveries`."""
        files, tasks = _lacking(known, files), _TASKS_A_CORE * parallelism_of(stream.spark)
        earlier = {path: delivery.file.size for path, delivery in known.latest.items()}
        sizes = [(file.path, earlier.get(file.path, 0)) for file in files]
        hashing = partial(_hashes, sizes, tasks)
        hashes = SparkDataset.of_tasks(stream.spark, min(tasks, len(files)), hashing, _HASHES)
        hashed = hashes.collect().to_pylist()
        read = stream.ledger.read_among({row["whole"] for row in hashed} - {None})
        planned = list(_plan(files, hashed, known, read, culprits or {}))
        records = _with_partitions(files)
        reading = partial(_read, planned, tasks, records, self.landing.options)
        count = min(tasks, len(planned))
        return SparkDataset.of_tasks(stream.spark, count, reading, with_deliveries(records))


def _lacking(known: Excerpt, files: list[File]) -> list[File]:
    taken = {delivery.file for delivery in known.latest.values()}
    return [file for file in files if file not in taken]


def _plan(
    files: list[File],
    hashes: list[dict[str, Any]],
    known: Excerpt,
    read: set[str],
    culprits: Mapping[File, str],
) -> Iterator[_Planned]:
    in_batch = set[str]()
    for file, row in zip(files, hashes, strict=True):
        if cause := culprits.get(file) or row["cause"]:
            yield _failed(file, row["status"] or UNREADABLE), cause
            continue
        id, last, failed_id = row["whole"], known.latest.get(file.path), _failed(file).id
        status = DUPLICATE if id in read or id in in_batch else READ
        in_batch.add(id)
        replaces = failed_id if failed_id in known.failed else None
        # A file that has grown starts with all that was read of it before.
        if last is not None and last.status == READ and last.id == row["start"] and last.id != id:
            replaces = last.id
        yield Delivery(file, id, status, replaces), None


def _failed(file: File, status: str = UNREADABLE) -> Delivery:
    return Delivery(file, hashlib.sha256(file.path.encode()).hexdigest(), status)


def _failure(error: Exception) -> tuple[str, str]:
    """The status and the cause. A driver or package that is missing fails the job instead."""
    if isinstance(error, SetupError) and not isinstance(error, StorageError):
        raise error
    if isinstance(error, OSError):
        return UNREADABLE, f"it can't be read ({error.strerror or type(error).__name__})"
    status = UNAVAILABLE if isinstance(error, StorageError) else UNREADABLE
    return status, redacted(DatSparkError.of(error).message)


def _with_partitions(files: Sequence[File]) -> pa.Schema:
    """A folder named `key=value` gives a column, if Delta can take that name."""
    names = {name.lower(): name for file in files for name in file.partitions}
    free = [
        pa.field(name, pa.string())
        for lower, name in sorted(names.items())
        if lower not in _TAKEN_NAMES and re.fullmatch(r"[\w-]+", name)
    ]
    return pa.schema([*RECORDS, *free])


def _harmless_rows(stream: Stream) -> SparkDataset:
    """A sentence that any sound frozen model can tag."""
    rows = pa.table(
        {"document_id": ["-"], "sentence_index": [0], "tokens": [["It", "rains", "today", "."]]}
    )
    marked = Delivery(File("-"), "-").marked(conformed(rows, RECORDS))
    return SparkDataset.of_tasks(stream.spark, 1, lambda _: iter([marked]), marked.schema)


def _share_of(count: int, tasks: int, task: int) -> slice:
    tasks = min(tasks, count)
    return slice(count * task // tasks, count * (task + 1) // tasks)


def _hashes(files: list[tuple[str, int]], tasks: int, task: int) -> Iterator[pa.Table]:
    for path, start_bytes in files[_share_of(len(files), tasks, task)]:
        try:
            row = (*_digests(path, start_bytes), None, None)
        except (OSError, StorageError) as error:
            row = (None, None, *_failure(error))  # type: ignore[assignment]
        yield pa.table([[value] for value in row], schema=_HASHES)


def _digests(path: str, start_bytes: int) -> tuple[str, str]:
    digest = hashlib.sha256()
    with Location.of(path).open() as stream:
        while chunk := stream.read(min(start_bytes - stream.tell(), _CHUNK_BYTES)):
            digest.update(chunk)
        start = digest.hexdigest()
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest(), start


def _read(
    planned: list[_Planned], tasks: int, records: pa.Schema, options: ReadOptions, task: int
) -> Iterator[pa.Table]:
    for delivery, cause in planned[_share_of(len(planned), tasks, task)]:
        try:
            if cause is None:
                yield from _read_file(delivery, records, options)
                continue
        except Exception as error:
            status, cause = _failure(error)
            delivery = _failed(delivery.file, status)
        yield delivery.row(Tally(rejected=[Rejected(None, cause)]), records)


def _read_file(delivery: Delivery, records: pa.Schema, options: ReadOptions) -> Iterator[pa.Table]:
    """The delivery's own row comes last. Without it, its sentences are left out of the batch."""
    file, tally = delivery.file, Tally()
    if is_manifest(file):
        tally.rejected.append(_fault_of_manifest(file, options))
    elif delivery.status != DUPLICATE:
        piece, _ = look_at(file, options)
        yield from map(delivery.marked, piece.batches(records, options, tally))
    if _is_unchanged(file):
        yield delivery.row(tally, records)


def _is_unchanged(file: File) -> bool:
    if not file.modified_ns:  # A manifest's entry, of which no size or time is known.
        return True
    now = current(file.path)
    if now is None or Location.of(file.path).is_local:
        return now == file
    # A store may list times to the millisecond, and give one file's to the second.
    return now.size == file.size and abs(now.modified_ns - file.modified_ns) < 1_000_000_000


def _fault_of_manifest(file: File, options: ReadOptions) -> Rejected:
    """A manifest is in a batch, in place of its entries, only if the driver failed to read it."""
    try:
        listed_files(file, options)
    except InputError as error:
        return Rejected(None, str(error))
    raise StorageError(f"{file.path} could not be read when the folder was listed")
