"""Pause Python's search for cycles, which a batch's many small tuples would keep starting."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def collect_if_paused() -> None:
    """Frees the cycles that were made since the last call, and visits no older object."""
    if not gc.isenabled():
        gc.collect(0)
