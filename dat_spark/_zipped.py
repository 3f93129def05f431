"""Run from a folder when the package has come as a zip, as it does on a cluster's executors.

Neither Python nor Numba can keep compiled code beside a zip, whose path is new for each job. The
folder is named by the zip's content, so a machine compiles once for all jobs.
"""

import hashlib
import os
import stat
import tempfile
import zipfile
from pathlib import Path

# Numba takes a source file with another time for a changed one.
_MODIFIED = (1_000_000_000, 1_000_000_000)


def unpacked(package: str) -> str:
    """The folder to import the package's modules from; the given one if there is no better."""
    archive = Path(package).parent
    if not archive.is_file():
        return package
    try:
        home = Path(tempfile.gettempdir(), f"dat_spark-code-{os.getuid()}")
        home.mkdir(mode=0o700, exist_ok=True)
        found = home.lstat()
        # Code is not run from a folder that another user could write to.
        if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
            return package
        folder = home / hashlib.sha256(archive.read_bytes()).hexdigest()[:24]
        _extract_missing(archive, Path(package).name, folder)
    except OSError:
        return package
    return str(folder / Path(package).name)


def _extract_missing(archive: Path, package: str, folder: Path) -> None:
    """File by file, since workers start together, and the system may clear old files away."""
    with zipfile.ZipFile(archive) as files:
        for name in files.namelist():
            file = folder / name
            if name.startswith(f"{package}/") and not (name.endswith("/") or file.exists()):
                file.parent.mkdir(parents=True, exist_ok=True)
                draft = file.with_name(f".{os.getpid()}.tmp")
                draft.write_bytes(files.read(name))
                os.utime(draft, _MODIFIED)
                draft.replace(file)
