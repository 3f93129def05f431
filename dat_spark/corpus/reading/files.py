"""Find the files of a corpus, on any file system."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import unquote

from dat_spark.errors import InputError, warn
from dat_spark.io.location import Entry, Location

_WILDCARD = re.compile(r"[*?\[]")
_UNFINISHED = re.compile(r"(\.(tmp|temp|part|partial|crdownload|filepart|crc)|_COPYING_|~)$", re.I)
# `~$name.xlsx` is Excel's lock on an open workbook.
_MARKER = re.compile(
    r"_(SUCCESS|(common_)?metadata|(started|committed)_.*)|Thumbs\.db|desktop\.ini|~\$.*"
)
_SCRATCH_FOLDERS = {"_temporary", "_spark_metadata", "__MACOSX"}
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e|notice)(\.\w+)?|.*\.(sha256|md5)", re.I)
DELTA_LOG = "/_delta_log/"
DELTA_AMONG_FILES = "a Delta table must be named by itself, to be read"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    """`path` is absolute or a URI. `size` is 0 for a manifest's entry, which nobody has opened."""

    path: str
    size: int = 0
    modified_ns: int = 0
    # The folder that the file was found in, at any depth.
    root: str | None = field(default=None, compare=False)
    # Which file of a zip archive is meant.
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def suffixes(self) -> list[str]:
        return self.name.lower().split(".")[1:]

    @property
    def partitions(self) -> dict[str, str | None]:
        """The values that folders named `key=value` below the root give, as in Spark."""
        folders = self.path.removeprefix(self.root).split("/")[:-1] if self.root else []
        pairs = (folder.partition("=") for folder in folders)
        return {
            unquote(name): None if value == _NULL_PARTITION else unquote(value)
            for name, equals, value in pairs
            if name and equals
        }


def absolute(path: str) -> str:
    """The same for a process with another working folder."""
    return Location.of(path).uri


def exists(path: str) -> bool:
    return _entry(path) is not None


def current(path: str) -> File | None:
    """The file as it is now, or None if there is none."""
    entry = _entry(path)
    return None if entry is None or entry.is_folder else _file(entry)


def find(path: str) -> list[File]:
    """The file itself, the data files below a folder, or those that a glob matches."""
    entry = _entry(path)
    if entry is None and not _WILDCARD.search(path):
        raise InputError.at(path, None, "no such file or folder")
    if entry is not None and not entry.is_folder:
        return [_file(entry)]
    files = _matches(Location.of(path)) if entry is None else walk(path)
    for file in files:
        if DELTA_LOG in file.path:
            raise InputError.at(file.path.partition(DELTA_LOG)[0], None, DELTA_AMONG_FILES)
    documentation = {file for file in files if is_documentation(file.name)}
    for file in documentation:
        warn(f"{file.path} is left out; name it to read it")
    if len(files) == len(documentation):
        raise InputError.at(path, None, "no files to read")
    return [file for file in files if file not in documentation]


def walk(folder: str) -> list[File]:
    """Files at any depth in order of path, without hidden ones and writers' scratch files.

    A Delta table is there only as the first file of its log, which no reader opens.
    """
    with _listing(folder):
        return _data_files(Location.of(folder).walk(), Location.of(folder))


def is_data(relative_path: str) -> bool:
    """False for a hidden file, and for what a writer leaves beside the data."""
    names = relative_path.split("/")
    is_hidden = any(name.startswith(".") or name in _SCRATCH_FOLDERS for name in names)
    return not (is_hidden or _UNFINISHED.search(names[-1]) or _MARKER.fullmatch(names[-1]))


def is_documentation(name: str) -> bool:
    """Whether this is a README, a licence or a checksum."""
    return _DOCUMENTATION.fullmatch(name) is not None


def _data_files(entries: Sequence[Entry], root: Location) -> list[File]:
    below = {entry: entry.location.uri.removeprefix(root.uri).lstrip("/") for entry in entries}
    files = [_file(entry, root) for entry, path in below.items() if is_data(path)]
    files = sorted(filter(_has_readable_name, files), key=lambda file: file.path)
    logs = {f.path.partition(DELTA_LOG)[0] + "/": f for f in files[::-1] if DELTA_LOG in f.path}
    return [file for file in files if not file.path.startswith(tuple(logs))] + list(logs.values())


def _has_readable_name(file: File) -> bool:
    if (shown := file.path.encode(errors="replace").decode()) != file.path:
        warn(f"{shown} is left out, since its name is not UTF-8; rename it to read it")
    return shown == file.path


def _matches(pattern: Location) -> list[File]:
    # The folder that exists as written is literal, even if its name has brackets.
    base = pattern
    while (not base.is_local and _WILDCARD.search(base.uri)) or not base.exists():
        if base.parent.uri.endswith(":/"):
            return []
        base = base.parent
    wanted = pattern.uri.removeprefix(base.uri).strip("/").split("/")
    root = base
    while "=" in root.name:
        root = root.parent
    with _listing(pattern.uri):
        return _data_files(list(_matches_below(base, wanted)), root)


def _matches_below(folder: Location, wanted: Sequence[str]) -> Iterator[Entry]:
    """It lists only the folders that the pattern can reach."""
    is_deep = "**" in wanted[:1] or not wanted
    entries = folder.walk() if is_deep else folder.children()
    paths = {entry: entry.location.uri.removeprefix(folder.uri).lstrip("/") for entry in entries}
    logs = {path for path in paths.values() if DELTA_LOG in f"/{path}/"}
    tables = {path.partition("_delta_log")[0] for path in logs}
    for entry, path in paths.items():
        parts = wanted[:1] if entry.is_folder else wanted
        if path in logs or not is_data(path) or not _fits(path.split("/"), parts):
            continue
        for match in _matches_below(entry.location, wanted[1:]) if entry.is_folder else [entry]:
            # Without its log, a table's files would give rows that were deleted long ago.
            for table in filter(path.startswith, tables):
                raise InputError.at(f"{folder}/{table}".rstrip("/"), None, DELTA_AMONG_FILES)
            yield match


def _fits(names: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a glob matches a path, or a folder above it."""
    if not names or not wanted:
        return not wanted
    if wanted[0] == "**":
        return _fits(names, wanted[1:]) or _fits(names[1:], wanted)
    return fnmatchcase(names[0], wanted[0]) and _fits(names[1:], wanted[1:])


@contextmanager
def _listing(path: str) -> Iterator[None]:
    """A folder that can't be listed is the user's error, and never a reject."""
    try:
        yield
    except OSError as error:
        raise InputError.at(path, None, str(error)) from error


def _entry(path: str) -> Entry | None:
    with _listing(path):
        return Location.of(path).entry()


def _file(entry: Entry, root: Location | None = None) -> File:
    return File(entry.location.uri, entry.size, entry.modified_ns, root.uri if root else None)
