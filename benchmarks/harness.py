"""What the benchmarks share: the data, the yardstick, timing and tables."""

import importlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import psutil

SHARED = Path(os.environ.get("DAT_SHARED", "../shared")).resolve()
CORPORA = SHARED / "corpora"
DAT_SPARK = [sys.executable, "-m", "dat_spark"]


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    processor_seconds: float = 0.0


def yardstick() -> ModuleType:
    sys.path.append(str(SHARED / "yardstick"))
    return importlib.import_module("frozen_crf")


def best_time(
    work: Callable[[], object], runs: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Seconds, after one run that warms up."""
    times = []
    for _ in range(1 + runs):
        started = clock()
        work()
        times.append(clock() - started)
    return min(times[1:])


def peak_megabytes(process: psutil.Process, is_done: Callable[[], bool]) -> float:
    """Of the process and all that it starts, with shared pages counted once."""
    peak = 0
    while not is_done():
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.5)
    return peak / 1e6


@contextmanager
def processor_time(process: psutil.Process) -> Iterator[dict[int, float]]:
    """Fills in the seconds that the process and each that it starts have used in this span.

    They are sampled, because nothing waits for the JVM or its workers and so gets their times.
    """
    before, used, has_ended = dict[int, float](), dict[int, float](), threading.Event()

    def sample(into: dict[int, float], start: dict[int, float]) -> None:
        with suppress(psutil.Error):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error):
                    into[member.pid] = sum(member.cpu_times()[:2]) - start.get(member.pid, 0)

    def watch() -> None:
        while not has_ended.wait(0.2):
            sample(used, before)

    sample(before, {})
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield used
    finally:
        has_ended.set()
        watcher.join()
        sample(used, before)


def measured(command: Sequence[object], folder: Path, watch_memory: bool = False) -> Usage:
    """Run a command in a process of its own. Watching its memory slows it a little."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=errors)
        with processor_time(process) as used:
            peak = peak_megabytes(process, lambda: not watch_memory or process.poll() is not None)
            code, seconds = process.wait(), time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if code:
            print(errors.read(), file=sys.stderr)
            raise subprocess.CalledProcessError(code, process.args)
        return Usage(seconds, peak, output.read(), sum(used.values()))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.2f}" if abs(value) < 10 else f"{value:,.1f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    print(f"\n{title}\n\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
