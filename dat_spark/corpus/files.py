"""Find files, locally or on S3."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePosixPath

import regex
from pyarrow import fs

from dat_spark.errors import DatSparkWarning, InputError

_S3 = regex.compile(r"s3a?://")
_WILDCARD = regex.compile(r"[*?\[]")
_UNFINISHED = regex.compile(
    r"(\.(tmp|temp|part|partial|crdownload|filepart|crc)|_COPYING_|~)$", regex.I
)
_MARKER = regex.compile(
    r"_(SUCCESS|(common_)?metadata|(started|committed)_.*)|Thumbs\.db|desktop\.ini"
)
_PAPERWORK = regex.compile(r"(readme|licen[cs]e|notice)(\.\w+)?|.*\.(sha256|md5)", regex.I)


@dataclass(frozen=True)
class File:
    """`path` is absolute or a URI. `size` is 0 for a manifest's entry, which nobody has opened."""

    path: str
    size: int = 0
    modified_ns: int = 0
    # The folder that the file was found in, at any depth.
    root: str | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def suffixes(self) -> list[str]:
        return self.name.lower().split(".")[1:]


@cache
def _s3() -> fs.FileSystem:
    # Arrow finds credentials and region in the usual AWS variables, files and roles.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(endpoint_override=endpoint, connect_timeout=10, request_timeout=60)


def locate(path: str) -> tuple[fs.FileSystem, str]:
    """The file system of a path or URI, and the path inside it."""
    if _S3.match(path):
        return _s3(), path.split("://", 1)[1].rstrip("/")
    local = path.removeprefix("file://")
    if "://" in local:
        raise InputError.at(path, None, "only local paths and s3:// are read")
    return fs.LocalFileSystem(), os.path.normpath(Path(local).expanduser().absolute())


def absolute(path: str) -> str:
    """The same for a process with another working folder."""
    return path if _S3.match(path) else locate(path)[1]


def exists(path: str) -> bool:
    return bool(_info(path).type != fs.FileType.NotFound)


def current(path: str) -> File | None:
    """The file as it is now, or None if there is none."""
    info = _info(path)
    return _file(path, info) if info.type == fs.FileType.File else None


def find(path: str) -> list[File]:
    """The file itself, the data files below a folder, or those that a glob matches."""
    info = _info(path)
    if info.type == fs.FileType.File:
        return [_file(path, info)]
    if info.type == fs.FileType.Directory:
        files = walk(path)
    elif _WILDCARD.search(path):
        files = _matches(path)
    else:
        raise InputError.at(path, None, "no such file or folder")
    paperwork = {file for file in files if _PAPERWORK.fullmatch(file.name)}
    for file in paperwork:
        warnings.warn(f"{file.path} is left out; name it to read it", DatSparkWarning, stacklevel=2)
    if len(files) == len(paperwork):
        raise InputError.at(path, None, "no files to read")
    return [file for file in files if file not in paperwork]


def walk(folder: str, recursive: bool = True) -> list[File]:
    """Files at any depth in order of path, without hidden ones and writers' scratch files."""
    filesystem, root = locate(folder)
    found = filesystem.get_file_info(fs.FileSelector(root, recursive=recursive))
    for info in found:
        if info.base_name == "_delta_log":
            table = info.path.rpartition("/")[0]
            raise InputError.at(table, None, "a Delta table must be named by itself, to be read")
    files = [
        _file(folder, info, root)
        for info in found
        if info.is_file and _is_data(PurePosixPath(info.path).relative_to(root))
    ]
    return sorted(files, key=lambda file: file.path)


def _is_data(path: PurePosixPath) -> bool:
    scratch = {"_temporary", "_spark_metadata", "__MACOSX"}
    hidden = any(part.startswith(".") or part in scratch for part in path.parts)
    return not (hidden or _UNFINISHED.search(path.name) or _MARKER.fullmatch(path.name))


def _matches(pattern: str) -> list[File]:
    # The folder that exists as written is literal, even if its name has brackets.
    base = pattern
    while base and ((_S3.match(base) and _WILDCARD.search(base)) or not exists(base)):
        base = base.rpartition("/")[0]
    wanted = pattern.removeprefix(base).strip("/").split("/")
    base = base or ("/" if pattern.startswith("/") else ".")
    root = locate(base)[1]
    if len(wanted) == 1 and "." in wanted[0]:  # `*.conll` must not walk the whole disk.
        found = [file for file in walk(base, recursive=False) if _fits([file.name], wanted)]
        if found:
            return found
    return [
        File(file.path, file.size, file.modified_ns)
        for file in walk(base)
        if _fits(PurePosixPath(locate(file.path)[1]).relative_to(root).parts, wanted)
    ]


def _fits(names: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a glob matches a path, or a folder above it."""
    if not names or not wanted:
        return not wanted
    if wanted[0] == "**":
        return _fits(names, wanted[1:]) or _fits(names[1:], wanted)
    return fnmatchcase(names[0], wanted[0]) and _fits(names[1:], wanted[1:])


def _info(path: str) -> fs.FileInfo:
    filesystem, inner = locate(path)
    try:
        return filesystem.get_file_info(inner)
    except OSError as error:
        raise InputError.at(path, None, str(error)) from error


def _file(asked: str, info: fs.FileInfo, root: str | None = None) -> File:
    scheme = "s3://" if _S3.match(asked) else ""
    return File(scheme + info.path, info.size, info.mtime_ns or 0, root and scheme + root)
