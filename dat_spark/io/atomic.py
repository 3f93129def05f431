"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dat_spark.errors import OutputError

PathLike = str | os.PathLike[str]


def local_path(path: PathLike) -> Path:
    if "://" in str(path).removeprefix("file://"):
        raise OutputError(f"{path}: this must be a local or mounted path")
    return Path(str(path).removeprefix("file://")).expanduser().resolve()


def require_free(path: PathLike, overwrite: bool) -> None:
    """Refuse to replace anything unasked. Call it before long work, to fail early."""
    place = local_path(path)
    if not place.exists() or (place.is_dir() and not any(place.iterdir())):
        return
    if not overwrite:
        raise OutputError(f"{path} exists already; choose another name or pass --overwrite")
    if Path.cwd().is_relative_to(place):
        raise OutputError(f"{path} holds the working folder, so it is not replaced")


@contextmanager
def staged(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Give a name at which to make a file or folder, and move it to `path` if all goes well."""
    require_free(path, overwrite)
    place = local_path(path)
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{place.name}.", dir=place.parent))
        # Executors of another user must be able to write where they could write `path` itself.
        shutil.copymode(place.parent, scratch)
    except OSError as error:
        raise OutputError(f"{path}: can't write here: {error.strerror}") from error
    new, old = scratch / "new", scratch / "old"
    try:
        yield new
        require_free(path, overwrite)
        if place.exists() and (place.is_dir() or new.is_dir()):
            place.rename(old)
        new.replace(place)
    finally:
        if old.exists() and not place.exists():
            old.rename(place)
        shutil.rmtree(scratch, ignore_errors=True)
