"""Choose the GPU, if any, on which a frozen model runs now.

It is asked at each call, since Spark reuses a Python worker for tasks that have different GPUs.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A batch needs about so many sub-words to keep a GPU busy.
GPU_BATCH_SUBWORDS = 16_384

# One entry for each open `without_gpu`. It holds in all threads, since a stream has several.
_refusals: list[None] = []


def gpu_number() -> int | None:
    """As CUDA counts in this process. In a Spark task, only a GPU that Spark gave the task."""
    # Every worker has imported pyspark, and no other process should have to.
    task = sys.modules["pyspark"].TaskContext.get() if "pyspark" in sys.modules else None
    if task is None:
        return None if _refusals else 0
    if "gpu" not in task.resources():
        return None
    address = task.resources()["gpu"].addresses[0].strip()
    # CUDA numbers the visible GPUs from 0, and some platforms show a task only its own.
    visible = [each.strip() for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    if address in visible:
        return visible.index(address)
    return int(address) if address.isdigit() else 0


@contextmanager
def without_gpu() -> Iterator[None]:
    """For a driver, whose few calls would take memory on a GPU that belongs to a task."""
    _refusals.append(None)
    try:
        yield
    finally:
        _refusals.pop()
