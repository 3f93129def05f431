"""Measure time and memory, in this process or in a command."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread
from typing import Any, TypeVar

import psutil

DAT_SPARK = [sys.executable, "-m", "dat_spark"]
_SAMPLE_SECONDS = 0.25

Name = TypeVar("Name")
Work = Callable[[], object]


def processor_seconds(work: Work) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def wall_seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def best_times(
    rivals: Mapping[Name, Work], turns: int, clock: Callable[[Work], float] = processor_seconds
) -> dict[Name, float]:
    """Each one's least seconds, after a run that warms it up.

    The rivals take turns, so that a busy moment of the machine slows all alike.
    """
    rounds = [{name: clock(work) for name, work in rivals.items()} for _ in range(1 + turns)]
    return {name: min(times[name] for times in rounds[1:]) for name in rivals}


@dataclass
class Usage:
    """Of a process and all that it starts, such as the JVM and Spark's Python workers."""

    seconds: float = 0
    # The peak, with shared pages counted once. It stays 0 unless it was asked for.
    megabytes: float = 0
    output: str = ""
    _seconds_by_process: dict[int, float] = field(default_factory=dict)

    @property
    def processor_seconds(self) -> float:
        return sum(self._seconds_by_process.values())

    @property
    def summary(self) -> dict[str, Any]:
        """What a command with `--json` printed."""
        return json.loads(self.output)


@contextmanager
def watched(process: psutil.Process, with_memory: bool = False) -> Iterator[Usage]:
    """Fills in the usage while the block runs. Watching memory slows the work a little.

    The processes are sampled, because nothing waits for the JVM or its workers to get their times.
    """
    usage, has_ended = Usage(), Event()
    before = {pid: seconds for pid, seconds, _ in _sampled(process, with_memory=False)}

    def sample() -> None:
        family = list(_sampled(process, with_memory))
        usage._seconds_by_process |= {pid: now - before.get(pid, 0) for pid, now, _ in family}
        usage.megabytes = max(usage.megabytes, sum(memory for *_, memory in family) / 1e6)

    def keep_sampling() -> None:
        while not has_ended.wait(_SAMPLE_SECONDS):
            sample()

    started, watcher = time.perf_counter(), Thread(target=keep_sampling)
    watcher.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - started
        has_ended.set()
        watcher.join()
        sample()


def run_command(command: Sequence[object], folder: Path, with_memory: bool = False) -> Usage:
    """Its log is shown only if it fails."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = psutil.Popen(list(map(str, command)), cwd=folder, text=True, **pipes)
    with watched(process, with_memory) as usage:
        usage.output, log = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{' '.join(process.args)} failed:\n{log}")
    return usage


def _sampled(process: psutil.Process, with_memory: bool) -> Iterator[tuple[int, float, int]]:
    """Each process's id, processor seconds and bytes. Any of them may end at any moment."""
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                memory = member.memory_full_info().pss if with_memory else 0
                times = member.cpu_times()
                yield member.pid, times.user + times.system, memory
