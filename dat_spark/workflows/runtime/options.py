"""The options that every job takes: where it runs, how it is tracked and how it reads."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any, Self

from dat_spark.corpus.options import ReadOptions, Style
from dat_spark.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """Each field but `reading` is a keyword of every job, and so is each field of `ReadOptions`."""

    master: str | None = None
    # None leaves the choice to the job.
    in_process: bool | None = None
    spark_properties: Mapping[str, str] = field(default_factory=dict)
    kafka_properties: Mapping[str, str] = field(default_factory=dict)
    tracking: bool = False
    log_text: bool = True
    experiment: str | None = None
    verbose: bool = False
    rejected: str | None = None
    max_rejected_share: float = 0.5
    # None follows the source or the model.
    tokenisation: Style | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def of(cls, keywords: Mapping[str, Any], others: Collection[str] = ()) -> Self:
        """`others` are the job's own keywords, which a misspelt one may have meant."""
        of_job = {option.name for option in fields(cls)} - {"reading"}
        of_reading = {option.name for option in fields(ReadOptions)} | {"language"}
        for name in keywords.keys() - of_job - of_reading:
            close = get_close_matches(name, [*of_job, *of_reading, *others], 1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise ConfigError(f"{name!r} is not a setting or an option of this job{hint}")
        given = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in keywords.items()
            if value is not None
        }
        reading = ReadOptions.of(**{name: given[name] for name in given.keys() & of_reading})
        return cls(reading=reading, **{name: given[name] for name in given.keys() & of_job})
