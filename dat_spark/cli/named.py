"""Flags of the form NAME=PATH."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from dat_spark.errors import ConfigError


def named_paths(values: Iterable[str], flag: str) -> dict[str, str]:
    """A path with no name is called after its file."""
    paths: dict[str, str] = {}
    for value in values:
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
