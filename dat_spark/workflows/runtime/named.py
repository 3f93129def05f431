"""Options that take several corpora or models by name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dat_spark.errors import ConfigError

# A mapping from names, or one or more of "NAME=PATH" and "PATH".
Named = Any


def named_paths(values: Named | None, flag: str) -> dict[str, Any]:
    """A path with no name is called after its file, and one table after its option."""
    if values is None or isinstance(values, Mapping):
        return dict(values or {})
    listed = values if isinstance(values, list | tuple) else [values]
    if not all(isinstance(value, str | os.PathLike) for value in listed):
        return {flag.removeprefix("--"): values}
    paths: dict[str, str] = {}
    for value in map(os.fspath, listed):
        name, equals, path = (part.strip() for part in value.partition("="))
        if not equals or "://" in name or name.startswith(("/", "./", "../")):
            name, path = Path(value).name.partition(".")[0], value
        if not name or not path:
            raise ConfigError(f"{flag} {value}: write NAME=PATH")
        if name in paths:
            raise ConfigError(f"{flag}: two are named {name!r}; write NAME=PATH for each")
        paths[name] = path
    return paths


def folder_of(parent: str, name: str) -> str:
    """The subfolder for a corpus, whatever signs its name has."""
    return f"{parent.rstrip('/')}/{quote(name, safe='').replace('.', '%2E')}"
