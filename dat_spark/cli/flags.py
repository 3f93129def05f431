"""Make a command's flags from the signature and the docstring of its function.

    def count(corpus: Corpus, *, min_words: PositiveInt = 1, **options: Any) -> int:
        '''Count the sentences.

        Args:
            corpus: The text to count. In Python, a table will do too.
            min_words: Shorter sentences of `corpus` are not counted.
        '''

This gives a required `--corpus` that can be repeated, and a `--min-words` that refuses 0. A flag's
help is its entry under `Args`, up to any sentence that starts with "In Python".
"""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from inspect import Parameter
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from rich.markup import escape

from dat_spark.adaptation.settings import Settings
from dat_spark.cli.commands import COSTS, READING, Command
from dat_spark.corpus.options import ReadOptions
from dat_spark.workflows.runtime.options import JobOptions, value_type

# These keywords get no flag. A secret `key` would be kept in the shell's history.
_ONLY_IN_PYTHON = ("options", "pandas", "key", "stop")
_STANDARD_STREAMS = {"corpus": "standard input", "output": "standard output"}
_NUMBERS_AND_DATES = (bool, int, float, datetime)
_ARGS_SECTION = re.compile(r"^Args:\n((?: +.*\n?)+)", re.MULTILINE)
_ARGS_ENTRY = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Flag:
    """One keyword of a job, as the command line takes it."""

    keyword: str
    name: str
    annotation: Any
    default: Any
    help: str
    panel: str | None = None
    # What the help gives as the default, where that is not `default` itself.
    shown_default: str | None = None

    @property
    def spelling(self) -> str:
        return "--" + self.name.replace("_", "-")

    def parameter(self) -> Parameter:
        """The flag as Typer wants it declared."""
        kind, spelling, help = self._value_type(), self.spelling, self.help
        if get_origin(kind) is Literal:
            help += f" The choices are {', '.join(get_args(kind))}."
        if self._repeats():
            help += " It can be repeated."
        if kind is bool and self.default is not False:
            spelling += f"/--no-{spelling[2:]}"
        option = typer.Option(
            ... if self.default is Parameter.empty else self.default,
            spelling,
            help=escape(help),
            metavar=self._metavar() if kind is str or get_origin(kind) is Literal else None,
            show_default=self.shown_default or bool(self.default),
            rich_help_panel=self.panel,
        )
        annotation = list[str] if self._repeats() else kind
        return Parameter(self.name, Parameter.KEYWORD_ONLY, default=option, annotation=annotation)

    def argument(self, value: Any) -> Any:
        """What the function gets. One `--tagger` is a frozen model, and not a mix of one."""
        if not isinstance(value, list | tuple):
            return value
        if len(value) == 1 and self._kinds() & {str, Any}:
            return value[0]
        return list(value) or (None if self.default is Parameter.empty else self.default)

    def _kinds(self) -> set[Any]:
        """The types that the keyword takes, such as `Sequence` for `Sequence[str]`."""
        return {get_origin(member) or member for member in _members(self.annotation)}

    def _repeats(self) -> bool:
        # A keyword that takes a path or an iterable wants a file or that file's contents.
        is_listed = Iterable in self._kinds() and os.PathLike not in self._kinds()
        return is_listed or bool(self._kinds() & {Any, Sequence, list, tuple})

    def _value_type(self) -> Any:
        members = [member for member in _members(self.annotation) if member is not NoneType]
        if all(get_origin(member) is Literal for member in members):
            return Literal[*(choice for member in members for choice in get_args(member))]
        first, *others = members
        is_typed = first in _NUMBERS_AND_DATES or get_origin(first) is Annotated
        return first if is_typed and not others else str

    def _metavar(self) -> str:
        if self.name == "tagger":
            return "<spec>"
        return "<path>" if self._kinds() & {Any, os.PathLike} else "<text>"


def flags_of(command: Command) -> list[Flag]:
    """The function's own keywords, then the settings of `learn`, then the shared options."""
    function = resolve_name(command.path)
    own = [_for(command, flag) for flag in _declared(function)]
    settings = _settings() if command.name == "learn" else []
    runs_a_tagger = READING in command.options and any(flag.keyword == "tagger" for flag in own)
    flags = [*own, *settings, *_shared(command.options + COSTS * runs_a_tagger)]
    spellings = {flag.keyword: flag.spelling for flag in flags}
    return [replace(flag, help=_with_flags(flag.help, spellings)) for flag in flags]


def _declared(function: Callable[..., Any]) -> list[Flag]:
    helps = _argument_help(function)
    return [
        Flag(name, name, parameter.annotation, parameter.default, helps.get(name, ""))
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in _ONLY_IN_PYTHON
    ]


def _for(command: Command, flag: Flag) -> Flag:
    """A function's keyword, with what the command's entry says of it."""
    flag = replace(flag, name=command.renamed.get(flag.keyword, flag.name))
    if flag.keyword in command.required:
        return replace(flag, default=Parameter.empty)
    if command.is_filter and flag.keyword in _STANDARD_STREAMS:
        return replace(flag, default=None, shown_default=_STANDARD_STREAMS[flag.keyword])
    if flag.default is Parameter.empty and NoneType in _members(flag.annotation):
        return replace(flag, default=None)
    return replace(flag, default=command.defaults.get(flag.keyword, flag.default))


def _settings() -> list[Flag]:
    """Each defaults to None, because `learn` treats a setting that is given as a choice."""
    flags = []
    for name, field in Settings.model_fields.items():
        shown = None if field.default is None or name == "method" else str(field.default)
        kind = value_type(field) or str
        flags.append(Flag(name, name, kind, None, field.description or "", "Settings", shown))
    return flags


def _shared(options: Sequence[str]) -> list[Flag]:
    of_jobs = {flag.name: replace(flag, panel="Running") for flag in _declared(JobOptions)}
    helps = _argument_help(JobOptions)
    reading = {
        flag.name: replace(flag, help=flag.help or helps.get(flag.name, ""), panel="Reading")
        for flag in _declared(ReadOptions)
    }
    # A command is tracked by default, and its `--tokenisation` follows the model's by default.
    of_jobs["tracking"] = replace(of_jobs["tracking"], default=True)
    of_jobs["in_process"] = replace(of_jobs["in_process"], default=False)
    reading["tokenisation"] = replace(reading["tokenisation"], default=None)
    reading["languages"] = replace(reading["languages"], name="language")
    reading["label_names"] = replace(reading["label_names"], annotation=str, default=None)
    names = [name for option in options for name in (reading if option == READING else [option])]
    return [(of_jobs | reading)[name] for name in names]


def _argument_help(documented: Any) -> dict[str, str]:
    section = _ARGS_SECTION.search(inspect.getdoc(documented) or "")
    entries = _ARGS_ENTRY.findall(section[1]) if section else []
    return {name: " ".join(text.split()).partition(" In Python")[0] for name, text in entries}


def _with_flags(help: str, spellings: Mapping[str, str]) -> str:
    """A docstring names other arguments by their keywords, and the help by their flags."""
    return re.sub(r"`(\w+)`", lambda match: spellings.get(match[1], match[0]), help)


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
