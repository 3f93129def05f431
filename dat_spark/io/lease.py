"""One writer at a time in a folder, on any store.

On a local or mounted folder the lease is a file lock, which the system frees when its holder dies.

An object store has no locks, but it can create a file on condition that there is none yet. There
the lease is a folder of numbered files, and it belongs to whoever wrote the highest. To take it, to
renew it and to give it back are all the same step: create the next number, which only one job can.
A job that sees no renewal for a minute takes the holder for dead. It times that minute itself, so
no two clocks need to agree.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from dat_spark.errors import OutputError, StorageError
from dat_spark.io.location import Location
from dat_spark.io.stores import file_system, retried

# Readers of Parquet and Delta pass over a name that starts with an underscore.
LOCK = "_lock"
EXPIRY_SECONDS = 60.0

# Several renewals in a row may fail before the lease is lost.
_RENEWALS_AN_EXPIRY = 6
_POLL_SECONDS = 0.5
_FREE = b"free"


@contextmanager
def leased(folder: Location, wait: bool = True, name: str = LOCK) -> Iterator[Callable[[], None]]:
    """Hold the folder's lease. Without `wait`, a holder that is alive is an `OutputError`.

    Call the function that this gives before each commit. It raises if the job has stalled for so
    long that another one took over.
    """
    if not folder.is_local:
        with _Lease(folder, name).held(wait) as confirm:
            yield confirm
        return
    try:
        Path(folder / name).parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / name).acquire(blocking=wait)
    except Timeout:
        raise _in_use(folder) from None
    except OSError as error:
        raise OutputError(f"{folder}: can't write here: {error}") from error
    with held:
        yield lambda: None


def _in_use(folder: Location) -> OutputError:
    return OutputError(f"{folder} is in use by another stream or job")


class _Lease:
    def __init__(self, folder: Location, name: str) -> None:
        self._folder, self._files = folder, folder / name
        self._token, self._number = uuid4().hex.encode(), 0
        self._turn, self._has_ended = threading.Lock(), threading.Event()

    @contextmanager
    def held(self, wait: bool) -> Iterator[Callable[[], None]]:
        self._take(wait)
        renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        renewer.start()
        try:
            yield self._renew
        finally:
            self._has_ended.set()
            renewer.join()
            with suppress(StorageError):  # Then it expires.
                self._write_next(_FREE)

    def _take(self, wait: bool) -> None:
        self._number, holder = self._latest()
        since = time.monotonic()
        while True:
            is_free = holder == _FREE or time.monotonic() - since > EXPIRY_SECONDS
            if is_free and self._write_next(self._token):
                return
            time.sleep(_POLL_SECONDS)
            number, holder = self._latest()
            if number != self._number:
                if holder != _FREE and not wait:
                    raise _in_use(self._folder)
                self._number, since = number, time.monotonic()

    def _keep_renewing(self) -> None:
        while not self._has_ended.wait(EXPIRY_SECONDS / _RENEWALS_AN_EXPIRY):
            with suppress(OutputError, StorageError):  # The next commit finds out for itself.
                self._renew()

    def _renew(self) -> None:
        with self._turn:
            if not self._write_next(self._token):
                raise OutputError(f"{self._folder}: this job stalled, and another took over")

    def _write_next(self, content: bytes) -> bool:
        """Whether this job wrote the next file, and that is the highest."""
        file = self._files / str(self._number + 1)
        store, path = file_system(file.uri)

        def create() -> None:
            # Stores name a lost race differently, and a request that timed out may have won it.
            # So no error decides who holds the lease: reading the file back does.
            try:
                store.pipe_file(path, content, mode="create")
            except OSError:
                if not store.exists(path):
                    raise

        retried(create, file.uri)
        if self._latest() != (self._number + 1, content):
            return False
        self._number += 1
        with suppress(StorageError):  # A role may be allowed to write, and not to delete.
            (self._files / str(self._number - 1)).remove()
        return True

    def _latest(self) -> tuple[int, bytes]:
        """The highest number and its holder. That file is never deleted, so numbers only rise."""
        while True:
            names = [entry.location.name for entry in self._files.children()]
            number = max(map(int, filter(str.isdecimal, names)), default=0)
            try:
                return number, (self._files / str(number)).read_bytes()
            except FileNotFoundError:  # It was renewed since the listing, or is yet to be made.
                if not number:
                    (self._files / "0").write_bytes(_FREE)
