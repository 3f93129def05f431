"""Failures that a user can mend. The command line prints them as one line, with their exit code.

A message is written with an option's flag, such as `--word-column`. Outside the command line it
is shown with the keyword, `word_column`.
"""

import errno
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from types import MappingProxyType
from typing import Any, Self

# A flag that stands alone, so not part of a path or of quoted text. `--packages` is Spark's.
_FLAG = re.compile(r"(?<![^\s(])--(?!packages)([a-z]+(?:-[a-z]+)*)(?=[.,;:)]?(?:\s|$))")
_SWITCHES = ("overwrite", "in_process", "verbose", "once", "cumulative", "entities", "documents")
_NO_SPACE = re.compile("|".join(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))))


class _NamesOptions(Exception):  # noqa: N818
    # For the whole process, since a stream's batches fail in other threads.
    shows_flags = False

    @property
    def message(self) -> str:
        """As it was written, with flags."""
        return super().__str__()

    def __str__(self) -> str:
        return self.message if self.shows_flags else _FLAG.sub(_as_keyword, self.message)


def _as_keyword(flag: re.Match[str]) -> str:
    name = flag[1].replace("-", "_")
    if name.startswith("no_"):
        return f"`{name.removeprefix('no_')}=False`"
    return f"`{name}=True`" if name in _SWITCHES else f"`{name}`"


@contextmanager
def flags_shown() -> Iterator[None]:
    """Inside this, messages name flags and not keywords, as a command's should."""
    before, _NamesOptions.shows_flags = _NamesOptions.shows_flags, True
    try:
        yield
    finally:
        _NamesOptions.shows_flags = before


class DatSparkError(_NamesOptions):
    """Base of every error that this package raises on purpose."""

    exit_code = 1

    @staticmethod
    def of(error: BaseException) -> "DatSparkError":
        """Any other failure as one line. Spark's message holds the worker's trace, cause last."""
        if isinstance(error, DatSparkError):
            return error
        if isinstance(error, KeyboardInterrupt):
            return InterruptError("interrupted")
        if full := _NO_SPACE.search(str(error)):
            return OutputError(f"a disk is full ({full[0]}); free some space, or write elsewhere")
        causes = re.findall(r"^(?:Caused by: )?([\w.]+(?:Error|Exception): .+)", str(error), re.M)
        first_line = str(error).strip().partition("\n")[0]
        cause = causes[-1] if causes else f"{type(error).__name__}: {first_line}"
        return DatSparkError(f"{cause} (--verbose shows the trace)")


class ConfigError(DatSparkError, ValueError):
    """A flag, argument or configuration key is wrong."""

    exit_code = 2


class InputError(DatSparkError, ValueError):
    """A corpus or another input file can't be read as it stands."""

    exit_code = 3

    @classmethod
    def at(cls, path: str | PathLike[str], line: int | None, cause: str) -> Self:
        return cls(f"{path}: {cause}" if line is None else f"{path}, line {line}: {cause}")


class EmptyCorpusError(InputError):
    """A corpus has no record."""


class ModelError(DatSparkError):
    """A stored model is missing, damaged or too new, or a frozen model failed."""

    exit_code = 4


class OutputError(DatSparkError):
    """The output exists already, is in use, or can't be written."""

    exit_code = 5


class SetupError(DatSparkError):
    """Java, a jar, a package or a service is missing."""

    exit_code = 6


class MissingDriverError(SetupError):
    """fsspec can't open this kind of URI here."""


class StorageError(SetupError):
    """A store refused a request, or kept failing. This says nothing about the data in it."""


class ThresholdError(DatSparkError):
    """A measure crossed a threshold that the user set. The job has done all its work."""

    exit_code = 7
    summary: Mapping[str, Any] = MappingProxyType({})


class TooManyRejectsError(DatSparkError):
    """The share of rejected records passed its limit."""

    exit_code = 8


class InterruptError(DatSparkError):
    """Ctrl-C or SIGTERM stopped a command. The library lets `KeyboardInterrupt` pass."""

    exit_code = 130


class DatSparkWarning(_NamesOptions, UserWarning):
    """The job goes on, but its result may not be what the user expects."""


def warn(message: str) -> None:
    """Give a `DatSparkWarning`."""
    warnings.warn(message, DatSparkWarning, stacklevel=3)
