"""`--conf FILE`: flags as YAML.

A key at the top serves every command that has such a flag, and a section named after a command
serves that one. `spark` and `kafka` hold properties. Values are checked as flags are.
"""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import typer
import yaml

from dat_spark.errors import ConfigError

PROPERTY_SECTIONS = ("spark", "kafka")
# A function that builds each command, by name. Building one is slow, so it is done on need.
Commands = Mapping[str, Callable[[], Any]]

_LARGEST_FILE = 1 << 20
_NULL = "tag:yaml.org,2002:null"


class _MistakeError(Exception):
    def __init__(self, node: yaml.Node, cause: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {cause}")


def apply_configuration(context: typer.Context, path: Path, commands: Commands) -> None:
    """Make the file's values the defaults of the running command."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ConfigError(f"{path}: a configuration file is at most {_LARGEST_FILE:,} bytes")
        # Nodes know their lines, and keep `no` or `1.10` as the text that was typed.
        document = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        if document is not None:
            context.default_map = _defaults(context, document, commands)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}, line {line}: not YAML ({error.problem})") from error
    except yaml.reader.ReaderError as error:
        line = path.read_bytes().count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{path}, line {line}: not UTF-8 text") from error
    except RecursionError:
        raise ConfigError(f"{path}: nested too deep") from None
    except _MistakeError as error:
        raise ConfigError(f"{path}, {error}") from None


def _defaults(context: Any, document: yaml.Node, commands: Commands) -> dict[str, Any]:
    sections = {_key(name): build for name, build in commands.items()}
    own = _flags(context.command)
    shared, of_command = dict[str, Any](), dict[str, Any]()
    for key, (name, value) in _entries(document).items():
        if key in PROPERTY_SECTIONS:
            context.meta[key] = {_text(k): _text(v) for k, v in _pairs(value)}
        # `redact` is both a command and a flag of `stream`, which takes no mapping.
        elif key in sections and (isinstance(value, yaml.MappingNode) or value.tag == _NULL):
            flags = _flags(sections[key]())
            for inner, (inner_name, inner_value) in _entries(value).items():
                if inner not in flags:
                    raise _unknown(inner_name, flags)
                if key == _key(context.command.name):
                    of_command |= _checked(context, flags[inner], inner_value)
        elif key in own:
            shared |= _checked(context, own[key], value)
        elif not any(key in _flags(build()) for build in sections.values()):
            raise _unknown(name, [flag for build in sections.values() for flag in _flags(build())])
    return shared | of_command


def _flags(command: Any) -> dict[str, Any]:
    return {flag.name: flag for flag in command.params if flag.name != "conf"}


def _key(name: str) -> str:
    return name.strip().lstrip("-").lower().replace("-", "_").replace(" ", "_")


def _pairs(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
    if node.tag == _NULL:
        return []
    if not isinstance(node, yaml.MappingNode):
        raise _MistakeError(node, "expected lines of the form `key: value`")
    return list(node.value)


def _entries(node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    entries = {}
    for name, value in _pairs(node):
        if (key := _key(_text(name))) in entries:
            raise _MistakeError(name, f"{name.value!r} is given twice")
        entries[key] = name, value
    return entries


def _unknown(name: yaml.Node, known: Iterable[str]) -> _MistakeError:
    close = get_close_matches(_key(name.value), known, 1)
    hint = f"; did you mean {close[0]!r}?" if close else ""
    return _MistakeError(name, f"unknown key {name.value!r}{hint}")


def _checked(context: Any, flag: Any, node: yaml.Node) -> dict[str, Any]:
    if node.tag == _NULL:
        return {}
    value: str | list[str]
    if not flag.multiple:
        value = _text(node)
    elif isinstance(node, yaml.MappingNode):
        value = [f"{_text(name)}={_text(entry)}" for name, entry in node.value]
    else:
        value = list(map(_text, node.value if isinstance(node, yaml.SequenceNode) else [node]))
    try:
        flag.process_value(context, value)
    except typer.BadParameter as error:
        raise _MistakeError(node, f"{flag.name}: {error.message}") from error
    return {flag.name: value}


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _MistakeError(node, "expected one value here")
    return str(node.value)
