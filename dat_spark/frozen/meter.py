"""Pace a frozen model's calls and count them, in one place for all of a job's processes.

The meter stays on the driver. Sent to an executor, it becomes the address of a small server there.
A call connects, waits for its turn, and holds the connection until it has its answer. So a worker
that dies frees its place at once, and none goes on calling once the driver is gone. Only counts and
the ids of rejected documents travel, under a random key.
"""

import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from secrets import token_hex
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any

from dat_spark import errors
from dat_spark.io.location import Location

# A job is stopped for its share of rejects only once it has this many.
_FEWEST_REJECTS = 20
_CONNECT_SECONDS = 20

# While a value is pickled for executors, this gives the address at which they reach the driver,
# and the one at which the driver listens.
DRIVER_HOSTS = ContextVar[Callable[[], tuple[str, str]] | None]("driver_hosts", default=None)


@dataclass(eq=False)
class Account:
    """What one job has asked of its frozen models, and the most that it may ask."""

    cache: Location | None = None
    caps: Mapping[str, int] = field(default_factory=dict)
    max_rejected_share: float = 1.0
    counts: Counter[str] = field(default_factory=Counter)
    # The cause for each document that a frozen model always failed on.
    rejects: dict[str, str] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, counts: Mapping[str, int], rejects: Mapping[str, str]) -> None:
        with self._lock:
            for unit, most in self.caps.items():
                if self.counts[unit] + counts.get(unit, 0) > most:
                    raise errors.ConfigError(
                        f"the job has stopped, since it would pass {most:,} {unit} (--max-{unit}); "
                        "with --cache, the next run keeps what was paid for"
                    )
            self.counts.update(counts)
            self.rejects.update(rejects)
        self.require_few_rejects(_FEWEST_REJECTS)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """The frozen models that are opened inside this count for it, and use its cache."""
        token = CURRENT_ACCOUNT.set(self)
        try:
            yield
        finally:
            CURRENT_ACCOUNT.reset(token)

    def summary(self) -> dict[str, int]:
        """Empty unless a frozen model was counted. It warns of what was rejected or dropped."""
        if rejected := self.counts["rejected_texts"]:
            errors.warn(f"the tagger always fails on {rejected:,} texts, which count as rejected")
        if dropped := self.counts["dropped_spans"]:
            errors.warn(
                f"{dropped:,} of the tagger's spans were dropped, since they are not in the text "
                "or have none of its `labels`; if it counts UTF-16 or bytes, say so with `offsets`"
            )
        self.require_few_rejects()
        names = ("calls", "characters", "cache_hits", "dropped_spans", "rejected_texts")
        return {name: self.counts[name] for name in names if self.counts}

    def require_few_rejects(self, fewest: int = 1) -> None:
        failed = self.counts["rejected_texts"]
        texts = failed + self.counts["answered_texts"] + self.counts["cache_hits"]
        if failed >= fewest and failed > self.max_rejected_share * texts:
            raise errors.TooManyRejectsError(
                f"the tagger failed on {failed:,} of {texts:,} texts, over the share of "
                f"{self.max_rejected_share:g} (--max-rejected-share)"
            )


CURRENT_ACCOUNT = ContextVar[Account | None]("current_account", default=None)


class Pace:
    """The most calls at one time, and the most that may start in a second."""

    def __init__(self, concurrency: int | None = None, rate: float | None = None) -> None:
        self.concurrency, self.rate = concurrency, rate
        self._places = threading.Semaphore(concurrency) if concurrency else nullcontext()
        self._interval, self._next, self._queue = 1 / rate if rate else 0, 0.0, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pace, (self.concurrency, self.rate)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._places:
            # Each wait starts at the last call, so that a stall is never made up for by a burst.
            with self._queue:
                time.sleep(max(self._next - time.monotonic(), 0))
                self._next = time.monotonic() + self._interval
            yield


class Meter:
    """A frozen model's pace, and the account of the job that uses it, if one does."""

    def __init__(self, pace: Pace | None = None, account: Account | None = None) -> None:
        self.pace, self.account, self._key = pace or Pace(), account, token_hex(16)

    def call(self, characters: int) -> AbstractContextManager[None]:
        """Around each call. It waits for its turn, and raises if the job's cap is reached."""
        return self._entered({"calls": 1, "characters": characters}, {})

    def count(self, rejects: Mapping[str, str] | None = None, **counts: int) -> None:
        if rejects or any(counts.values()):
            with self._entered(counts, rejects or {}):
                pass

    @contextmanager
    def _entered(self, counts: Mapping[str, int], rejects: Mapping[str, str]) -> Iterator[None]:
        with self.pace.turn() if "calls" in counts else nullcontext():
            if self.account:
                self.account.add(counts, rejects)
            yield

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled for any other purpose than a Spark job, it becomes a meter of its own."""
        is_limited, hosts = bool(self.pace.concurrency or self.pace.rate), DRIVER_HOSTS.get()
        if hosts is None or not (is_limited or self.account):
            return Meter, (self.pace,)
        host, bound = hosts()
        _SERVED[self._key] = self
        is_binding = is_limited or bool(self.account and self.account.caps)
        return _RemoteMeter, ((host, _listening_port(bound)), self._key, is_binding)


class _RemoteMeter(Meter):
    """If it has no limit or cap to keep, it goes on uncounted where the driver is out of reach."""

    def __init__(self, address: tuple[str, int], key: str, is_binding: bool) -> None:
        super().__init__()
        self._address, self._key, self._is_binding = address, key, is_binding
        self._is_given_up = False

    @contextmanager
    def _entered(self, counts: Mapping[str, int], rejects: Mapping[str, str]) -> Iterator[None]:
        with ExitStack() as held:
            try:
                refusal = None if self._is_given_up else self._ask(held, counts, rejects)
            except (OSError, ValueError) as error:
                if self._is_binding:
                    raise errors.SetupError(
                        "the tagger's limits are kept by this program, which an executor can't "
                        f"reach at {self._address[0]}, port {self._address[1]} ({error}); run "
                        "the program on the cluster"
                    ) from error
                refusal, self._is_given_up = None, True
            if refusal:
                raise getattr(errors, refusal[0])(refusal[1])
            yield

    def _ask(self, held: ExitStack, *request: Mapping[str, Any]) -> Any:
        connection = held.enter_context(socket.create_connection(self._address, _CONNECT_SECONDS))
        connection.settimeout(None)
        connection.sendall(f"{self._key}{json.dumps(request)}\n".encode())
        with connection.makefile() as replies:
            return json.loads(replies.readline())


# A lazy DataFrame may run at any later time, so a meter that was sent is kept for good.
_SERVED: dict[str, Meter] = {}


class _Handler(StreamRequestHandler):
    # After so many seconds, the place of a machine that has vanished is free again.
    timeout = 900

    def handle(self) -> None:
        with suppress(OSError, ValueError):
            if (meter := _SERVED.get(self.rfile.read(32).decode())) is None:
                return
            try:
                with meter._entered(*json.loads(self.rfile.readline())):
                    self.wfile.write(b"null\n")
                    self.rfile.read(1)  # This returns when the worker closes the connection.
            except errors.DatSparkError as error:
                self.wfile.write(json.dumps([type(error).__name__, error.message]).encode())


class _Server(ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 1024


@cache
def _listening_port(host: str) -> int:
    server = _Server((host, 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]
