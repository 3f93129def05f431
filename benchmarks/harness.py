"""What the benchmarks share: the data, the yardstick, timing and tables."""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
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


def yardstick() -> ModuleType:
    sys.path.append(str(SHARED / "yardstick"))
    return importlib.import_module("frozen_crf")


def best_time(work: Callable[[], object], runs: int = 3) -> float:
    """Seconds, after one run that warms up."""
    times = []
    for _ in range(1 + runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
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


def measured(command: Sequence[object], folder: Path, watch_memory: bool = False) -> Usage:
    """Run a command in a process of its own. Watching its memory slows it a little."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=errors)
        peak = peak_megabytes(process, lambda: not watch_memory or process.poll() is not None)
        code, seconds = process.wait(), time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if code:
            print(errors.read(), file=sys.stderr)
            raise subprocess.CalledProcessError(code, process.args)
        return Usage(seconds, peak, output.read())


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.2f}" if abs(value) < 10 else f"{value:,.1f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    print(f"\n{title}\n\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
