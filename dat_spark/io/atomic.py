"""Outputs that appear whole or not at all, and replace only what they may.

On a local or mounted file system a result is made beside its place, and renamed. An object store
can't rename a folder, so there the new files get names of their own, the manifest that lists them
is written last, and only then are the old files removed.

No job replaces what it reads. While one runs, it names its inputs here, and `require_free` names
each existing place that it is about to replace. Whichever of a clashing pair is named second
raises, so the order is free.
"""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from dat_spark.errors import OutputError, StorageError
from dat_spark.io.location import Entry, Location, PathLike, local_path

# Given a folder and what it holds, says why it is not an earlier result of this kind, or None.
Objection = Callable[[Location, list[Entry]], str | None]

_SUFFIX = re.compile(r"\.dat-[0-9a-f]{16}(?=\.parquet$|$)")
_THUMBNAILS = (".DS_Store", "Thumbs.db")
_COPIES_AT_ONCE = 16
_NAME_IN_SCRATCH = 50


@dataclass(frozen=True)
class Draft:
    """Where the files of a new folder are written, by this process or by workers."""

    folder: Location
    suffix: str = ""

    def parquet(self, name: str) -> Location:
        return self.folder / f"{name}{self.suffix}.parquet"


def plain_name(name: str) -> str:
    """A file's name without the suffix that tells one write from another."""
    return _SUFFIX.sub("", name)


def require_free(path: PathLike, overwrite: bool, objection: Objection | None = None) -> None:
    """Fail now, before the long work, if `path` may not be replaced or can't be written.

    With no `objection` the result is one file, and no folder that holds anything is replaced.
    """
    place = Location.of(path)
    require_replaceable(path, overwrite, objection)
    with _writing(path):
        if place.is_local:
            above = next(folder for folder in local_path(path).parents if folder.exists())
            Path(tempfile.mkdtemp(prefix=".", dir=above)).rmdir()
        else:
            probe = (place if objection else place.parent) / _new_suffix()
            probe.write_bytes(b"")
            with suppress(StorageError):  # A role may be allowed to write, and not to delete.
                probe.remove()


def require_replaceable(path: PathLike, overwrite: bool, objection: Objection | None) -> None:
    place = Location.of(path)
    with _writing(path):
        if objection and place.is_local:
            _restore(local_path(path))
        entry = place.entry()
        held = [e for e in place.children() if e.location.name not in _THUMBNAILS]
    # A killed job's draft was never a result.
    held = [entry for entry in held if not _SUFFIX.fullmatch(entry.location.name)]
    if entry is None or (entry.is_folder and not held):
        return
    will_replace(place)
    if not overwrite:
        raise OutputError(f"{path} exists already; choose another name or pass --overwrite")
    if place.resolved().holds(Location.of(Path.cwd())):
        raise OutputError(f"{path} holds the working folder, so it is not replaced")
    if objection is None:
        reason = "is a folder of other things" if entry.is_folder else None
    elif entry.is_folder:
        # Files with a suffix are ours, even if the job was killed before it could list them.
        others = [entry for entry in held if not _SUFFIX.search(entry.location.name)]
        reason = objection(place, others) if others else None
    else:
        reason = "is a file, and this job writes a folder"
    if reason:
        raise OutputError(f"{path} {reason}, so it is not replaced")


@contextmanager
def staged(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Give a local name at which to make a file, and move it to `path` if all goes well."""
    place = Location.of(path)
    require_replaceable(path, overwrite, None)
    with _renamed(path) if place.is_local else _uploaded(place) as draft:
        yield draft
        require_replaceable(path, overwrite, None)
    was_replaced(place)


@contextmanager
def staged_folder(
    path: PathLike, overwrite: bool, objection: Objection, manifest: str
) -> Iterator[Draft]:
    """Give a draft to fill with Parquet files and the file `manifest`, which lists them."""
    place = Location.of(path)
    require_replaceable(path, overwrite, objection)
    with _local_draft(path) if place.is_local else _remote_draft(place, manifest) as draft:
        yield draft
        require_replaceable(path, overwrite, objection)
    was_replaced(place)


@contextmanager
def _renamed(path: PathLike) -> Iterator[Path]:
    place = local_path(path)
    with _writing(path):
        place.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=_scratch_prefix(place), dir=place.parent))
        # Executors of another user must be able to write where they could write `path` itself.
        shutil.copymode(place.parent, scratch)
    new, old = scratch / "new", scratch / "old"
    try:
        yield new
        with _writing(path):
            if place.is_dir():
                place.rename(old)
            new.replace(place)
    finally:
        if old.exists() and not place.exists():
            old.rename(place)
        shutil.rmtree(scratch, ignore_errors=True)


def _restore(place: Path) -> None:
    """A job that was killed between the two renames left the earlier result in its scratch."""
    for scratch in place.parent.glob(glob.escape(_scratch_prefix(place)) + "?" * 8):
        if not place.exists() and (scratch / "old").is_dir() and (scratch / "new").is_dir():
            (scratch / "old").rename(place)
            shutil.rmtree(scratch, ignore_errors=True)


def _scratch_prefix(place: Path) -> str:
    """A long name is hashed, since the scratch's own name must fit the file system too."""
    digest = sha256(os.fsencode(place.name)).hexdigest()
    return f".{place.name if len(place.name) <= _NAME_IN_SCRATCH else digest}."


@contextmanager
def _uploaded(place: Location) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch, "new")
        with _writing(place):
            place.upload(Path(scratch, "new"))


@contextmanager
def _local_draft(path: PathLike) -> Iterator[Draft]:
    with _renamed(path) as folder:
        folder.mkdir()
        shutil.copymode(folder.parent, folder)
        yield Draft(Location.of(folder))


@contextmanager
def _remote_draft(place: Location, manifest: str) -> Iterator[Draft]:
    suffix, copies = _new_suffix(), list[Location]()
    # Readers of Parquet pass over a folder whose name starts with a dot.
    folder = place / suffix
    try:
        yield Draft(folder, suffix)
        with _writing(place), ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            old = [entry.location for entry in place.children() if entry.location.name != manifest]
            new = [entry.location for entry in folder.children() if suffix in entry.location.name]
            listing, copies = (folder / manifest).read_bytes(), [place / file.name for file in new]
            list(pool.map(Location.copy_to, new, copies))
            copies = []  # From here on the manifest may list them, so they stay whatever happens.
            (place / manifest).write_bytes(listing)
            for location in old:
                location.remove()
    finally:
        with suppress(StorageError):  # The next write removes what is left.
            for location in (*copies, folder):
                location.remove()


def _new_suffix() -> str:
    return f".dat-{uuid4().hex[:16]}"


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, StorageError) as error:
        cause = getattr(error, "strerror", None) or error.__cause__ or error
        raise OutputError(f"{path}: can't write here: {cause}") from error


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
            if place.overlaps(read):
                relation = "holds" if place.holds(read) else "is part of"
                raise OutputError(f"{place} {relation} the input {read}, so it is not replaced")
