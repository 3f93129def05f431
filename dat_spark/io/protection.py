"""No job replaces what it reads.

While a job runs, it names its inputs here, and `require_free` names each existing place that it
is about to replace. Whichever of a clashing pair is named second raises, so the order is free.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from dat_spark.errors import OutputError
from dat_spark.io.location import Location


@dataclass
class _Places:
    inputs: set[Location] = field(default_factory=set)
    replaced: set[Location] = field(default_factory=set)


_CURRENT = ContextVar[_Places | None]("places", default=None)


@contextmanager
def inputs_protected() -> Iterator[None]:
    """Run one job inside this. A job that another calls shares its caller's places."""
    token = _CURRENT.set(_CURRENT.get() or _Places())
    try:
        yield
    finally:
        _CURRENT.reset(token)


def protect(paths: Iterable[object]) -> None:
    """Name files or folders that the running job reads. What is not a path is passed over."""
    if places := _CURRENT.get():
        # A link is lost with the folder that holds it, and its content with the file it names.
        named = {Location.of(path) for path in paths if isinstance(path, str | os.PathLike)}
        inputs = {name for p in named for name in (p.parent.resolved() / p.name, p.resolved())}
        _require_apart(inputs, places.replaced)
        places.inputs |= inputs


def will_replace(place: Location) -> None:
    if places := _CURRENT.get():
        _require_apart(places.inputs, [place.resolved()])
        places.replaced.add(place.resolved())


def was_replaced(place: Location) -> None:
    """The job may now read what it has written."""
    if places := _CURRENT.get():
        places.replaced.discard(place.resolved())


def _require_apart(inputs: Iterable[Location], replaced: Iterable[Location]) -> None:
    for place in replaced:
        for read in sorted(inputs):
            if place == read:
                raise OutputError(f"{place} is an input of this job, so it is not replaced")
            if place.holds(read) or read.holds(place):
                relation = "holds" if place.holds(read) else "is part of"
                raise OutputError(f"{place} {relation} the input {read}, so it is not replaced")
