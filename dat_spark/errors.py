"""Failures that a user can mend. The command line prints them as one line, with their exit code."""

import re
from os import PathLike
from typing import Self


class DatSparkError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_code = 1

    @staticmethod
    def of(error: Exception) -> "DatSparkError":
        """Any other failure as one line. Spark's message holds the worker's trace, cause last."""
        if isinstance(error, DatSparkError):
            return error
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
    """A measure crossed a threshold that the user set."""

    exit_code = 7


class TooManyRejectsError(DatSparkError):
    """The share of rejected records passed its limit."""

    exit_code = 8


class DatSparkWarning(UserWarning):
    """The job goes on, but its result may not be what the user expects."""
