"""A landing folder as the input of a stream. A file is known by its content, not by its name.

The driver lists the folder itself. Spark's file source looks at a file once, perhaps half written,
and never again, and a source of our own would need Spark 4.2.
"""

import hashlib
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from dat_spark import errors
from dat_spark._util.progress import report
from dat_spark._util.redaction import redacted
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File, current, walk
from dat_spark.corpus.reading.formats import look_at
from dat_spark.corpus.reading.plan import is_manifest, listed_files
from dat_spark.corpus.reading.records import Rejected, Tally
from dat_spark.corpus.schema import conformed
from dat_spark.errors import InputError, SetupError, StorageError
from dat_spark.io.location import Location
from dat_spark.spark.dataset import SparkDataset, on_executors
from dat_spark.spark.stream.ledger import RECORDS, Delivery, Excerpt, Status, with_deliveries
from dat_spark.spark.stream.running import Stream

_RETRY_SECONDS = 300

_CHUNK_BYTES = 1 << 20
_FAULTS_OF_THE_JOB = errors.ConfigError, errors.OutputError, errors.TooManyRejectsError, SetupError
# When more files than this fail one batch, the fault is taken to be the job's too.
_MOST_CULPRITS = 8
_TAKEN_NAMES = {*with_deliveries(RECORDS).names, "batch", "batch_id"}


@dataclass
class Landing:
    """Tells which files are ready: new or changed, and no longer being written.

    `path` is a folder, at any depth, or one file such as a manifest.
    """

    path: str
    options: ReadOptions
    settle_seconds: float
    max_files: int
    max_bytes: int
    # The time from which each file that was taken is offered again.
    _taken: dict[File, float] = field(default_factory=dict)
    _first_seen: dict[File, float] = field(default_factory=dict)
    _manifests: dict[File, list[File]] = field(default_factory=dict)

    def mark_taken(self, files: Iterable[File]) -> None:
        self._taken |= dict.fromkeys(files, math.inf)

    def try_again_later(self, files: Iterable[File]) -> None:
        self._taken |= dict.fromkeys(files, time.time() + _RETRY_SECONDS)

    def ready(self) -> list[File]:
        now, single = time.time(), current(self.path)
        found = [single] if single else walk(self.path)
        # Files that have left the folder are forgotten, so a long run does not grow.
        self._manifests = {file: self._manifests[file] for file in found if file in self._manifests}
        present = chain(found, *self._manifests.values())
        self._taken = {
            file: self._taken[file] for file in present if self._taken.get(file, 0) > now
        }
        # A file's own time may be anything, so it also settles by staying as it was first seen.
        self._first_seen = {
            file: self._first_seen.get(file, min(now, file.modified_ns / 1e9))
            for file in found
            if file not in self._taken
        }
        settled = (f for f, since in self._first_seen.items() if now - since >= self.settle_seconds)
        entries = (entry for file in settled for entry in self._entries(file))
        return [entry for entry in dict.fromkeys(entries) if entry not in self._taken]

    def ready_after_settling(self) -> list[File]:
        """For a run that looks only once. A file that still changes is left to the next run."""
        started, ready = time.time(), self.ready()
        youngest = max(self._first_seen.values(), default=0)
        if youngest + self.settle_seconds <= started:
            return ready
        time.sleep(max(youngest + self.settle_seconds - time.time(), 0))
        return self.ready()

    def next_batch(self, ready: list[File]) -> list[File]:
        """At least one file, however large."""
        batch, size = list[File](), 0
        for file in ready:
            if file not in self._taken:
                size += file.size
                if batch and (size > self.max_bytes or len(batch) == self.max_files):
                    break
                batch.append(file)
        return batch

    def _entries(self, file: File) -> list[File]:
        if not is_manifest(file):
            return [file]
        if file not in self._manifests:
            try:
                self._manifests[file] = listed_files(file, self.options)
            except InputError:  # The batch rejects it, with the reason.
                self._manifests[file] = [file]
            except StorageError:  # The batch lists it as unavailable.
                return [file]
        return self._manifests[file]


class _Planned(NamedTuple):
    """A delivery, and for one that has failed already, why."""

    delivery: Delivery
    cause: str | None = None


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
            known = stream.ledger.of_files({file.path for file in ready})
            landing.mark_taken(delivery.file for delivery in known.latest.values())
            while not stream.stop.is_set() and (files := landing.next_batch(ready)):
                failed = self._take(stream, known, files)
                landing.mark_taken(files)
                if not stream.once:
                    landing.try_again_later(file for file in files if file.path in failed)
            if stream.once or stream.stop.wait(stream.interval_seconds):
                return

    def _take(self, stream: Stream, known: Excerpt, files: list[File]) -> list[str]:
        """If the batch fails, the files that make it fail are rejected and the others taken."""
        try:
            return stream.take(self._rows(stream, known, files, {}), known)
        except Exception as error:
            if isinstance(error, _FAULTS_OF_THE_JOB) or stream.stop.is_set():
                raise
            stream.tables.recover()  # The failure may have come after the commit.
            if stream.fault_in(_harmless_rows(stream)):
                raise
            report("The batch failed; looking for a file that is at fault")
            culprits = dict(islice(self._culprits(stream, known, files), _MOST_CULPRITS + 1))
            if not 0 < len(culprits) <= _MOST_CULPRITS:
                raise
        return stream.take(self._rows(stream, known, files, culprits), known)

    def _culprits(
        self, stream: Stream, known: Excerpt, files: list[File]
    ) -> Iterator[tuple[File, str]]:
        """Each file that fails by itself, with the cause. They are found by halving."""
        fault = stream.fault_in(self._rows(stream, known, files, {}))
        if fault and len(files) == 1:
            yield files[0], fault.message
        elif fault:
            yield from self._culprits(stream, known, files[: len(files) // 2])
            yield from self._culprits(stream, known, files[len(files) // 2 :])

    def _rows(
        self, stream: Stream, known: Excerpt, files: list[File], culprits: Mapping[File, str]
    ) -> SparkDataset:
        """These files as rows of `with_deliveries`. A content that was read before has no rows."""
        hashed = on_executors(
            stream.spark, _hashed, [(file, known.latest.get(file.path)) for file in files]
        )
        seen = stream.ledger.read_among({delivery.id for delivery, _ in hashed})
        planned = []
        for delivery, cause in hashed:
            file, failed = delivery.file, _failed(delivery.file)
            if file in culprits:
                delivery, cause = failed, culprits[file]
            elif cause is None:
                status = Status.DUPLICATE if delivery.id in seen else Status.READ
                replaces = delivery.replaces or (failed.id if file.path in known.failed else None)
                delivery = Delivery(file, delivery.id, status, replaces)
                seen.add(delivery.id)
            planned.append(_Planned(delivery, cause))
        records = _with_partitions(files)
        read = partial(_read, records, self.landing.options)
        return SparkDataset.of_items(stream.spark, planned, read, with_deliveries(records))


def _hashed(item: tuple[File, Delivery | None]) -> _Planned:
    """A file's delivery. If it starts with all that was last read of it, it has grown."""
    (file, last), digest = item, hashlib.sha256()
    last_size = last.file.size if last else 0
    try:
        with Location.of(file.path).open() as stream:
            while chunk := stream.read(min(last_size - stream.tell(), _CHUNK_BYTES)):
                digest.update(chunk)
            start = digest.hexdigest()
            while chunk := stream.read(_CHUNK_BYTES):
                digest.update(chunk)
    except (OSError, StorageError) as error:
        return _failure(file, error)
    id = digest.hexdigest()
    has_grown = last and last.status == Status.READ and last.id == start != id
    return _Planned(Delivery(file, id, replaces=start if has_grown else None))


def _failed(file: File, status: str = Status.UNREADABLE) -> Delivery:
    return Delivery(file, hashlib.sha256(file.path.encode()).hexdigest(), status)


def _failure(file: File, error: Exception) -> _Planned:
    """A driver or package that is missing is no fault of the file, and fails the job instead."""
    if isinstance(error, StorageError):
        return _Planned(_failed(file, Status.UNAVAILABLE), redacted(error.message))
    if isinstance(error, SetupError):
        raise error
    if isinstance(error, OSError):
        return _Planned(
            _failed(file), f"it can't be read ({error.strerror or type(error).__name__})"
        )
    return _Planned(_failed(file), redacted(errors.DatSparkError.of(error).message))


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
    return SparkDataset.of_items(stream.spark, [[marked]], iter, marked.schema)


def _read(records: pa.Schema, options: ReadOptions, planned: _Planned) -> Iterator[pa.Table]:
    if planned.cause is None:
        try:
            yield from _read_file(planned.delivery, records, options)
        except Exception as error:
            planned = _failure(planned.delivery.file, error)
    if planned.cause is not None:
        yield planned.delivery.row(Tally(rejected=[Rejected(None, planned.cause)]), records)


def _read_file(delivery: Delivery, records: pa.Schema, options: ReadOptions) -> Iterator[pa.Table]:
    """The delivery's own row comes last. Without it, its sentences are left out of the batch."""
    file, tally = delivery.file, Tally()
    if is_manifest(file):
        tally.rejected.append(_fault_of_manifest(file, options))
    elif delivery.status != Status.DUPLICATE:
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
