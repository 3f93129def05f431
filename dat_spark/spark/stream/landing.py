"""Which files of a landing folder are ready: new or changed, and no longer being written."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File, current, walk
from dat_spark.corpus.reading.manifests import is_manifest, listed_files
from dat_spark.errors import InputError, StorageError

_RETRY_SECONDS = 300


@dataclass
class Landing:
    """`path` is a folder, at any depth, or one file such as a manifest."""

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
